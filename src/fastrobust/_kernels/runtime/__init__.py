"""The arena, threads, random streams and CPU detection."""
