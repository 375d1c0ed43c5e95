"""What every layer of one run shares: its orders, its outcome, its errors and safe access to the volume."""
