"""The results of fits, and their reports."""
