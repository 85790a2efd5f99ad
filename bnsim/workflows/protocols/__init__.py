"""Protocols that solve many variants of a model."""
