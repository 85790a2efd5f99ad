"""Monte Carlo solvers, which simulate independent trajectories."""
