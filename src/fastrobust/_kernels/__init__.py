"""Compiled kernels, in layers. docs/architecture.md lists them."""
