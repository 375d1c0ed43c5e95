"""Who is speaking, and what waits to be flushed for them. Nothing here knows of PraisonAI."""
