"""Solvers that work on sets of states without enumerating them."""
