"""Conversations that PraisonAI saves, in session stores and in an Agent's `db=`."""
