"""Bounded learn stores and a pre-compaction flush, using only the standard library."""
