"""Checks of the residuals, variance weights, and the Box-Cox power."""

from dataclasses import replace
from typing import Any

import numpy as np
lazy from scipy import stats
lazy from scipy.optimize import minimize_scalar
lazy from scipy.special import boxcox
lazy from scipy.stats import norm

from fastrobust._utils.arrays import as_matrix, check_finite
from fastrobust._utils.options import check_number
from fastrobust._utils.parallel import Schedule
from fastrobust._utils.tables import Table
from fastrobust._utils.types import Floats
from fastrobust.regression.batch import fit_many
from fastrobust.regression.data import RegressionData
from fastrobust.regression.methods.base import check_linear
from fastrobust.regression.methods.ls import LS
from fastrobust.regression.methods.m import M
from fastrobust.regression.methods.mm import MM
from fastrobust.regression.results.fit import Fit
from fastrobust.regression.single import fit_sample


def _scale_residuals(fit: Fit) -> Floats:
    if fit.exact_fit:
        raise ValueError("The fit is exact, so its residuals have no distribution to study.")
    with np.errstate(over="ignore"):
        return np.clip(fit.residuals * fit._sample.sqrt_weights / fit.scale, -1e100, 1e100)


def _test_quantile_contrast(u: Floats, contrast: Floats, probabilities: Floats) -> float:
    """The asymptotic p-value of a contrast of sample quantiles that is zero at the normal."""
    quantiles, densities = np.quantile(u, probabilities), norm.pdf(norm.ppf(probabilities))
    covariance = (
        np.minimum.outer(probabilities, probabilities) - np.outer(probabilities, probabilities)
    ) / np.outer(densities, densities)
    spread = np.ptp(quantiles) / np.ptp(norm.ppf(probabilities)) + 1e-300
    error = spread * np.sqrt(contrast @ covariance @ contrast / len(u))
    return 2 * float(norm.sf(abs(contrast @ quantiles) / error))


def check_residuals(fit: Fit) -> Table:
    """Four checks, each with its statistic, the value `expected` of normal errors, and a p-value.

    Normality is Shapiro and Wilk's test, on at most 5,000 rows, and any outlier fails it. The
    others rest on quantiles and ranks, and so describe the bulk. Tail weight is the 5%-95% range
    over the interquartile range. Skewness is (Q90 + Q10 − 2 Q50) / (Q90 − Q10). Unequal variance
    is the rank correlation of |r| with the fitted values, among the rows not flagged.

    Parameters
    ----------
    fit : Fit
        A fit of at least 10 rows.

    Returns
    -------
    Table
        With the columns `check`, `statistic`, `expected` and `pvalue`.

    References
    ----------
    Shapiro, S. S. and Wilk, M. B. (1965). An analysis of variance test for normality (complete
    samples). Biometrika 52, 591-611.

    Examples
    --------
    >>> fit = fr.fit("food ~ income", fr.datasets.load("engel"))
    >>> (fr.diagnostics.check_residuals(fit)["pvalue"] < 0.001)[[0, 3]]
    array([ True,  True])
    """
    check_linear(fit.method, "check_residuals")
    rows = fit._sample.get_expanded_row_indices()
    u = _scale_residuals(fit)[rows]
    if len(u) < 10:
        raise ValueError(f"These checks need at least 10 rows, and the fit has {len(u)}.")
    normality = stats.shapiro(u[:: 1 + (len(u) - 1) // 5000])
    q5, q10, q25, q50, q75, q90, q95 = np.quantile(u, [0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95])
    normal_ratio = stats.norm.ppf(0.95) / stats.norm.ppf(0.75)
    tails = _test_quantile_contrast(
        u, np.array([-1, normal_ratio, -normal_ratio, 1]), np.array([0.05, 0.25, 0.75, 0.95])
    )
    skew = _test_quantile_contrast(u, np.array([1, -2, 1]), np.array([0.1, 0.5, 0.9]))
    regular = ~np.isin(rows, fit.outliers)
    fitted = fit.fitted[rows][regular]
    trend = (
        stats.spearmanr(fitted, np.abs(u[regular])) if np.ptp(fitted) > 1e-9 * fit.scale else (0, 1)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = [
            normality[0],
            (q95 - q5) / (q75 - q25),
            (q90 + q10 - 2 * q50) / (q90 - q10),
            trend[0],
        ]
    return Table(
        check=np.array(["normality", "tail weight", "skewness", "unequal variance"]),
        statistic=np.array(statistics),
        expected=np.array([1, normal_ratio, 0, 0]),
        pvalue=np.array([normality[1], tails, skew, trend[1]]),
    )


def variance_weights(fit: Fit, predictors: Any = None) -> Floats:
    """Precision weights for a refit, from a robust regression of log |r| on `predictors`.

    By default the predictor is the fitted value. Pass log(x) for a spread that is a power of x.

    Parameters
    ----------
    fit : Fit
        The fit whose residuals are modelled.
    predictors : array_like, optional
        One or more columns, with a value for each of the fit's rows.

    Returns
    -------
    ndarray
        A weight for each row, with a median of 1.

    References
    ----------
    Carroll, R. J. and Ruppert, D. (1988). Transformation and Weighting in Regression. Chapman &
    Hall.

    Examples
    --------
    >>> fit = fr.fit("food ~ income", fr.datasets.load("engel"))
    >>> weights = fr.diagnostics.variance_weights(fit, np.log(fit.fitted))
    >>> bool(weights[fit.fitted.argmax()] < 1 < weights[fit.fitted.argmin()])
    True
    """
    check_linear(fit.method, "variance_weights")
    sample = fit._sample
    x = as_matrix(fit.fitted if predictors is None else predictors, "predictors")
    if len(x) != len(sample.y):
        raise ValueError(f"predictors has {len(x)} rows, but the fit had {len(sample.y)}.")
    check_finite(x[sample.active], "predictors")
    u = np.abs(_scale_residuals(fit))
    # Some methods pass thinitial_fit a few rows, whose zero residuals carry no information.
    counts = np.where(u > 1e-9, 1.0 if sample.counts is None else sample.counts, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(u / sample.sqrt_weights)
    initial_fit = fit_sample(
        RegressionData(x=x, y=logs, intercept=True, counts=counts), MM(), 0, None
    )
    # A floor that follows the spread shortens the long left tail of log |r|.
    logs = np.logaddexp(logs, initial_fit.fitted - 1)
    spread = fit_sample(
        RegressionData(x=x, y=logs, intercept=True, counts=counts),
        M(loss=MM().loss),
        0,
        None,
        start=initial_fit.coef,
    ).fitted
    return np.exp(-2 * np.clip(spread - np.nanmedian(spread), -15, 15))


def box_cox(fit: Fit, *, low: float = -2.0, high: float = 2.0) -> float:
    """The power of y that best gives the model normal errors, without the outliers; 0 is log.

    MM fits over a grid of powers find the regular rows, and the likelihood is maximised on those.

    Parameters
    ----------
    fit : Fit
        A fit with a positive response. Only its data are used.
    low, high : float
        The range of powers, within [−10, 10].

    Returns
    -------
    float

    References
    ----------
    Box, G. E. P. and Cox, D. R. (1964). An analysis of transformations. Journal of the Royal
    Statistical Society B 26, 211-252.

    Examples
    --------
    >>> x = np.linspace(1, 10, 100)
    >>> y = (x + 0.1 * np.random.default_rng(0).normal(size=100)) ** 2
    >>> round(fr.diagnostics.box_cox(fr.fit(x, y)), 1)
    0.5
    """
    check_linear(fit.method, "box_cox")
    check_number("low", low, -10, 10, "[)")
    check_number("high", high, low, 10, "(]")
    fit._sample.check_no_offset("box_cox")
    sample = fit._sample.compact()
    if (sample.y <= 0).any():
        raise ValueError("A Box-Cox transform needs every y to be positive.")

    def transform_response(power: Any, centre: float) -> Floats:
        """At the geometric mean as centre the Jacobian is 1, so that scales can be compared."""
        return np.clip(boxcox(sample.y / centre, power), -1e90, 1e90)

    powers = np.linspace(low, high, 17)[:, None]
    batch = fit_many(
        replace(sample, y=transform_response(powers, float(np.median(sample.y)))),
        MM(),
        0,
        Schedule(),
    )
    power = float(powers[np.nanargmin(batch.scale), 0])
    for _ in range(3):
        pilot = fit_sample(
            replace(sample, y=transform_response(power, float(np.median(sample.y)))), MM(), 0, None
        )
        counts = sample.active_counts * (pilot.robust_weights > 0.2)
        regular, centre = (
            replace(sample, counts=counts),
            np.exp(np.average(np.log(sample.y), weights=counts)),
        )

        def compute_scale(
            power: float, regular: RegressionData = regular, centre: float = centre
        ) -> float:
            return fit_sample(
                replace(regular, y=transform_response(power, centre)), LS(), 0, 1
            ).scale

        power = float(minimize_scalar(compute_scale, bounds=(low, high), options={"xatol": 1e-4}).x)
    return power
