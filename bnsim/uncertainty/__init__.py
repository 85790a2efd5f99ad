"""Uncertainty classes: sets of distributions, one of which may be the true one."""
