"""Changes the locations and the records of holds in memory. Nothing here calls the API: `Context.save` does."""
