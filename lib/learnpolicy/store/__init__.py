"""Learn stores and their archives, in PraisonAI's own file format."""
