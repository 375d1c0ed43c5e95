"""Hooks at the entry of each web framework, which tell `turns.request` of a request and leave it unchanged."""
