"""General-purpose utilities, independent of networks and classifiers."""
