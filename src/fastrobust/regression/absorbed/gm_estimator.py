"""The GM-estimator with absorbed factors. Given its leverage weights w, it is a weighted M fit.

Mallows's equations are those of rows with counts w. Schweppe's are those of rows that are divided
by w, with counts w².
"""

from dataclasses import replace

import numpy as np

from fastrobust._kernels.bindings.covariance import compute_gm_weights
from fastrobust._utils.types import Floats
from fastrobust.losses import Bisquare, Huber
from fastrobust.regression.absorbed.design import (
    LevelRuns,
    Solution,
    multiply_optional,
    select_optional,
)
from fastrobust.regression.absorbed.loading import Problem
from fastrobust.regression.absorbed.m_estimator import solve_equations
from fastrobust.regression.data import RegressionData
from fastrobust.regression.methods.gm import GM

# Dividing a row by a smaller weight could overflow, and its influence is negligible in either form.
MIN_SCHWEPPE_WEIGHT = 1e-20


def fit_gm(
    data: RegressionData, problem: Problem, method: GM, start: Solution, has_intercept: bool
) -> tuple[Solution, Floats, float]:
    """From the S fit `start`. Returns the solution, its robust weights and its objective."""
    design, rows, levels = problem.design, problem.rows, problem.design.levels
    leverage_weights = compute_gm_weights(
        data.x.take(rows, axis=0), select_optional(data.weights, rows), levels.counts,
        has_intercept, design.counts * Bisquare(4.685).weight(start.residuals / start.scale),
    )  # fmt: skip
    is_divided = (method.kind == "schweppe") & (leverage_weights > MIN_SCHWEPPE_WEIGHT)
    divisors = np.where(is_divided, leverage_weights, 1)
    columns, counts = design.columns.copy(), design.counts * leverage_weights * divisors
    columns[:, : len(rows)] /= divisors
    levels = LevelRuns(levels.starts, multiply_optional(1 / divisors, levels.sqrt_weights), counts)
    solution = solve_equations(
        replace(design, columns=columns, levels=levels), method,
        start._replace(residuals=start.residuals / divisors), fixed_scale=start.scale,
    )  # fmt: skip
    u, loss = solution.residuals / start.scale, Huber(method.tuning)
    return (
        solution._replace(residuals=solution.residuals * divisors),
        loss.weight(u) * leverage_weights / divisors,
        float(counts @ loss.rho(u)),
    )
