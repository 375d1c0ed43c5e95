"""Learn stores."""
