"""Finds all that a volume holds on one person. Erasure and export see the same list."""
