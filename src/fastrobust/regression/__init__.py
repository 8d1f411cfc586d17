"""Linear regression: the methods, the fit and its result."""
