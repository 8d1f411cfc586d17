"""Simultaneous p-values and critical values for a family of correlated t statistics."""

from functools import lru_cache
from typing import Literal

import numpy as np
lazy from scipy.special import fdtrc, ndtri, stdtr, stdtrit
lazy from scipy.stats import qmc

from fastrobust._utils.types import Floats
from fastrobust.regression.variance import compute_row_norms

type Adjustment = Literal["max-t", "holm", "bonferroni", "none"]
ADJUSTMENTS = ("max-t", "holm", "bonferroni", "none")
BIN_COUNT = 256


@lru_cache(maxsize=2)
def _generate_directions(rank: int, count: int) -> Floats:
    directions = ndtri(qmc.Sobol(rank, rng=0).random(count).clip(1e-12, 1 - 1e-12))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


class _MaximumT:
    """The distribution of max |T|, for a multivariate t vector T with covariance factor F.

    T = radius · F u, where u is uniform on the sphere in r = rank(F) dimensions and radius² / r has
    an F(r, df) distribution. The radius is integrated exactly, and u by a fixed Sobol sequence.
    """

    def __init__(self, factor: Floats) -> None:
        unit_rows = factor / compute_row_norms(factor)[:, None]
        left, singular_values, _ = np.linalg.svd(unit_rows, full_matrices=False)
        self.rank = int(np.sum(singular_values > 1e-7 * singular_values[0]))
        self.count, rows = len(factor), (left * singular_values)[:, : self.rank]
        directions = _generate_directions(self.rank, 2**14 if self.count < 200 else 2**12)
        self.maximum_counts, self.marginal_counts = np.zeros((2, BIN_COUNT + 1))
        for block in np.array_split(directions, 1 + self.count // 64):
            bins = np.rint(np.abs(block @ rows.T) * BIN_COUNT).astype(np.intp)
            self.maximum_counts += np.bincount(bins.max(axis=1), minlength=BIN_COUNT + 1)
            self.marginal_counts += np.bincount(bins.ravel(), minlength=BIN_COUNT + 1) / self.count

    @np.errstate(all="ignore")
    def compute_tail_ratio(self, t: Floats, df: Floats) -> Floats:
        """P(max |T| > t) / P(|T₁| > t), between 1 and `count`.

        Both use the same directions, so the ratio stays accurate far into the tail.
        """
        is_used = self.marginal_counts > 0
        projections = np.flatnonzero(is_used).clip(1e-3) / BIN_COUNT
        tails = fdtrc(self.rank, df[:, None], (t[:, None] / projections) ** 2 / self.rank)
        ratio = (tails @ self.maximum_counts[is_used]) / (tails @ self.marginal_counts[is_used])
        return np.nan_to_num(ratio, nan=self.count).clip(1, self.count)

    def solve_tail_ratio(self, alpha: float, df: Floats) -> Floats:
        """The ratio where P(max |T| > t) = alpha. It varies slowly with t, and with df."""
        knots = np.unique(np.geomspace(df.min(), df.max(), 16))
        ratio = np.ones(len(knots))
        for _ in range(30):
            previous, ratio = (
                ratio,
                self.compute_tail_ratio(-stdtrit(knots, alpha / ratio / 2), knots),
            )
            if np.allclose(ratio, previous, rtol=1e-5):
                break
        return np.interp(np.log(df), np.log(knots), ratio)


def adjust_family(
    t: Floats, df: Floats, factor: Floats, level: float, adjust: Adjustment
) -> tuple[Floats, Floats]:
    """Two-sided p-values, and the multiples of the standard errors that give the intervals.

    `factor` @ `factor`.T is the covariance of the estimates. Those with a NaN are left out.
    """
    pvalues, divisors = 2 * stdtr(df, -np.abs(t)), np.ones(len(t))
    family = np.flatnonzero(~np.isnan(pvalues))
    if len(family) > 1 and adjust == "max-t":
        distribution, family_df = _MaximumT(factor[family]), df[family].clip(max=1e7)
        pvalues[family] *= distribution.compute_tail_ratio(t[family], family_df)
        divisors[family] = distribution.solve_tail_ratio(1 - level, family_df)
    elif adjust == "holm":
        order, divisors[family] = family[np.argsort(pvalues[family])], len(family)
        pvalues[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(family), 0, -1))
    elif adjust == "bonferroni":
        pvalues, divisors[family] = pvalues * len(family), len(family)
    return np.minimum(pvalues, 1), -stdtrit(df, (1 - level) / divisors / 2)
