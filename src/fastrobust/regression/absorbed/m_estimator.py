"""Least squares and M-estimators, with the starts of _kernels/solvers/m_estimator.pyx."""

import math

import numpy as np

from fastrobust._kernels.bindings import absorb as kernels
from fastrobust.losses import Huber
from fastrobust.regression.absorbed.design import AbsorbedDesign, NormalEquations, Solution
from fastrobust.regression.methods.base import Capability, Method
from fastrobust.regression.methods.m import M

# A response this many units from its level's median is winsorised for the least-squares start.
WINSORISATION_BOUND = 60.0
MAX_RESTARTS = 4
APPROXIMATE_LAD = M(loss=Huber(0.25), mad_constant=1)


def solve_equations(
    design: AbsorbedDesign,
    method: Method,
    start: Solution,
    *,
    fixed_scale: float | None = None,
    max_iter: int | None = None,
    tolerance: float = 1e-8,
) -> Solution:
    """Solve the equations of the method's loss and scale rule, by the kernels' IRLS."""
    max_iter = max_iter or kernels.describe_method(method._config).max_iter
    return Solution(
        *kernels.solve_equations(design, method._config, start, fixed_scale, max_iter, tolerance)
    )


def solve_redescending(
    design: AbsorbedDesign, method: Method, start: Solution, fixed_scale: float | None = None
) -> Solution:
    """`solve_equations`, restarted while some direction moves only rows of zero weight.

    The fit then moves to the median of those rows, as for a level whose rows are all rejected.
    """
    assert method._loss is not None
    for _ in range(MAX_RESTARTS):
        start = solution = solve_equations(design, method, start, fixed_scale=fixed_scale)
        if not solution.scale > 0:
            break
        weights = method._loss.weight(solution.residuals / solution.scale)
        equations = NormalEquations(design, design.counts * weights)
        for j in np.flatnonzero(equations.is_dependent).tolist():
            step = equations.compute_null_step(j)
            rows = np.flatnonzero(np.abs(step.fitted) > 1e-6 * np.linalg.norm(step.coef))
            if len(rows):
                ratios = np.sort(start.residuals[rows] / step.fitted[rows])
                start = start.add_step(step.multiply(ratios[(len(rows) - 1) // 2]))
        if start is solution:
            break
    return solution


def fit_least_squares(design: AbsorbedDesign) -> Solution:
    solution = NormalEquations(design, design.counts).fit_residuals(design.create_zero_solution())
    squares = design.counts @ np.square(solution.residuals)
    return solution._replace(scale=math.sqrt(squares / (design.total - design.rank)))


def fit_winsorised_response(design: AbsorbedDesign) -> Solution:
    response = np.clip(design.y, -WINSORISATION_BOUND, WINSORISATION_BOUND)
    step = NormalEquations(design, design.counts).solve(design.counts * response)
    return design.create_zero_solution().add_step(step)


def approximate_lad(design: AbsorbedDesign, start: Solution) -> Solution:
    return solve_equations(design, APPROXIMATE_LAD, start, max_iter=40, tolerance=2e-3)


def fit_m(design: AbsorbedDesign, method: Method, fixed_scale: float | None) -> Solution:
    """Iterate from least squares; for a redescending loss, from LAD if outliers may bias that."""
    start = fit_winsorised_response(design)
    if Capability.CONVEX in method._capabilities:
        return solve_equations(design, method, start, fixed_scale=fixed_scale)
    if fixed_scale or np.abs(design.y).max() > WINSORISATION_BOUND:
        return solve_redescending(design, method, approximate_lad(design, start), fixed_scale)
    first = solve_redescending(design, method, start)
    if abs(design.counts @ np.sign(first.residuals)) <= 0.15 * design.total:
        return first
    second = solve_redescending(design, method, approximate_lad(design, first))
    return second if second.scale < 0.5 * first.scale else first
