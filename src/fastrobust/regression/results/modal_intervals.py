"""Yao and Li's prediction intervals, which follow the skewness of a modal fit's residuals."""

import math

import numpy as np

from fastrobust._utils.types import Floats


def find_equal_density_limits(
    residuals: Floats, counts: Floats, bandwidth: float, level: float
) -> Floats:
    """The ends of a window around 0 that holds the fraction `level` of the residuals.

    The window slides, by bisection, until a Gaussian kernel estimate of the density is equal at
    its ends, which makes it the shortest. The k-th of n residuals is the k / (n + 1) quantile.
    """
    order, n = np.argsort(residuals), counts.sum()
    residuals, counts = residuals[order], counts[order]
    if level * (n + 1) > n - 1:
        raise ValueError(
            f"A prediction interval for a mode at level={level} requires at least "
            f"{math.ceil((1 + level) / (1 - level) - 1e-9)} rows; got {n:g}."
        )
    last_ranks = np.cumsum(counts)
    ranks, values = (
        np.column_stack([last_ranks - counts + 1, last_ranks]).ravel(),
        residuals.repeat(2),
    )
    span, mode_rank = level * (n + 1), counts @ (residuals < 0) + 0.5
    low, high = np.clip([mode_rank - span, mode_rank], 1, n - span)
    while True:
        start = (low + high) / 2
        limits = np.interp([start, start + span], ranks, values)
        if high - low < 1e-3 + 1e-9 * n:
            return limits
        with np.errstate(over="ignore"):
            densities = np.exp(-(((limits[:, None] - residuals) / bandwidth) ** 2) / 2) @ counts
        low, high = (start, high) if densities[0] < densities[1] else (low, start)
