"""Small-sample classifiers as scikit-learn estimators, with their error analysis and serialization."""
