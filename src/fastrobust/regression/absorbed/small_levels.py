"""Directions that one or two rows determine alone, and their treatment in HC2 and HC3.

The rules are those of _kernels/inference/sandwich.pyx. Here a direction is given by its fitted
values, which are nonzero only in those rows.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastrobust._utils.types import Floats, Indices
from fastrobust.regression.absorbed.basis import PartialBasis
from fastrobust.regression.absorbed.design import multiply_optional

# A row of greater leverage says nothing about its variance; as in simd/inference_loops.pxd.
MAX_LEVERAGE = 0.999


class Directions(NamedTuple):
    """Directions of unit weighted norm, on disjoint rows. Each array has shape (2, count).

    A direction of one row has it twice, the second time with a value of zero.
    """

    rows: Indices
    values: Floats
    is_absorbed: bool


def _find_factor_levels(basis: PartialBasis, codes: Indices) -> Directions:
    weights = basis.equations.weights
    is_small = np.bincount(codes, basis.design.counts * (weights > 0)) <= 2
    members = np.flatnonzero(is_small[codes] & (weights > 0))
    members = members[codes[members].argsort()]
    _, firsts, sizes = np.unique(codes[members], return_index=True, return_counts=True)
    rows = members[np.array([firsts, firsts + sizes - 1])]
    values = basis.sqrt_weights[rows]
    values[1] *= sizes > 1
    return Directions(rows, values / np.sqrt((weights[rows] * values**2).sum(axis=0)), True)


def _find_isolated_rows(basis: PartialBasis, found: list[Directions]) -> Iterator[Directions]:
    """Those that a column of X isolates. At most 10 for each column are candidates."""
    counts, weights = basis.design.counts, basis.equations.weights
    leverages = multiply_optional(basis.distances, basis.weights)
    is_unused = leverages > 0.25
    for group in found:
        is_unused[group.rows] = leverages[group.rows] >= MAX_LEVERAGE
    is_candidate = multiply_optional(basis.partial_distances, basis.weights) > 0.1
    for row in np.flatnonzero(is_candidate & is_unused):
        if not is_unused[row]:
            continue
        rows, values = np.array([row, row]), np.array([1.0, 0])
        if leverages[row] * min(counts[row], 2) < MAX_LEVERAGE:
            column = basis.equations.solve((np.arange(len(counts)) == row) * 1.0).fitted
            products = column**2 * weights * weights[row]
            is_pair = np.abs((1 - leverages) * (1 - leverages[row]) - products) < 1e-9
            is_pair &= is_unused & (counts == 1) & (leverages < MAX_LEVERAGE)
            is_pair[row] = False
            if counts[row] != 1 or not is_pair.any():
                continue
            rows[1] = other = is_pair.argmax()
            values[1] = (1 - leverages[row]) / (column[other] * weights[other])
        is_unused[rows] = False
        values /= math.sqrt(weights[rows] @ values**2)
        yield Directions(rows[:, None], values[:, None], False)


class SmallLevels:
    """Every per-row argument includes the counts."""

    def __init__(self, basis: PartialBasis) -> None:
        design, self.weights = basis.design, basis.equations.weights
        self.groups = [_find_factor_levels(basis, c) for c in (design.levels.codes, *design.labels)]
        self.groups += list(_find_isolated_rows(basis, self.groups))

    def pool_slopes(self, slopes: Floats, mean_slope: float) -> Floats:
        """Row slopes that act on X as a bread whose curvature along each direction is the mean."""
        slopes = slopes.copy()
        for rows, values, is_absorbed in self.groups:
            weights = self.weights[rows]
            change = mean_slope - (slopes[rows] * values**2).sum(axis=0)
            pooled = slopes[rows] + change * weights
            if is_absorbed:  # only the level's own curvature changes, not that within the pair
                with np.errstate(divide="ignore", invalid="ignore"):
                    ratios = (weights / pooled).prod(axis=0) * (values[1] != 0)
                    pooled = pooled * (1 - change * mean_slope * ratios)
            curvatures = (pooled * values**2).sum(axis=0)
            slopes[rows] = np.where(curvatures > 0, pooled, slopes[rows])
        return slopes

    def _compute_overlaps(self, columns: Floats, group: Directions) -> Floats:
        return np.asarray((columns[:, group.rows] * self.weights[group.rows] * group.values).sum(1))

    def compute_missing_meat(self, columns: Floats, variances: Floats, pooled: float) -> Floats:
        """What raises the variance along each direction to `pooled`, for those columns."""
        meat = np.zeros((len(columns), len(columns)))
        for group in self.groups:
            deficits = np.maximum(pooled - (variances[group.rows] * group.values**2).sum(axis=0), 0)
            overlaps = self._compute_overlaps(columns, group)
            meat += (overlaps * deficits) @ overlaps.T
        return meat

    def project_out(self, columns: Floats) -> None:
        """Remove the directions from `columns` in place, so that they cost no df."""
        for group in self.groups:
            overlaps = self._compute_overlaps(columns, group)
            for rows, values in zip(group.rows, group.values, strict=True):
                columns[:, rows] -= overlaps * values
