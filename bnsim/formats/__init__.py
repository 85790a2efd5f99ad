"""Readers and writers of model files, edge lists and tables."""
