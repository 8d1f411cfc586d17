"""EM and Gibbs sampling for Gaussian mixtures."""
