"""Saved sessions, in files and in sqlite."""
