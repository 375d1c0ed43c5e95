"""The ways in which PraisonAI keeps data. `protocols` says what a backend is, and `registry` lists them."""
