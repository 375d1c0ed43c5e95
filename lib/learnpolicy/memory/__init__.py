"""PraisonAI's file and sqlite memory. Of the limits, the age applies to it, and `max_facts` to the facts in it."""
