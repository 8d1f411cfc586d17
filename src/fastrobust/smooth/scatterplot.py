"""The data of a smoother."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from fastrobust._kernels.bindings.smoothing import compute_quantile, copy_with_range
from fastrobust._utils.arrays import (
    DROP_HINT,
    as_vector,
    check_finite,
    check_same_index,
    column_names,
)
from fastrobust._utils.options import check_choice
from fastrobust._utils.types import Floats, Indices, Mask
from fastrobust.smooth.axis import Axis, make_even_grid

type Missing = Literal["raise", "drop"]

GRID_POINT_COUNT = 401
MAX_STANDARDISED_Y = 1e100


@dataclass(frozen=True, eq=False)
class Scatterplot:
    """Complete rows, in the caller's order, with the range of x and of y."""

    x: Floats
    y: Floats
    x_range: tuple[float, float]
    y_range: tuple[float, float]
    axis: Axis
    label: str

    @cached_property
    def x_order(self) -> Indices:
        return np.argsort(self.x)

    @cached_property
    def sorted_rows(self) -> tuple[Floats, Floats]:
        """The rows by increasing x, in an order that does not depend on the caller's."""
        x, y = self.x[self.x_order], self.y[self.x_order]
        is_new_value = x[1:] != x[:-1]
        return x, y if is_new_value.all() else _shuffle_ties(y, is_new_value)

    def read_grid(self, at: Any) -> Floats:
        if at is None:
            return make_even_grid(*self.x_range, GRID_POINT_COUNT)
        return self.axis.read_points(at, "at")

    @cached_property
    def y_location_scale(self) -> tuple[float, float]:
        """An approximate centre and scale for y, which outliers cannot move."""
        sample = self.y[:: max(len(self.y) // 101, 1)].copy()
        centre = compute_quantile(sample, 0.5)
        scale = compute_quantile(np.abs(sample - centre), 0.5)
        scale = scale or np.abs(self.y - centre).min(where=self.y != centre, initial=1)
        return centre, float(scale)

    @cached_property
    def standardised_rows(self) -> tuple[Floats, Floats]:
        """The sorted rows, with y as (y − centre) / scale."""
        (x, y), (centre, scale) = self.sorted_rows, self.y_location_scale
        with np.errstate(over="ignore"):
            return x, np.clip((y - centre) / scale, -MAX_STANDARDISED_Y, MAX_STANDARDISED_Y)

    def check_y_magnitude(self) -> None:
        """Least squares cannot ignore a value that standardisation would clip."""
        (centre, scale), (low, high) = self.y_location_scale, self.y_range
        extreme = low if centre - low > high - centre else high
        if abs(extreme - centre) / scale >= MAX_STANDARDISED_Y:
            raise ValueError(
                f"y holds {extreme:g}, over {MAX_STANDARDISED_Y:g} times its spread ({scale:.3g}). "
                "Drop that row, or use local_modal."
            )

    def drop_sorted_rows(self, mask: Mask) -> Scatterplot:
        """Without the masked entries of `sorted_rows`, which must not include either end."""
        x, y = self.sorted_rows
        return replace(self, x=x[~mask], y=y[~mask]) if mask.any() else self


def _shuffle_ties(y: Floats, is_new_value: Mask) -> Floats:
    """Sort y within each group of tied x, and then permute it with a fixed seed.

    Noise estimates and outlier detection use differences of adjacent rows, which any ordering by
    y would shrink. Integer keys, group * n + index, sort several times faster than `lexsort`.
    """
    n = len(y)
    keys, indices = np.append(0, np.cumsum(is_new_value)) * n, np.arange(n)
    for order in np.argsort(y), np.random.default_rng(0).permutation(n):
        y = y[order[np.sort(keys[order] + indices) - keys]]
    return y


def read_scatterplot(x: Any, y: Any, missing: Missing, min_distinct_count: int) -> Scatterplot:
    check_choice("missing", missing, ("raise", "drop"))
    check_same_index(x=x, y=y)
    axis, label = Axis.from_values(x), (column_names(y) or ["y"])[0]
    xs = axis.read_numbers(x, "x")
    ys = as_vector(y, "y", len(xs))
    if missing == "drop":
        for name, values in ("x", xs), ("y", ys):
            check_finite(values, name, allow_missing=True)
        complete = ~(np.isnan(xs) | np.isnan(ys))
        xs, ys = xs[complete], ys[complete]
    count = len(set(xs[:20].tolist()))
    if count < min_distinct_count and (count := len(np.unique(xs))) < min_distinct_count:
        check_finite(xs, "x", remedy=DROP_HINT)
        raise ValueError(
            f"x has {count} distinct values; this smoother requires at least {min_distinct_count}."
        )
    copies = np.empty((2, len(xs)))
    left, right = copy_with_range(xs, copies[0])
    low, high = copy_with_range(ys, copies[1])
    if not math.isfinite(left + right + low + high):
        for name, values in ("x", xs), ("y", ys):
            check_finite(values, name, remedy=DROP_HINT)
    return Scatterplot(copies[0], copies[1], (left, right), (low, high), axis, label)
