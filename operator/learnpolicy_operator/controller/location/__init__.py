"""Reconciles LearnLocations.

`left` runs the Jobs on those whose workload is gone, and `states` says how each fares. `reconcile` deletes one whose
data is gone. They are made, and told of Jobs' results, in `recording`.
"""
