"""Starting, watching and stopping Jobs, whatever they are for."""
