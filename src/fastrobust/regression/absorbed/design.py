"""The design [D, S, X] of a fit with absorbed factors, and its normal equations.

D indicates the levels of the primary factor, which has the most. Its block of the normal equations
is diagonal, and is eliminated. S indicates the levels of the secondary factors. Neither is stored.
Rows are sorted by their primary level, and multiplied by the roots of their precisions.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.linalg.lapack import dpotrf

from fastrobust._kernels.bindings import absorb as kernels
from fastrobust._utils.types import Floats, Indices, Mask

MIN_LAPACK_SIZE = 100
MIN_RELATIVE_PIVOT = 1e-12  # as in the kernel


def multiply_optional(values: Floats, factors: Floats | None) -> Floats:
    """None stands for ones."""
    return values if factors is None else values * factors


def select_optional(values: Floats | None, rows: Indices) -> Floats | None:
    return None if values is None else values[rows]


@dataclass(frozen=True, eq=False)
class LevelRuns:
    """Rows that are sorted by the level of a factor. No level is empty."""

    starts: Indices  # the first row of each level, and then the number of rows
    sqrt_weights: Floats | None = None
    counts: Floats | None = None

    @cached_property
    def sizes(self) -> Indices:
        return np.diff(self.starts)

    @cached_property
    def codes(self) -> Indices:
        return np.arange(len(self.sizes)).repeat(self.sizes)

    def sum_rows(self, values: Floats) -> Floats:
        """D.T @ values"""
        return np.add.reduceat(multiply_optional(values, self.sqrt_weights), self.starts[:-1])

    def expand(self, effects: Floats) -> Floats:
        """D @ effects"""
        return multiply_optional(effects.repeat(self.sizes), self.sqrt_weights)


def sort_by_level(codes: Indices) -> tuple[Indices, Indices]:
    """A stable order of the rows, and the `starts` of the levels that occur."""
    sizes = np.bincount(codes)
    # NumPy sorts integers of up to 16 bits by radix.
    order = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")
    return order, np.append(0, sizes[sizes > 0].cumsum())


class Solution(NamedTuple):
    """A fit in the units of the design. `coef` is for the columns of S and then of X."""

    coef: Floats
    effects: Floats  # of the primary factor
    residuals: Floats
    scale: float = 0.0
    n_iter: int = 0
    converged: bool = True

    def add_step(self, step: Step) -> Solution:
        return self._replace(
            coef=self.coef + step.coef, effects=self.effects + step.effects,
            residuals=self.residuals - step.fitted,
        )  # fmt: skip


class Step(NamedTuple):
    """A change in a `Solution`."""

    coef: Floats
    effects: Floats
    fitted: Floats

    def multiply(self, factor: float) -> Step:
        return Step(*(factor * part for part in self))


@dataclass(frozen=True, eq=False)
class AbsorbedDesign:
    columns: Floats  # X and then y, each as a row that is padded with zeros
    levels: LevelRuns
    labels: Indices  # for each secondary factor, each row's level
    codes: Indices  # the column of S for that level, or -1 if other columns span it
    sparse_count: int  # the columns of S

    @property
    def row_count(self) -> int:
        return int(self.levels.starts[-1])

    @property
    def x(self) -> Floats:
        """X.T"""
        return self.columns[:-1, : self.row_count]

    @property
    def y(self) -> Floats:
        return self.columns[-1, : self.row_count]

    @cached_property
    def counts(self) -> Floats:
        return np.ones(self.row_count) if self.levels.counts is None else self.levels.counts

    @cached_property
    def total(self) -> float:
        return float(self.counts.sum())

    @property
    def rank(self) -> int:
        return len(self.levels.sizes) + self.sparse_count + len(self.x)

    def create_zero_solution(self) -> Solution:
        coef = np.zeros(self.sparse_count + len(self.x))
        return Solution(coef, np.zeros(len(self.levels.sizes)), self.y)

    def multiply_sparse(self, coef: Floats) -> Floats:
        """S @ coef"""
        return multiply_optional(np.append(coef, 0)[self.codes].sum(0), self.levels.sqrt_weights)

    def multiply(self, coef: Floats) -> Floats:
        """[S, X] @ coef"""
        product = coef[self.sparse_count :] @ self.x
        if self.sparse_count:
            product += self.multiply_sparse(coef[: self.sparse_count])
        return product

    def multiply_transposed(self, values: Floats) -> Floats:
        """[S, X].T @ values"""
        sums = np.zeros(self.sparse_count + 1)
        for codes in self.codes:
            sums += np.bincount(
                codes + 1, multiply_optional(values, self.levels.sqrt_weights), len(sums)
            )
        return np.append(sums[1:], self.x @ values)

    def select_rows(self, rows: Indices) -> AbsorbedDesign:
        """`rows` must be ascending. Primary levels that lose all their rows are left out."""
        columns = kernels.allocate_columns(len(self.columns), len(rows))
        columns[:, : len(rows)] = self.columns.take(rows, axis=1)
        levels = LevelRuns(
            np.unique(np.searchsorted(rows, self.levels.starts)),
            select_optional(self.levels.sqrt_weights, rows),
            select_optional(self.levels.counts, rows),
        )
        labels, codes = self.labels.take(rows, axis=1), self.codes.take(rows, axis=1)
        return replace(self, columns=columns, levels=levels, labels=labels, codes=codes)


def _factor_gram(gram: Floats) -> tuple[Floats, Mask]:
    """The upper Cholesky factor of all but the last column, and the dependent columns.

    A dependent column gets a huge pivot. LAPACK cannot pass one, but is faster on many columns.
    """
    if len(gram) > MIN_LAPACK_SIZE:
        lower, failed_column = dpotrf(gram[:-1, :-1].T, lower=True)
        is_dependent = ~(lower.diagonal() ** 2 > MIN_RELATIVE_PIVOT * gram.diagonal()[:-1])
        if not (failed_column or is_dependent.any()):
            return lower.T, is_dependent
    kernels.factor_cholesky(gram)
    factor = np.triu(gram[:-1, :-1])
    is_dependent = factor.diagonal() == 0
    np.fill_diagonal(factor, 1 / np.maximum(factor.diagonal(), 1e-150))
    return factor, is_dependent


class NormalEquations:
    """The factorisation of [D, S, X].T @ diag(weights) @ [D, S, X]. `weights` include the counts.

    A step is zero along each direction that the weights leave undetermined.
    """

    def __init__(self, design: AbsorbedDesign, weights: Floats) -> None:
        self.design, self.weights = design, weights
        totals = design.levels.sum_rows(multiply_optional(weights, design.levels.sqrt_weights))
        self.inverse_totals = 1 / np.where(totals > 0, totals, np.inf)
        # The upper Cholesky factor for [S, X] within the primary levels.
        self.factor, self.is_dependent = _factor_gram(
            kernels.compute_gram(design, design.y, weights)
        )
        self.nullity = int(np.count_nonzero(self.is_dependent) + np.count_nonzero(~(totals > 0)))

    def compute_means(self, values: Floats) -> Floats:
        return self.design.levels.sum_rows(self.weights * values) * self.inverse_totals

    def solve(self, scores: Floats, fixed: Step | None = None) -> Step:
        """Solve for the right-hand side [D, S, X].T @ scores, plus the sums in `fixed`."""
        design, levels = self.design, self.design.levels
        sums = levels.sum_rows(scores)
        means = (sums if fixed is None else sums + fixed.effects) * self.inverse_totals
        gradient = design.multiply_transposed(scores - self.weights * levels.expand(means))
        if fixed is not None:
            gradient += fixed.coef
        coef = cho_solve((self.factor.T, True), gradient, check_finite=False)
        fitted = design.multiply(coef)
        effects = means - self.compute_means(fitted)
        fitted += levels.expand(effects)
        return Step(coef, effects, fitted)

    def compute_null_step(self, j: int) -> Step:
        """The step along dependent column `j` that moves no row of positive weight."""
        coef = np.zeros(len(self.factor))
        coef[:j], coef[j] = solve_triangular(self.factor[:j, :j], self.factor[:j, j]), -1
        fitted = self.design.multiply(coef)
        effects = -self.compute_means(fitted)
        return Step(coef, effects, fitted + self.design.levels.expand(effects))

    def fit_residuals(self, solution: Solution) -> Solution:
        """Weighted least squares. The second step corrects the rounding of the first."""
        for _ in range(2):
            solution = solution.add_step(self.solve(self.weights * solution.residuals))
        return solution
