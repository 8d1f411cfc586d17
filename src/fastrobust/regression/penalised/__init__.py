"""Linear fits with a ridge, lasso or elastic-net penalty."""
