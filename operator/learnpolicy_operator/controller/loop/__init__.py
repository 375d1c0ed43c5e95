"""What every reconcile works with."""
