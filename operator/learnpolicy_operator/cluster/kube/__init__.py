"""The Kubernetes API, and copies of its objects in memory."""
