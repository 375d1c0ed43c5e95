"""What a run can do. Each action is written once, against `Backend` and `Store`."""
