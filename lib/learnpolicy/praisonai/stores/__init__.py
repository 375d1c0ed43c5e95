"""PraisonAI's learn stores."""
