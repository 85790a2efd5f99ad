"""Complete analyses, built from the solvers and estimators."""
