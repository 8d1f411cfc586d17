"""Local solvers: least squares, IRLS and the simplex method."""
