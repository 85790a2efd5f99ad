"""Solvers for the limiting distributions and occupancy times of finite Markov chains."""
