"""Local regression and Gauss transforms."""
