"""ClusterLearnErasures.

Each workload is reconciled under a key of its own (`one_workload`), so that one that is stuck delays no other.
`reconcile` counts them, saves what is done (`record`), and ends the erasure with its receipt. `scope` says which
workloads there are or have left locations, and `surveys` finds more in the buckets.
"""
