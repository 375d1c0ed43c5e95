"""Reconciles a workload with the policies that cover it."""
