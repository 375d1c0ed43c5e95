"""One run over a workload's data and its bucket. The Job and the command line run the same code."""
