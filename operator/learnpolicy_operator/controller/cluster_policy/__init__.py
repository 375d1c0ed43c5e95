"""Reconciles ClusterLearnPolicies."""
