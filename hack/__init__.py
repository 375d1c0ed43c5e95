"""What developers run: tools, images, local clusters and the demo."""
