"""Helpers that every layer above the kernels may use."""
