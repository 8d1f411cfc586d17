"""Tests and the bootstrap."""
