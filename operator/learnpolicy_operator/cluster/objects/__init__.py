"""Kubernetes objects, reduced to the fields that we read."""
