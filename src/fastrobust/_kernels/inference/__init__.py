"""The covariance of a fit's coefficients, and its degrees of freedom, from each row's score."""
