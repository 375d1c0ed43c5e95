"""Throwaway Kubernetes clusters: kind where a Docker engine answers, else the real programs run directly."""
