"""A person's memory on the volume, and the backlog that waits to go into it."""
