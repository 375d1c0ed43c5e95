"""Working with a policy file and a directory, and no cluster."""
