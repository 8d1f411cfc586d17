"""Build a design from a formula and a data frame, through formulaic's public interface."""
