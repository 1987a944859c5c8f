"""Solvers and the GCM adapter that make training data."""
