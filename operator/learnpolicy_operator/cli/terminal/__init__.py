"""What a command takes from its user, and what it prints."""
