"""The Markov chain of a network, and its analyses."""
