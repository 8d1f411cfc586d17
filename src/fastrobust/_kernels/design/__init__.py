"""The inputs of a linear fit, and their conversion to a well-conditioned matrix."""
