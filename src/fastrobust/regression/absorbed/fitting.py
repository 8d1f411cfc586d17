"""One fit with absorbed factors: the choice of solver, and its result in the caller's units."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastrobust._kernels.bindings import absorb as kernels
from fastrobust._kernels.design.model import EstimatorKind, Status
from fastrobust._utils.arrays import compute_weighted_median
from fastrobust._utils.tables import format_list
from fastrobust._utils.types import Floats
from fastrobust._utils.warnings import WeakSupportWarning, warn
from fastrobust.losses import Huber, Loss
from fastrobust.regression.absorbed.data import AbsorbedData, Factor
from fastrobust.regression.absorbed.design import NormalEquations, Solution
from fastrobust.regression.absorbed.gm_estimator import fit_gm
from fastrobust.regression.absorbed.loading import FLOAT64_ERROR, Problem, load_problem
from fastrobust.regression.absorbed.m_estimator import fit_least_squares, fit_m, solve_equations
from fastrobust.regression.absorbed.quantile import compute_check_loss, fit_quantile
from fastrobust.regression.absorbed.result import AbsorbedFit, sum_effects
from fastrobust.regression.absorbed.s_estimator import Search
from fastrobust.regression.data import RegressionData
from fastrobust.regression.errors import emit_fit_warnings, raise_for_status
from fastrobust.regression.methods.base import Method
from fastrobust.regression.methods.gm import GM


class Task(NamedTuple):
    data: RegressionData
    problem: Problem
    method: Method
    seed: int
    workers: int | None
    has_intercept: bool  # in the equivalent design with indicator columns


class Estimate(NamedTuple):
    """A solution, with its robust weights and its objective in the caller's units."""

    solution: Solution
    weights: Floats
    objective: float
    non_unique: bool = False
    initial: Estimate | None = None


def _detect_exact_fit(problem: Problem, solution: Solution, min_count: float) -> Estimate | None:
    """The plane through `min_count` rows, each within its rounding error, if there is one."""
    design = problem.design
    if solution.scale > 1e-4:
        return None
    offsets = np.abs(problem.y_centres) + np.abs(problem.x_centres) @ np.abs(
        problem.convert_coef(solution.coef)
    )
    coef = np.abs(solution.coef)
    sizes = np.abs(design.y) + coef[design.sparse_count :] @ np.abs(design.x)
    sizes += design.multiply_sparse(coef[: design.sparse_count])
    sizes += design.levels.expand(1 + np.abs(solution.effects))
    errors = FLOAT64_ERROR * (4 * sizes + design.levels.expand(offsets / problem.response_unit) / 8)
    is_near = np.abs(solution.residuals) <= 1000 * errors
    if design.counts @ is_near < min_count:
        return None
    solution = NormalEquations(design, design.counts * is_near).fit_residuals(solution)
    weights = (np.abs(solution.residuals) <= 10 * errors).astype(float)
    if design.counts @ weights < min_count:
        return None
    return Estimate(solution._replace(scale=0.0, converged=True), weights, 0.0)


def _evaluate_loss(problem: Problem, solution: Solution, loss: Loss | None) -> Estimate:
    assert loss is not None
    u = solution.residuals / max(solution.scale, 1e-150)
    return Estimate(solution, loss.weight(u), float(problem.design.counts @ loss.rho(u)))


def _estimate_ls(task: Task) -> Estimate:
    problem, design = task.problem, task.problem.design
    if problem.is_response_clipped:
        raise_for_status(Status.TOO_EXTREME, task.method, task.data, np.zeros(0))
    solution = fit_least_squares(design)
    scale = solution.scale * problem.scale_unit
    return _detect_exact_fit(problem, solution, design.total) or Estimate(
        solution, np.ones(design.row_count), scale * scale * (design.total - design.rank)
    )


def _estimate_m(task: Task) -> Estimate:
    problem, fixed_scale = task.problem, kernels.describe_method(task.method._config).fixed_scale
    solution = fit_m(problem.design, task.method, fixed_scale and fixed_scale / problem.scale_unit)
    min_count = math.inf if fixed_scale else problem.design.total // 2 + 1
    exact = _detect_exact_fit(problem, solution, min_count)
    return exact or _evaluate_loss(problem, solution, task.method._loss)


def _estimate_s(task: Task) -> Estimate:
    problem, design, method = task.problem, task.problem.design, task.method
    solution = Search(design, method, task.seed, task.workers).run()
    breakdown = method._compute_properties(None).breakdown
    min_count = design.total - breakdown * (design.total - design.rank)
    return _detect_exact_fit(problem, solution, min_count) or _evaluate_loss(
        problem, solution, method._loss
    )._replace(objective=solution.scale * problem.scale_unit)


def _estimate_mm(task: Task) -> Estimate:
    assert task.method._first_stage is not None
    initial = _estimate_s(task._replace(method=task.method._first_stage))
    if (start := initial.solution).scale == 0:
        return initial._replace(initial=initial)
    solution = solve_equations(task.problem.design, task.method, start, fixed_scale=start.scale)
    solution = solution._replace(converged=solution.converged and start.converged)
    return _evaluate_loss(task.problem, solution, task.method._loss)._replace(initial=initial)


def _estimate_gm(task: Task) -> Estimate:
    assert isinstance(task.method, GM)
    initial = _estimate_s(task._replace(method=task.method._first_stage))
    if (start := initial.solution).scale == 0:
        return initial._replace(initial=initial)
    solution, weights, objective = fit_gm(
        task.data, task.problem, task.method, start, task.has_intercept
    )
    solution = solution._replace(converged=solution.converged and start.converged)
    return Estimate(solution, weights, objective, initial=initial)


def _compute_median_scale(problem: Problem, residuals: Floats, rank: float) -> float:
    """1.4826 times the magnitude of that rank."""
    magnitudes, counts = np.abs(residuals), problem.design.levels.counts
    if counts is None:
        return 1.4826 * float(np.partition(magnitudes, int(rank) - 1)[int(rank) - 1])
    order = magnitudes.argsort()
    return 1.4826 * float(magnitudes[order[np.searchsorted(counts[order].cumsum(), rank)]])


def _estimate_quantile(task: Task) -> Estimate:
    problem, design, tau = task.problem, task.problem.design, task.method._tau
    assert tau is not None
    solution, non_unique = fit_quantile(design, tau)
    rank = design.rank + math.ceil((design.total - design.rank) / 2)
    solution = solution._replace(scale=_compute_median_scale(problem, solution.residuals, rank))
    estimate = _detect_exact_fit(problem, solution, rank)
    if estimate is None:
        centred = solution.residuals
        if tau != 0.5:
            centred = centred - compute_weighted_median(centred, design.counts)
            if (scale := _compute_median_scale(problem, centred, rank)) > 1e-9 * solution.scale:
                solution = solution._replace(scale=scale)
        estimate = Estimate(solution, Huber(1).weight(centred / max(solution.scale, 1e-150)), 0)
    objective = compute_check_loss(design, estimate.solution.residuals, tau) * problem.scale_unit
    return estimate._replace(objective=objective, non_unique=non_unique)


_ESTIMATORS: dict[int, Callable[[Task], Estimate]] = {
    EstimatorKind.LS: _estimate_ls,
    EstimatorKind.M: _estimate_m,
    EstimatorKind.S: _estimate_s,
    EstimatorKind.MM: _estimate_mm,
    EstimatorKind.GM: _estimate_gm,
    EstimatorKind.QUANTILE: _estimate_quantile,
}


def can_absorb(method: Method) -> bool:
    return kernels.describe_method(method._config).estimator in _ESTIMATORS


@np.errstate(over="ignore", invalid="ignore")
def _create_result(task: Task, estimate: Estimate) -> AbsorbedFit:
    data, problem, solution = task.data, task.problem, estimate.solution
    coef, effects = problem.convert_coef(solution.coef), problem.convert_effects(solution)
    residuals, weights = np.full(len(data.y), np.nan), np.zeros(len(data.y))
    sqrt_weights = problem.design.levels.sqrt_weights
    loaded = solution.residuals if sqrt_weights is None else solution.residuals / sqrt_weights
    residuals[problem.rows], weights[problem.rows] = loaded, estimate.weights
    # Beside an extreme y, y - residual would lose the fitted value to rounding.
    rows = np.flatnonzero(~(np.abs(residuals) < 1e6))
    clipped_rows = rows[np.abs(residuals[rows]) > 1e90]
    residuals *= problem.response_unit
    clipped_residuals = residuals[clipped_rows]
    fitted = data.y - residuals
    codes = [factor.codes[rows] for factor in problem.factors]
    fitted[rows] = data.x[rows] @ coef + sum_effects(effects, codes)
    residuals[rows] = data.y[rows] - fitted[rows]
    # Where the loader clipped a value, a weight that is not zero is proportional to 1 / abs(r).
    weights[clipped_rows] *= np.abs(clipped_residuals / residuals[clipped_rows])
    if data.dropped is not None:
        fitted[data.dropped] = residuals[data.dropped] = weights[data.dropped] = np.nan
    if data.offset is not None:
        fitted += data.offset
    initial = None
    if estimate.initial is not None and (first_stage := task.method._first_stage) is not None:
        initial = _create_result(task._replace(method=first_stage), estimate.initial)
    return AbsorbedFit(
        method=task.method, coef=coef, scale=solution.scale * problem.scale_unit, fitted=fitted,
        residuals=residuals, robust_weights=weights, objective=estimate.objective,
        bandwidth=math.nan, converged=bool(solution.converged), n_iter=solution.n_iter,
        exact_fit=solution.scale == 0, non_unique=estimate.non_unique, initial=initial,
        _sample=AbsorbedData(data, problem.factors, problem.design.rank), _seed=task.seed,
        _effects=tuple(effects),
    )  # fmt: skip


def fit_factors(
    data: RegressionData,
    factors: tuple[Factor, ...],
    method: Method,
    seed: int,
    workers: int | None,
    has_intercept: bool = True,
) -> AbsorbedFit:
    """Fit checked data that have no intercept. It emits no warning."""
    if not can_absorb(method):
        raise ValueError(
            f"absorb applies to LS, M, S, MM with an S scale, GM and quantile fits; got {method!r}."
            " For that, put the factors in a formula instead."
        )
    if data.p == 0:
        raise ValueError("A fit with absorb= requires at least 1 predictor; got 0.")
    task = Task(data, load_problem(data, factors, method), method, seed, workers, has_intercept)
    estimator = _ESTIMATORS[kernels.describe_method(method._config).estimator]
    return _create_result(task, estimator(task))


def _emit_weak_level_warning(fit: AbsorbedFit) -> None:
    """Warn of each level in which at most one row, or under half, is not an outlier."""
    sample, weak = fit._sample, []
    counts = np.zeros(len(sample.y))
    counts[sample.active] = sample.active_counts
    for factor in sample.factors:
        rows = np.bincount(factor.codes[sample.active], sample.active_counts)
        outliers = np.bincount(factor.codes[fit.outliers], counts[fit.outliers], len(rows))
        is_weak = (outliers > 0) & (rows - outliers < np.maximum(outliers, 2))
        indices = np.flatnonzero(is_weak)
        weak += [
            f"{factor.name}={level!r} ({outliers[index]:.0f} of {rows[index]:.0f} rows)"
            for index, level in zip(indices, factor.levels[indices].tolist(), strict=True)
        ]
    if weak:
        warn(
            "Outliers make up too much of an absorbed level for its effect to be trusted: "
            f"{format_list(weak)}.",
            WeakSupportWarning,
        )


def fit_absorbed(
    data: RegressionData,
    factors: tuple[Factor, ...],
    method: Method,
    seed: int,
    workers: int | None,
) -> AbsorbedFit:
    """`fit_factors` with warnings, for data that the caller may still hold."""
    if data.intercept and data.encoding is not None:
        data = data.without(np.array([0]))
    arrays: dict[str, Any] = {name: getattr(data, name) for name in ("x", "y", "weights", "counts")}
    copies = {name: values.copy("K") for name, values in arrays.items() if values is not None}
    fit = fit_factors(replace(data, **copies, intercept=False), factors, method, seed, workers)
    emit_fit_warnings(fit, False)
    _emit_weak_level_warning(fit)
    return fit
