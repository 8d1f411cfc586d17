"""Robust nonlinear regression."""
