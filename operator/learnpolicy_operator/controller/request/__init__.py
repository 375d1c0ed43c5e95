"""Reconciles LearnErasures and LearnRestores."""
