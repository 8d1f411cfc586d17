"""The matrix type, and scalar functions."""
