"""One run over a volume and its bucket: prune, ship, purge, erase or restore. The CLI runs the same code."""
