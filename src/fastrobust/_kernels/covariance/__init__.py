"""Robust estimators of location and scatter."""
