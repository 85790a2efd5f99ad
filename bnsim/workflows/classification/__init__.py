"""Building, cross-validating and reporting a classifier of expression profiles."""
