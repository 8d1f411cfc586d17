"""Linear fits with an elastic-net penalty, for dense or sparse designs of any width."""
