"""One module for each linear method."""
