"""The stages of each nonlinear estimator, and the starts from which they run."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastrobust._utils.parallel import show_progress
from fastrobust._utils.types import Floats
from fastrobust.losses import Huber
from fastrobust.regression.methods.base import Capability, Method
from fastrobust.regression.methods.ls import LS
from fastrobust.regression.methods.m import M
from fastrobust.regression.nonlinear.curve import Curve
from fastrobust.regression.nonlinear.solver import (
    COARSE_TOLERANCE,
    CurveSolver,
    Iterate,
)

# A fit that converges within this many Jacobians started near its solution.
DIRECT_JACOBIAN_COUNT = 14
# It admits a full Gauss-Newton step, which can skip a long curved valley, but can overshoot.
WIDE_TRUST_RADIUS = 1e3
MIN_SUBSET_COUNT = 40
MAX_SUBSET_COUNT = 250
SUBSET_EVALUATION_LIMIT = 12
RETAINED_CANDIDATE_COUNT = 5


class CurveSolution(NamedTuple):
    solver: CurveSolver
    point: Iterate
    converged: bool
    initial: CurveSolution | None = None  # the S stage of an MM fit


def _approach_from(solver: CurveSolver, coef: Floats) -> Iterate:
    """A coarse solution. A redescending loss starts from Huber's, or it would reject most rows."""
    point = solver.select_scale_rows(solver.evaluate(coef))
    if solver.loss is not None and solver.loss.redescending:
        point = solver.alternate(point, Huber(), COARSE_TOLERANCE, select_rows=True)[0]
    return solver.alternate(point, solver.loss, COARSE_TOLERANCE, select_rows=True)[0]


def _solve_from(solver: CurveSolver, coef: Floats) -> CurveSolution:
    return CurveSolution(solver, *solver.refine(_approach_from(solver, coef)))


def _select_better(first: CurveSolution, second: CurveSolution) -> CurveSolution:
    """The solution with the lower objective at the smaller scale; `first` if they tie."""
    if first.converged != second.converged:
        return first if first.converged else second
    scale = max(min(first.point.scale, second.point.scale), first.point.rounding_error)
    objectives = [first.solver.compute_objective(each.point, scale) for each in (first, second)]
    return second if objectives[1] < (1 - 1e-6) * objectives[0] else first


def _solve_m(solver: CurveSolver, start: Floats) -> CurveSolution:
    """Solve from `start`, and unless convergence was direct, also by way of least squares.

    Far from the solution, residuals measure the misfit and not the noise, so that a robust loss
    can discount the very rows that determine a parameter.
    """
    best = _solve_from(solver, start)
    is_direct = not solver.gauss_newton_failed and solver.jacobian_count <= DIRECT_JACOBIAN_COUNT
    if best.point.is_exact or is_direct:
        return best
    y, radii = solver.y, [WIDE_TRUST_RADIUS]
    if solver.loss is not None:
        origin = solver.evaluate(start)
        y = solver.winsorise_response(origin.fitted, max(origin.scale, best.point.scale))
        radii.append(solver.trust_radius)
    for radius in radii:
        steps = np.zeros(len(start))
        least_squares = CurveSolver(
            solver.curve, y, solver.weights, LS(), steps, trust_radius=radius
        )
        point = solver.evaluate(_approach_from(least_squares, start).coef)
        is_near = solver.measure_change(best.point, point.fitted - best.point.fitted) < 1
        if not (best.converged and is_near and point.scale > 0.99 * best.point.scale):
            restarted = replace(solver, steps=steps, n_iter=least_squares.n_iter)
            best = _select_better(best, _solve_from(restarted, point.coef))
        if best.point.is_exact:
            break
    return best


def _fit_subsets(solver: CurveSolver, origin: Iterate, seed: int) -> list[Iterate]:
    """Curves through random subsets of p rows; the ones with the smallest scale, in order.

    With half of the rows contaminated, one subset is clean with probability 0.99 for p ≤ 5.
    """
    p, rng = len(origin.coef), np.random.default_rng(seed)
    count = min(max(math.ceil(4.6 * 2.0 ** min(p, 10)), MIN_SUBSET_COUNT), MAX_SUBSET_COUNT)
    eligible = np.arange(len(solver.y))[
        slice(None) if solver.scale_rows is None else solver.scale_rows
    ]
    curve_rows = np.arange(solver.curve.row_count or 0)[solver.curve.rows]
    best: list[Iterate] = []
    with show_progress(None, count, "subset", 1e-6 * count * len(solver.y)) as advance:
        for _ in range(count):
            rows = rng.choice(eligible, p, replace=False)
            curve = solver.curve._replace(rows=curve_rows[rows])
            subset = CurveSolver(curve, solver.y[rows], None, LS(), solver.steps.copy())
            scale = (
                float(np.abs(solver.y[rows] - origin.fitted[rows]).max()) + origin.rounding_error
            )
            point = origin._replace(fitted=origin.fitted[rows], scale=scale)
            with suppress(ArithmeticError, ValueError):  # a subset can lead outside the domain
                coef = subset.minimise(point, None, 1e-3, SUBSET_EVALUATION_LIMIT)[0]
                best.append(solver.evaluate(coef))
            best = sorted(best, key=lambda each: each.scale)[:RETAINED_CANDIDATE_COUNT]
            advance(1)
    return best


def _solve_s(solver: CurveSolver, start: Floats, seed: int | None) -> CurveSolution:
    """Minimise the M-scale from `start`, from Huber's fit and from random subsets."""
    point = solver.select_scale_rows(solver.evaluate(start))
    if seed is not None:
        huber = _approach_from(replace(solver, method=M()), start)
        candidates = [solver.select_scale_rows(solver.evaluate(huber.coef)), solver.evaluate(start)]
        candidates += _fit_subsets(solver, candidates[1], seed)
        ends = [
            solver.alternate(each, solver.loss, COARSE_TOLERANCE / 10)[0] for each in candidates
        ]
        point = min(ends, key=lambda each: each.scale)
    return CurveSolution(solver, *solver.refine(point, fix_scale=True))


def solve_curve(
    curve: Curve, y: Floats, weights: Floats | None, method: Method, start: Floats, seed: int | None
) -> CurveSolution:
    """Fit rows that all have positive weight. With `seed=None`, `start` is the only start."""
    solver = CurveSolver(curve, y, weights, method, np.zeros(len(start)))
    with np.errstate(all="ignore"):  # the solver backs away from an overflow
        if Capability.HIGH_BREAKDOWN not in method._capabilities:
            return _solve_from(solver, start) if seed is None else _solve_m(solver, start)
        assert method._first_stage is not None and method._loss is not None
        initial = _solve_s(replace(solver, method=method._first_stage), start, seed)
        if initial.point.is_exact:
            return initial._replace(initial=initial)
        solver = replace(initial.solver, method=M(loss=method._loss, scale=initial.point.scale))
        point = solver.alternate(initial.point, solver.loss, COARSE_TOLERANCE)[0]
        point, converged = solver.refine(point)
        return CurveSolution(solver, point, converged and initial.converged, initial)
