"""PraisonAI's memories: their limits and holds, and how facts go in and out."""
