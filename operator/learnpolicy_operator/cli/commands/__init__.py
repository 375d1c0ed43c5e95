"""What each command does. `main` has their options."""
