"""Which policies cover a workload, and where its data is."""
