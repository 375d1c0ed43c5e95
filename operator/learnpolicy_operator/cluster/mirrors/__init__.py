"""The copies in memory of each family of objects, with the indexes that their readers need."""
