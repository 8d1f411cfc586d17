"""Penalised fits: a path over alphas, and one fit."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastrobust._utils.options import (
    check_count,
    check_flag,
    check_number,
    check_workers,
    draw_seed,
)
from fastrobust._utils.parallel import show_progress
from fastrobust._utils.tables import Table
from fastrobust._utils.types import Floats, Seed
from fastrobust._utils.warnings import ConvergenceWarning, RobustWarning, warn
from fastrobust.regression.data import RegressionData
from fastrobust.regression.methods.base import Method
from fastrobust.regression.methods.registry import MethodName, as_method
from fastrobust.regression.penalised.inputs import read_alphas, read_penalised_data
from fastrobust.regression.penalised.registry import create_tracer
from fastrobust.regression.penalised.results import PenalisedFit, PenalisedPath
from fastrobust.regression.penalised.tracers import (
    ZERO_SCALE,
    Options,
    PathPoint,
    Tracer,
)
from fastrobust.regression.penalised.tuning import (
    compute_default_alphas,
    cross_validate_path,
    predict_rows,
)
from fastrobust.regression.results.summary import OUTLIER_CUTOFF

DEFAULT_FOLD_COUNT = 5
MIN_VALIDATION_ROWS = 4


def fit_path(
    X: Any,
    y: Any,
    *,
    method: MethodName | Method = "huber",
    l1_ratio: float = 1.0,
    alphas: ArrayLike | None = None,
    standardize: bool = True,
    intercept: bool = True,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Literal["raise", "drop"] | None = None,
    rng: Seed = None,
    workers: int | None = None,
) -> PenalisedPath:
    """Fit a linear model with a lasso, ridge or elastic-net penalty, for each of several alphas.

    Each fit minimises a loss plus alpha·[l1_ratio·‖b‖₁ + (1 − l1_ratio)·‖b‖²/2], with a free
    intercept. The loss is the mean of r²/2 for least squares, the mean of s²ρ(r/s) for M and MM,
    the mean check loss for a quantile, and half the mean of the h smallest r² for LTS. There may
    be more columns than rows.

    Parameters
    ----------
    X, y
        The predictors and the response, or a formula and its data. `X` may be a `scipy.sparse`
        matrix, except for LTS and MM.
    method
        "ls", "huber", "bisquare", "lad", "lts" or "mm", or a value of their classes, such as
        `fr.Quantile(0.9)`. Only LTS and MM resist bad leverage points.
    l1_ratio
        From 0 for a ridge to 1 for a lasso.
    alphas
        The penalties. By default, 50 on a logarithmic grid, from the least that removes every
        slope down to a thousandth of it, or a hundredth if p ≥ n.
    standardize
        Whether b is each coefficient times its column's MAD, so that units do not matter.
        `coef` is in the caller's units either way.
    intercept, weights, freq_weights, missing, rng, workers
        As in `fit`.

    Returns
    -------
    PenalisedPath
        `alphas`, and `coef` with one row for each.

    References
    ----------
    Zou, H. and Hastie, T. (2005). Regularization and variable selection via the elastic net.
    Journal of the Royal Statistical Society B 67, 301-320.

    Alfons, A., Croux, C. and Gelper, S. (2013). Sparse least trimmed squares regression for
    analyzing high-dimensional large data sets. Annals of Applied Statistics 7, 226-248.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(80, 200))
    >>> y = 3 * X[:, 0] - 2 * X[:, 1] + rng.standard_t(2, 80) / 4
    >>> path = fr.fit_path(X, y)
    >>> path.coef.shape
    (50, 201)
    >>> np.flatnonzero(path.coef[10, 1:])
    array([0, 1])
    """
    data = read_penalised_data(X, y, intercept, weights, freq_weights, missing)
    tracer = create_tracer(data.compact(), read_options(data, method, l1_ratio, standardize, rng))
    check_workers(workers)
    grid = compute_default_alphas(tracer) if alphas is None else read_alphas(alphas, "alphas", data)
    points = _trace_alphas(tracer, grid)
    return PenalisedPath(
        **_describe_model(data, tracer),
        alphas=grid,
        coef=tracer.data.restore_coef(np.array([point.coef for point in points])),
        scale=np.array([_restore_scale(tracer, point) for point in points]),
        converged=np.array([point.converged for point in points]),
    )


def fit_regularized(
    X: Any,
    y: Any,
    *,
    method: MethodName | Method = "mm",
    alpha: float | None = None,
    l1_ratio: float = 1.0,
    standardize: bool = True,
    n_folds: int | None = None,
    intercept: bool = True,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Literal["raise", "drop"] | None = None,
    rng: Seed = None,
    workers: int | None = None,
) -> PenalisedFit:
    """Fit a linear model with a lasso, ridge or elastic-net penalty, by default a robust one.

    The objective is that of `fit_path`. The default method searches for the elastic-net
    S-estimate, and then takes a penalised bisquare M step at the scale of its residuals.

    Parameters
    ----------
    X, y, method, l1_ratio, standardize
        As in `fit_path`.
    alpha
        The penalty. None chooses the one whose held-out errors have the least τ-scale, or for a
        quantile the least check loss.
    n_folds
        The number of folds that choose alpha; by default 5.
    intercept, weights, freq_weights, missing
        As in `fit`.
    rng
        Seeds the folds and the search. With None, the seed is fixed.
    workers
        Threads for the folds; by default, the cores available. The result is the same.

    Returns
    -------
    PenalisedFit
        `coef`, `alpha`, the scale and per-row results, but no standard errors.

    References
    ----------
    Cohen Freue, G. V., Kepplinger, D., Salibián-Barrera, M. and Smucler, E. (2019). Robust elastic
    net estimators for variable selection and identification of proteomic biomarkers. Annals of
    Applied Statistics 13, 2065-2090.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(80, 100))
    >>> y = 3 * X[:, 0] - 2 * X[:, 1] + rng.normal(size=80) / 4
    >>> X[:8, 0] += 10  # bad leverage points
    >>> fit = fr.fit_regularized(X, y)
    >>> fit.coef[1:3].round(), fit.outliers[:8]
    (array([ 3., -2.]), array([0, 1, 2, 3, 4, 5, 6, 7]))
    """
    data = read_penalised_data(X, y, intercept, weights, freq_weights, missing)
    options = read_options(data, method, l1_ratio, standardize, rng)
    return fit_penalised_data(data, options, alpha, n_folds, workers)


def read_options(
    data: RegressionData, method: MethodName | Method, l1_ratio: float, standardize: bool, rng: Seed
) -> Options:
    check_number("l1_ratio", l1_ratio, 0, 1, "[]")
    check_flag("standardize", standardize)
    seed = 0 if rng is None else draw_seed(rng)
    return Options(as_method(method), float(l1_ratio), bool(standardize), seed, data.n)


def fit_penalised_data(
    data: RegressionData,
    options: Options,
    alpha: float | None,
    n_folds: int | None,
    workers: int | None,
) -> PenalisedFit:
    check_workers(workers)
    rows, validation = data.compact(), None
    tracer = create_tracer(rows, options)
    if alpha is None:
        if (row_count := len(rows.y)) < MIN_VALIDATION_ROWS:
            raise ValueError(
                f"alpha=None requires at least {MIN_VALIDATION_ROWS} rows; got {row_count}."
            )
        n_folds = min(DEFAULT_FOLD_COUNT, row_count) if n_folds is None else n_folds
        check_count("n_folds", n_folds, 2, row_count)
        curve = cross_validate_path(rows, tracer, n_folds, workers)
        alpha = float(curve.alphas[np.argmin(curve.scores)])
        validation = Table(alpha=curve.alphas, score=curve.scores)
    elif n_folds is not None:
        raise ValueError(f"n_folds applies only to alpha=None; got alpha={alpha!r}.")
    check_number("alpha", alpha, ends="[)")
    (point,) = _trace_alphas(tracer, read_alphas(float(alpha), "alpha", data))

    standardised = tracer.data
    residuals = standardised.y - standardised.design @ point.coef
    row_weights, loss = tracer.evaluate_point(point, residuals)
    sizes, (l1, l2) = np.abs(standardised.factors * point.coef), tracer.get_penalties(alpha)
    objective = loss + float(sizes @ (l1 + l2 * sizes / 2))
    for _ in range(tracer.loss_degree):
        objective *= standardised.residual_unit
    coef, active = standardised.restore_coef(point.coef), np.arange(len(data.y))[data.active]
    fitted, robust_weights = predict_rows(data.x, coef, data.intercept), np.zeros(len(data.y))
    robust_weights[active] = row_weights
    if data.dropped is not None:
        fitted[data.dropped] = robust_weights[data.dropped] = np.nan
    is_outlier = np.abs(residuals) > max(OUTLIER_CUTOFF * point.scale, 1e3 * ZERO_SCALE)
    return PenalisedFit(
        **_describe_model(data, tracer), alpha=float(alpha), coef=coef,
        scale=_restore_scale(tracer, point), objective=objective, fitted=fitted,
        residuals=data.y - fitted, robust_weights=robust_weights, outliers=active[is_outlier],
        converged=point.converged, validation=validation,
    )  # fmt: skip


def _trace_alphas(tracer: Tracer, alphas: Floats) -> list[PathPoint]:
    """Return a fit for each alpha, in their order, and warn of doubtful ones."""
    distinct, indices = np.unique(-alphas, return_inverse=True)
    seconds = 1e-7 * tracer.data.design.size * (len(distinct) - 1)
    with show_progress(None, len(distinct), "alpha", seconds) as advance:
        traced = tracer.trace(-distinct, advance)
    points = [traced[index] for index in indices]
    if failed := [
        alpha for alpha, point in zip(alphas, points, strict=True) if not point.converged
    ]:
        warn(
            f"The fit did not converge at {len(failed)} of {len(alphas)} alphas, of which the "
            f"largest is {max(failed):.6g}. Raise alpha, or the method's max_iter.",
            ConvergenceWarning,
        )
    data = tracer.data
    if (
        traced[-1].scale <= ZERO_SCALE
        and np.any(data.y)
        and not traced[-1].coef[data.factors > 0].any()
    ):
        warn(
            "Most values of y are equal, so the robust scale is 0 and every slope is 0. To fit the "
            "other rows, use a fixed scale, as in fr.M(scale=1), or a quantile.",
            RobustWarning,
        )
    return points


def _restore_scale(tracer: Tracer, point: PathPoint) -> float:
    return point.scale * tracer.data.residual_unit if point.scale > ZERO_SCALE else 0.0


def _describe_model(data: RegressionData, tracer: Tracer) -> dict[str, Any]:
    return {
        "method": tracer.method,
        "l1_ratio": tracer.options.l1_ratio,
        "names": data.names,
        "column_scales": tracer.data.units,
        "_intercept": data.intercept,
        "_columns": data.columns,
        "_encoding": data.encoding,
    }
