"""The global search of the high-breakdown estimators."""
