"""Algorithms that undo label switching."""
