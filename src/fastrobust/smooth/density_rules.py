"""Bandwidths for a Gaussian kernel density estimate."""

import math
from typing import Literal, get_args

import numpy as np

from fastrobust._kernels.bindings.smoothing import (
    compute_quantile,
    find_rows,
    partition_by_weight,
    sum_moments,
    sum_weights_below,
)
from fastrobust._utils.options import check_choice
from fastrobust._utils.types import Floats
from fastrobust.smooth.sheather_jones import solve_sheather_jones

DensityRule = Literal["nrd0", "nrd", "sheather-jones", "sj"]

DENSITY_RULES = get_args(DensityRule)
QUARTILE_SAMPLE_SIZE = 16_384
# About five standard errors of a quartile's rank in that sample.
QUARTILE_MARGIN = 0.02


def sort_values(x: Floats, weights: Floats | None) -> tuple[Floats, Floats | None]:
    if weights is None:
        return np.sort(x), None
    order = np.argsort(x)
    return x[order], weights[order]


def draw_sorted_sample(x: Floats, weights: Floats | None, size: int) -> tuple[Floats, Floats]:
    """At most `size` values, drawn with a fixed seed, and their cumulative weights."""
    if len(x) > size:
        rows = np.random.default_rng(0).integers(len(x), size=size)
        x, weights = x[rows], None if weights is None else weights[rows]
    x, weights = sort_values(x, weights)
    return x, np.arange(1.0, len(x) + 1) if weights is None else np.cumsum(weights)


def _find_neighbours(x: Floats, weights: Floats, target: float) -> tuple[Floats, Floats]:
    """Up to three adjacent values around a cumulative weight, and their weights' midpoints."""
    index = partition_by_weight(x, weights, target)
    before = [int(x[:index].argmax())] if index else []
    after = [index + 1 + int(x[index + 1 :].argmin())] if index + 1 < len(x) else []
    rows = [*before, index, *after]
    preceding_weight = weights[:index].sum() - weights[before].sum()
    return x[rows], preceding_weight + np.cumsum(weights[rows]) - weights[rows] / 2


def _compute_weighted_quartiles(x: Floats, weights: Floats, total: float) -> list[float]:
    """Interpolate between the midpoints of the weights. A sample brackets each quartile."""
    sample, cumulative = draw_sorted_sample(x, weights, QUARTILE_SAMPLE_SIZE)
    first, last = weights[x.argmin()] / 2, total - weights[x.argmax()] / 2
    quartiles = []
    for fraction in 0.25, 0.75:
        target = first + fraction * (last - first)
        bounds = cumulative[-1] * (fraction + QUARTILE_MARGIN * np.array([-1, 1]))
        for low, high in sample[np.searchsorted(cumulative, bounds)], (-np.inf, np.inf):
            rows, excess = (
                find_rows(x, low, high, True),
                target - sum_weights_below(x, weights, low),
            )
            values, midpoints = _find_neighbours(x.take(rows), weights.take(rows), excess)
            if midpoints[0] <= excess <= midpoints[-1]:
                break
        quartiles.append(float(np.interp(excess, midpoints, values)))
    return quartiles


def _compute_sd(x: Floats, weights: Floats | None, n: float, centre: float, unit: float) -> float:
    mass, first, second = sum_moments(x, weights, centre, unit)
    return unit * math.sqrt(max(second / mass - (first / mass) ** 2, 0) * n / max(n - 1, 1e-300))


def select_density_bandwidth(rule: str, x: Floats, weights: Floats | None) -> float:
    check_choice("bandwidth", rule, DENSITY_RULES)
    if len(x) < 2:
        raise ValueError(f"bandwidth={rule!r} requires at least two values of x; got {len(x)}.")
    if weights is None:
        n, lower, upper = float(len(x)), compute_quantile(x, 0.25), compute_quantile(x, 0.75)
    else:
        total = float(weights.sum())
        n = total**2 / float(weights @ weights)
        lower, upper = _compute_weighted_quartiles(x, weights, total)
    iqr, centre = upper - lower, lower / 2 + upper / 2
    sd = _compute_sd(x, weights, n, centre, iqr or float(np.ptp(x)) or 1)
    if rule == "nrd0":
        return float(0.9 * (min(sd, iqr / 1.34) or sd or abs(lower) or 1) * n**-0.2)
    if iqr == 0:
        raise ValueError(
            f'bandwidth={rule!r} gives zero, because half of x is tied at {lower:g}. Use "nrd0".'
        )
    if rule == "nrd":
        return float(1.06 * min(sd, iqr / 1.34) * n**-0.2)
    return solve_sheather_jones(x, weights, n, centre, min(sd, iqr / 1.349))
