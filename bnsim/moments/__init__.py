"""The true error of a discrete classifier and its moments, computed on arrays."""
