"""Quantile regression with absorbed factors, by a primal-dual interior-point method.

It minimises sum(count * r * (tau - (r < 0))). A simplex basis would be as large as the number of
levels, whereas an interior-point step is one solve of the normal equations (Portnoy and Koenker
1997). It stops when the duality gap of each row is below 1e-12 of the typical residual, and then
moves to the exact vertex. Rows whose signs are evident add only a linear term.
"""

from typing import NamedTuple

import numpy as np

from fastrobust._kernels.bindings import absorb as kernels
from fastrobust._utils.parallel import stop_if_cancelled
from fastrobust._utils.types import Floats, Mask
from fastrobust.regression.absorbed.design import (
    AbsorbedDesign,
    NormalEquations,
    Solution,
    Step,
)
from fastrobust.regression.absorbed.m_estimator import fit_winsorised_response

MAX_STEPS = 150
MAX_ROUNDS = 30
# Bands pay from this many rows, and this many for each coefficient or effect.
MIN_BANDED_ROW_COUNT, MIN_BANDED_ROWS_PER_COLUMN = 20_000, 20
SUBSAMPLE_RATIO = 10
# Residuals are clipped at this many typical ones, which keeps the optimum if their signs hold.
RESIDUAL_BOUND = 1e3


class Iterate(NamedTuple):
    """Each row's dual variable and its slack, in [0, 1], and the two parts of its residual."""

    dual: Floats
    slack: Floats
    negative: Floats  # complementary to `dual`
    positive: Floats  # complementary to `slack`

    def compute_gap(self, counts: Floats) -> float:
        return float(counts @ (self.dual * self.negative + self.slack * self.positive))

    def advance(self, change: Iterate) -> tuple[Iterate, float]:
        """Move almost to the boundary, or by a whole step. Also returns the primal length."""
        ratios = [-float((step / value).min()) for value, step in zip(self, change, strict=True)]
        dual, primal = (1 / max(*pair, 0.9995) * 0.9995 for pair in (ratios[:2], ratios[2:]))
        lengths = dual, dual, primal, primal
        moved = (v + length * step for v, length, step in zip(self, lengths, change, strict=True))
        return Iterate(*moved), primal


def _compute_newton_step(
    equations: NormalEquations,
    point: Iterate,
    residuals: Floats,
    tau: float,
    fixed: Step,
    targets: tuple[Floats | float, Floats | float],
) -> tuple[Step, Iterate]:
    """`targets` are those of dual * negative and of slack * positive."""
    counts = equations.design.counts
    lower, upper = targets[0] / point.dual, targets[1] / point.slack
    working = residuals + lower - upper
    step = equations.solve(equations.weights * working + counts * (point.dual - (1 - tau)), fixed)
    dual = equations.weights * (working - step.fitted) / counts
    negative = lower - point.negative * (1 + dual / point.dual)
    positive = upper - point.positive * (1 - dual / point.slack)
    return step, Iterate(dual, -dual, negative, positive)


@np.errstate(all="ignore")
def _run_interior_point(
    design: AbsorbedDesign, residuals: Floats, tau: float, fixed: Step, tolerance: float
) -> tuple[Solution, Mask]:
    """Mehrotra's predictor and corrector. Returns the change, and the rows that it interpolates.

    The residuals have a typical size of 1. `fixed` holds the scores' sums over omitted rows.
    """
    solution = design.create_zero_solution()._replace(residuals=residuals, converged=False)
    dual, margin = np.full(design.row_count, 1 - tau), float(np.abs(residuals).mean()) or 1.0
    point = Iterate(
        dual, 1 - dual, np.maximum(-residuals, 0) + margin, np.maximum(residuals, 0) + margin
    )
    for iteration in range(MAX_STEPS):
        stop_if_cancelled()
        gap = point.compute_gap(design.counts)
        if not tolerance * design.total < gap < 1e12 * design.total:
            solution = solution._replace(converged=gap <= tolerance * design.total)
            break
        # The last term bounds the weights, so that the normal equations keep some precision.
        curvatures = point.negative / point.dual + point.positive / point.slack + 1e-10
        equations = NormalEquations(design, design.counts / curvatures)
        arguments = equations, point, solution.residuals, tau, fixed
        _, affine = _compute_newton_step(*arguments, (0.0, 0.0))
        reduction = point.advance(affine)[0].compute_gap(design.counts) / gap
        target = min(reduction, 1) ** 3 * gap / (2 * design.total)
        targets = target - affine.dual * affine.negative, target - affine.slack * affine.positive
        step, change = _compute_newton_step(*arguments, targets)
        point, length = point.advance(change)
        solution = solution.add_step(step.multiply(length))
        solution = solution._replace(n_iter=iteration + 1)
    return solution, np.abs(solution.residuals) < np.minimum(point.dual, point.slack)


def _shift_levels(design: AbsorbedDesign, solution: Solution, shifts: Floats) -> Solution:
    step = Step(np.zeros_like(solution.coef), shifts, design.levels.expand(shifts))
    return solution.add_step(step)


def _compute_typical_size(residuals: Floats) -> float:
    magnitudes = np.abs(residuals[:: 1 + len(residuals) // 10_000])
    nonzero = magnitudes[magnitudes > 1e-13]
    return float(np.median(nonzero)) if len(nonzero) else 1.0


def _select_band(design: AbsorbedDesign, residuals: Floats, tau: float, width: float) -> Mask:
    """The rows within a fraction `width` of their level's quantile, or of the overall one."""
    if width >= 0.25:
        return np.ones(design.row_count, bool)
    levels, probe = design.levels, np.abs(residuals[:: 1 + len(residuals) // 10_000])
    radius = np.quantile(probe, 2 * width) + 1e-9
    low, high = (
        levels.expand(kernels.select_level_quantiles(levels, residuals, fraction))
        for fraction in (max(tau - width, 1e-12), min(tau + width, 1))
    )
    return np.asarray((residuals >= low - radius) & (residuals <= high + radius / 4))


def _solve_band(
    design: AbsorbedDesign,
    start: Solution,
    tau: float,
    in_band: Mask,
    bound: float,
    tolerance: float,
) -> tuple[Solution, Mask, Mask]:
    """The optimum given the signs of the other rows, and those of residuals beyond `bound`.

    Also returns the rows that it interpolates, and those whose assumed sign it contradicts.
    """
    rows, unit = np.flatnonzero(in_band), _compute_typical_size(start.residuals)
    band = design if len(rows) == design.row_count else design.select_rows(rows)
    scores = design.counts * (tau - (start.residuals < 0)) * ~in_band
    fixed = Step(design.multiply_transposed(scores), design.levels.sum_rows(scores), scores)
    residuals = np.clip(start.residuals[rows] / unit, -bound, bound)
    change, is_band_zero = _run_interior_point(band, residuals, tau, fixed, tolerance)
    coef, effects = change.coef * unit, change.effects * unit
    step = Step(coef, effects, design.multiply(coef) + design.levels.expand(effects))
    solution = start.add_step(step)._replace(
        n_iter=start.n_iter + change.n_iter, converged=change.converged
    )
    is_wrong = ~in_band & (solution.residuals * start.residuals < 0)
    is_wrong[rows] = (np.abs(residuals) == bound) & (change.residuals * residuals < bound)
    is_zero = np.zeros(design.row_count, bool)
    is_zero[rows] = is_band_zero
    return solution, is_zero, is_wrong


def _minimise(design: AbsorbedDesign, tau: float, tolerance: float) -> tuple[Solution, Mask]:
    """Returns a point inside the optimal face, and the rows that are zero on all of that face."""
    n = design.row_count
    width = 0.03 + (design.sparse_count + len(design.x)) ** 0.5 * (SUBSAMPLE_RATIO / n) ** 0.5
    if n < max(MIN_BANDED_ROW_COUNT, MIN_BANDED_ROWS_PER_COLUMN * design.rank):
        start, width = fit_winsorised_response(design), 1.0
    else:
        rows = np.flatnonzero(np.random.default_rng(0).random(n) < 1 / SUBSAMPLE_RATIO)
        coef = _minimise(design.select_rows(rows), tau, 1e-4)[0].coef
        start = design.create_zero_solution()._replace(
            coef=coef, residuals=design.y - design.multiply(coef)
        )
    shifts = kernels.select_level_quantiles(design.levels, start.residuals, tau)
    start, bound = _shift_levels(design, start, shifts), RESIDUAL_BOUND
    in_band = _select_band(design, start.residuals, tau, width)
    for _ in range(MAX_ROUNDS):
        solution, is_zero, is_wrong = _solve_band(design, start, tau, in_band, bound, tolerance)
        # The tolerance is relative to the start's residuals, so a poor start loses precision.
        sizes = _compute_typical_size(solution.residuals), _compute_typical_size(start.residuals)
        is_imprecise = 1e-11 < sizes[0] < 0.01 * sizes[1]
        if not (is_imprecise or is_wrong.any() if solution.converged else width < 0.25):
            return solution, is_zero
        if solution.converged and is_imprecise:
            start = solution
        elif solution.converged and is_wrong[in_band].any():
            start, bound = solution, bound * RESIDUAL_BOUND
        if not solution.converged or is_wrong.sum() > in_band.sum() / 20:
            width *= 2
        in_band |= is_wrong | _select_band(design, start.residuals, tau, width)
    return solution._replace(converged=False), is_zero


def compute_check_loss(design: AbsorbedDesign, residuals: Floats, tau: float) -> float:
    return float(design.counts @ (residuals * (tau - (residuals < 0))))


def fit_quantile(design: AbsorbedDesign, tau: float) -> tuple[Solution, bool]:
    """Also returns whether other optima exist."""
    solution, is_zero = _minimise(design, tau, 1e-12)
    equations = NormalEquations(design, is_zero.astype(float))
    exact = equations.fit_residuals(solution)
    if np.abs(exact.residuals[is_zero]).max(initial=0) < 1e-11:
        solution = exact
    # A level that interpolates no row has the same loss up to its nearest row, on either side.
    levels = design.levels
    distances = solution.residuals / levels.expand(np.ones(len(levels.sizes)))
    above = np.minimum.reduceat(np.where(distances >= 0, distances, np.inf), levels.starts[:-1])
    below = np.maximum.reduceat(np.where(distances < 0, distances, -np.inf), levels.starts[:-1])
    shifts = np.where(above < -below, above, below)
    return _shift_levels(design, solution, shifts), equations.nullity > 0
