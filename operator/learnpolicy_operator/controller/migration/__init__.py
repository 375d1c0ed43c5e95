"""Turns the ConfigMaps in which release 0.1.0 kept its memory into LearnLocations and records."""
