"""Fits to segments of the rows: groups and rolling windows."""
