"""Choosing between methods and between models."""
