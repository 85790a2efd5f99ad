"""Exact solvers, which enumerate the state space."""
