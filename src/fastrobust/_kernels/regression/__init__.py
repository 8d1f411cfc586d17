"""One module for each linear estimator, and the path that they share."""
