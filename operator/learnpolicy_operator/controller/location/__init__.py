"""Keeps the LearnLocations.

`tracking` makes them and notes who uses them, and `results` takes in what Jobs have found. `left` runs the Jobs on
those whose workload is gone, and `states` says how each fares. `reconcile` deletes one whose data is gone.
"""
