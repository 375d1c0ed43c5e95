"""PraisonAI's file and sqlite memory. Of the limits, only the age applies to it."""
