"""The data fit of a generalised linear model, its dispersion and its outlier weights."""
