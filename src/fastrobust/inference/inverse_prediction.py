"""The predictor at which a calibration line gives an observed response."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastrobust._utils.arrays import as_vector, check_finite
from fastrobust._utils.options import check_choice, check_count, check_number
from fastrobust._utils.tables import Table
from fastrobust.regression.data import read_weights
from fastrobust.regression.methods.base import check_linear
from fastrobust.regression.nonlinear.fitting import NonlinearFit
from fastrobust.regression.results.estimates import compute_t_quantile
from fastrobust.regression.results.fit import Fit
from fastrobust.regression.results.prediction import estimate_uncertainty
from fastrobust.regression.variance import CovarianceOption, resolve_kind


def predict_inverse(
    fit: Fit,
    y: ArrayLike,
    *,
    interval: Literal["prediction", "confidence"] = "prediction",
    n_replicates: int = 1,
    weights: Any = None,
    level: float = 0.95,
    cov: CovarianceOption | None = None,
) -> Table:
    """Estimate x from new responses, by inverting a calibration line y = a + b x.

    The estimate is (y − a) / b. The interval is Fieller's: the x at which y lies within the limits
    of `Fit.predict`. It is unbounded if the slope does not differ significantly from zero.

    Parameters
    ----------
    fit : Fit
        A linear fit with one predictor column. For "y ~ log(x)" the results are values of log(x).
    y : array_like
        The new responses. A missing one gives NaN.
    interval : {"prediction", "confidence"}
        Whether y is measured with the fit's error, or is a given value of the line itself.
    n_replicates : int
        The number of measurements of which each y is the mean.
    weights : array_like, optional
        The precision of one measurement of each y. Required if the fit had `weights`.
    level : float
        The confidence level.
    cov : str or HAC, optional
        The kind of covariance, as for `Fit.cov`.

    Returns
    -------
    Table
        With the columns `y`, `estimate`, `stderr` (by the delta method), `lower` and `upper`.

    References
    ----------
    Fieller, E. C. (1954). Some problems in interval estimation. Journal of the Royal Statistical
    Society B 16, 175-185.

    Examples
    --------
    >>> x = np.arange(20.0)
    >>> fit = fr.fit(x, 1 + 2 * x + np.sin(7 * x) / 10)
    >>> fr.predict_inverse(fit, [6, 30])["estimate"].round(1)
    array([ 2.5, 14.5])
    """
    if not isinstance(fit, Fit) or isinstance(fit, NonlinearFit):
        raise TypeError(f"fit must be a linear fit from fr.fit; got {type(fit).__name__}.")
    sample = fit._sample
    check_linear(fit.method, "predict_inverse")
    sample.check_no_offset("predict_inverse")
    if sample.x.shape[1] != 1:
        raise ValueError(f"A calibration line has 1 predictor column; got {sample.x.shape[1]}.")
    check_choice("interval", interval, ("prediction", "confidence"))
    check_count("n_replicates", n_replicates)
    check_number("level", level, 0, 1)
    responses = as_vector(y if np.ndim(y) else [y], "y")
    check_finite(responses, "y", allow_missing=True)
    slope, (deviation, shift) = fit.coef[-1], np.zeros((2, len(responses)))
    if slope == 0:
        raise ValueError("The fitted slope is 0, so the line has no inverse.")
    if interval == "prediction":
        if weights is None and sample.weights is not None:
            raise ValueError("The fit had weights, so give those of the new responses too.")
        if np.ndim(weights) == 0:
            weights = np.full(len(responses), 1.0 if weights is None else weights)
        precisions = read_weights(weights, "weights", len(responses), False)
        assert precisions is not None
        if not precisions.all():
            raise ValueError(f"weights must be positive; got 0 at row {precisions.argmin()}.")
        deviation = fit.scale / np.sqrt(precisions) / math.sqrt(n_replicates)
        shift = fit._error_centre / np.sqrt(precisions)
    elif weights is not None or n_replicates != 1:
        raise ValueError('weights and n_replicates apply only to interval="prediction".')

    estimate = (responses - shift - sample.intercept * fit.coef[0]) / slope
    design = np.column_stack([np.ones(len(estimate)), estimate])[:, 1 - sample.intercept :]
    # In units of x: at estimate + d, the error of the line has the factor offsets + d * gradient.
    uncertainty = estimate_uncertainty(fit, cov)
    factor = uncertainty.factor / abs(slope)
    offsets, gradient = design @ factor, factor[-1]
    line_error = np.linalg.norm(offsets, axis=1)
    stderr = np.hypot(line_error, deviation / slope)
    df = uncertainty.compute_df(np.nan_to_num(design))
    if interval == "prediction":
        df = uncertainty.pool_df(df, line_error, stderr)
    # The limits solve d² = t² (stderr² + 2 d offsets·gradient + d² |gradient|²).
    t = compute_t_quantile(df, level)
    leading, half_linear = 1 / t**2 - gradient @ gradient, offsets @ gradient
    with np.errstate(all="ignore"):
        radius = np.sqrt(half_linear**2 + leading * stderr**2)
        lower, upper = (
            estimate
            + np.where(leading <= 0, sign * np.inf, (half_linear + sign * radius) / leading)
            for sign in (-1, 1)
        )
    table = Table(y=responses.copy(), estimate=estimate, stderr=stderr, lower=lower, upper=upper)
    table.title = (
        f"Inverse prediction of {fit.names[-1]}, with {100 * level:g}% Fieller intervals; "
        f"{resolve_kind(cov, sample).description}."
    )
    return table
