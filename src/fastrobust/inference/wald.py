"""Wald tests."""

from typing import Any, Literal

import numpy as np
lazy from scipy.special import fdtri, fdtridfd

from fastrobust._utils.options import check_choice
from fastrobust._utils.types import Floats
from fastrobust.inference.constraints import read_constraints
from fastrobust.inference.hypothesis import (
    Terms,
    TestResult,
    check_fit,
    create_f_test,
    describe_hypothesis,
    find_tested_coefficients,
)
from fastrobust.regression.results.estimates import Estimates
from fastrobust.regression.variance import (
    CovarianceOption,
    compute_row_norms,
    list_clusterings,
    resolve_kind,
)


class UntestableError(ValueError):
    """The clusters cannot estimate the variance of the tested combinations."""


@np.errstate(all="ignore")
def compute_wald_statistic(deviations: Floats, factor: Floats) -> Floats:
    """d @ inv(factor @ factor.T) @ d / len(d), for the deviations d; NaN if that is singular."""
    norms = compute_row_norms(factor)
    deviations, q = deviations / norms, deviations.shape[-1]
    if q == 1:
        return np.where(norms > 0, deviations**2, np.nan)[..., 0]
    triangle = np.linalg.qr(np.nan_to_num(factor / norms[..., None]).mT, mode="r")
    is_regular = (np.abs(triangle.diagonal(0, -2, -1)) > 1e-14).all(axis=-1)
    triangle = np.where(is_regular[..., None, None], triangle, np.eye(q))
    whitened = np.linalg.solve(triangle.mT, deviations[..., None])[..., 0]
    return np.where(is_regular, np.mean(whitened**2, axis=-1), np.nan)


def compute_denominator_df(fit: Estimates, matrix: Floats, cov: CovarianceOption | None) -> Floats:
    """For the Wald statistic of `matrix` @ coef.

    With an estimated sandwich, several constraints follow Hotelling's T² more closely than F. The
    df is then that of the F distribution with the same 5% point.
    """
    q, kind = len(matrix), resolve_kind(cov, fit._sample)
    df = fit._compute_contrast_df(matrix, cov, is_joint=q > 1)[..., 0]
    if q == 1 or not (kind.has_varying_df or kind.lags):
        return df
    residual_df = np.maximum(df - q + 1, 1)
    critical = fdtri(q, residual_df, 0.95) * (residual_df + q - 1) / residual_df
    return fdtridfd(q, 0.95, critical)


def run_wald_test(
    fit: Estimates,
    matrix: Floats,
    values: Floats,
    hypothesis: str,
    cov: CovarianceOption | None = None,
    reference: str = "t",
) -> TestResult:
    """The Wald test of matrix @ coef = values, whose arguments have been checked."""
    q, kind, is_single = len(matrix), resolve_kind(cov, fit._sample), fit.coef.ndim == 1
    if kind.is_clustered and q >= (count := min(c for _, c in list_clusterings(fit._sample))):
        raise UntestableError(f"{count} clusters are too few to test {q} constraints.")
    if is_single and fit.scale == 0:
        raise ValueError("The fit is exact, so there is no error to test against.")
    deviations = np.vecdot(fit.coef[..., None, :], matrix) - values
    statistic = compute_wald_statistic(deviations, matrix @ fit._get_covariance_factor(cov))
    df = compute_denominator_df(fit, matrix, cov)
    if is_single and np.isnan(df):
        raise UntestableError(
            f"There is no test {hypothesis}: it is nested in the clusters, which cannot estimate "
            "its variance."
        )
    statistic = np.where(np.isnan(df), np.nan, statistic)
    description = f"Wald test {hypothesis}, with the {kind.description}."
    return create_f_test(statistic, q, df if reference == "t" else np.inf, description)


def wald_test(
    fit: Estimates,
    *,
    drop: Terms | None = None,
    constraints: Any = None,
    cov: CovarianceOption | None = None,
    reference: Literal["t", "normal"] = "t",
) -> TestResult:
    """Test that some coefficients are zero, or that L @ coef = values.

    The statistic is the Wald chi-square over its q degrees of freedom, so for one coefficient it
    is t². An exact fit has no such test: it raises, or in a batch gives NaN.

    Parameters
    ----------
    fit
        A fit, or a batch of them.
    drop
        Term names, or indices in `coef`.
    constraints
        A matrix L, a pair (L, values), or equations such as "air = temp"; see
        `estimate_contrasts`.
    cov
        A kind of covariance, as for `Fit.cov`. The default is the fit's.
    reference
        "t" compares with F, on the degrees of freedom of the covariance. "normal" compares with
        chi-square.

    Returns
    -------
    TestResult

    References
    ----------
    Pustejovsky, J. E. and Tipton, E. (2018). Small-sample methods for cluster-robust variance
    estimation and hypothesis testing in fixed effects models. Journal of Business & Economic
    Statistics 36, 672-683.

    Examples
    --------
    >>> fit = fr.fit("loss ~ air + temp + acid", fr.datasets.load("stackloss"), method="huber")
    >>> round(fr.wald_test(fit, drop="acid", cov="model").pvalue, 3)
    0.335
    """
    check_fit(fit)
    check_choice("reference", reference, ("t", "normal"))
    if (drop is None) == (constraints is None):
        raise ValueError("Give either drop or constraints.")
    p = len(fit.names)
    if drop is not None:
        dropped = find_tested_coefficients(fit, drop)
        matrix, values = np.eye(p)[dropped], np.zeros(1)
        hypothesis = describe_hypothesis(fit, dropped)
    else:
        matrix, values, _ = read_constraints(constraints, fit)
        scales = np.abs(matrix).max(axis=0)
        if np.linalg.matrix_rank(matrix / np.where(scales, scales, 1)) < len(matrix):
            raise ValueError("The constraints repeat each other: their rows must be independent.")
        hypothesis = f"of {len(matrix)} linear constraint{'s' * (len(matrix) > 1)}"
    return run_wald_test(fit, matrix, values, hypothesis, cov, reference)
