"""Selection, scales and other statistics of one vector."""
