"""Estimators of location and scale, which reduce an array along one or more axes."""

import math
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike
lazy from scipy.special import betainc

from fastrobust._kernels.bindings.statistics import CompiledStatistic
from fastrobust._kernels.statistics.univariate import StatisticKind
from fastrobust._utils.arrays import DROP_HINT, MAX_ROWS, as_floats, check_finite
from fastrobust._utils.options import check_choice, check_number
from fastrobust._utils.types import Floats
from fastrobust.losses import Huber, Loss, check_loss, get_resistant_bisquare

type Missing = Literal["raise", "drop"]
type Axis = int | tuple[int, ...] | None
type Reduction = np.float64 | Floats

_MAD = CompiledStatistic(StatisticKind.MAD_SCALE)
_QN = CompiledStatistic(StatisticKind.QN)
_SN = CompiledStatistic(StatisticKind.SN)
_HODGES_LEHMANN = CompiledStatistic(StatisticKind.HODGES_LEHMANN)
_MEDIAN = CompiledStatistic(StatisticKind.MEDIAN)


def read_slices(x: Any, axis: Axis, missing: Missing) -> tuple[Floats, Floats]:
    """x as floats, and the same values with the axes to reduce merged into the last axis."""
    if missing != "raise":
        check_choice("missing", missing, ("raise", "drop"))
    values = slices = as_floats(x, "x")
    if axis is None:
        slices = values.ravel()
    elif values.ndim != 1 or axis != 0:
        axes = normalize_axis_tuple(axis, max(values.ndim, 1), "axis")
        slices = np.moveaxis(np.atleast_1d(values), axes, range(-len(axes), 0))
        n_outer = slices.ndim - len(axes)
        slices = slices.reshape(*slices.shape[:n_outer], math.prod(slices.shape[n_outer:]))
    if not 0 < slices.shape[-1] <= MAX_ROWS:
        raise ValueError(
            f"x must have from 1 to {MAX_ROWS} values along axis={axis}; got {slices.shape[-1]}."
        )
    return values, slices


def check_values(values: Floats, missing: str, name: str = "x") -> None:
    check_finite(np.atleast_1d(values), name, allow_missing=missing == "drop", remedy=DROP_HINT)


def check_trim(trim: float) -> None:
    check_number("trim", trim, 0, 0.5, "[)")


def _reduce(statistic: CompiledStatistic, x: Any, axis: Axis, missing: Missing) -> Reduction:
    values, slices = read_slices(x, axis, missing)
    is_vector = slices.ndim == 1
    estimates, is_finite = statistic.evaluate_rows(
        slices if is_vector else slices.reshape(-1, slices.shape[-1])
    )
    if not is_finite:
        check_values(values, missing)
    return estimates[0] if is_vector else estimates.reshape(slices.shape[:-1])


def compute_medians(rows: Floats) -> Floats:
    """The median of each row of a finite matrix."""
    return _MEDIAN.evaluate_rows(rows)[0]


def compute_harrell_davis_weights(n: int, quantile: float) -> Floats:
    """The weight of each order statistic. Those far below 1e-16 are left as zero."""
    radius = 10 * (n * quantile * (1 - quantile)) ** 0.5 + 50
    first, end = int(max(n * quantile - radius, 0)), int(min(n * quantile + radius, n))
    cdf = betainc(quantile * (n + 1), (1 - quantile) * (n + 1), np.arange(first, end + 1) / n)
    weights = np.zeros(n)
    weights[first:end] = cdf[1:] - cdf[:-1]
    return weights


def mad(x: ArrayLike, *, axis: Axis = 0, missing: Missing = "raise") -> Reduction:
    """The median absolute deviation.

    It is 1.4826 × median(abs(x − median(x))), which is consistent for the standard deviation at the
    normal. Its breakdown point is 50%, and its efficiency 37%.

    Parameters
    ----------
    x : array_like
        The values.
    axis : int, tuple of int or None
        The axes to reduce. None reduces all of them.
    missing : {"raise", "drop"}
        Whether NaN is an error or is ignored. A slice with no other values gives NaN.

    Returns
    -------
    float or ndarray
        The scale of each slice.

    References
    ----------
    Hampel, F. R. (1974). The influence curve and its role in robust estimation. JASA 69, 383-393.

    Examples
    --------
    >>> print(round(fr.stats.mad([1, 2, 3, 4, 100]), 4))
    1.4826
    """
    return _reduce(_MAD, x, axis, missing)


def qn(x: ArrayLike, *, axis: Axis = 0, missing: Missing = "raise") -> Reduction:
    """Rousseeuw and Croux's Qn scale.

    It is the h(h − 1)/2-th smallest distance between two values, with h = n // 2 + 1, times
    robustbase's factors for consistency at the normal. It does not assume symmetry. Its breakdown
    point is 50%, and its efficiency 82%.

    Parameters
    ----------
    x : array_like
        The values.
    axis : int, tuple of int or None
        The axes to reduce. None reduces all of them.
    missing : {"raise", "drop"}
        Whether NaN is an error or is ignored. A slice with no other values gives NaN.

    Returns
    -------
    float or ndarray
        The scale of each slice.

    References
    ----------
    Rousseeuw, P. J. and Croux, C. (1993). Alternatives to the median absolute deviation. Journal of
    the American Statistical Association, 88, 1273–1283.

    Examples
    --------
    >>> print(round(fr.stats.qn([1, 2, 3, 4, 100]), 4))
    1.873
    """
    return _reduce(_QN, x, axis, missing)


def sn(x: ArrayLike, *, axis: Axis = 0, missing: Missing = "raise") -> Reduction:
    """Rousseeuw and Croux's Sn scale.

    It is the low median over i of the high median over j of abs(x[i] − x[j]), times robustbase's
    factors for consistency at the normal. Its breakdown point is 50%, and its efficiency 58%.

    Parameters
    ----------
    x : array_like
        The values.
    axis : int, tuple of int or None
        The axes to reduce. None reduces all of them.
    missing : {"raise", "drop"}
        Whether NaN is an error or is ignored. A slice with no other values gives NaN.

    Returns
    -------
    float or ndarray
        The scale of each slice.

    References
    ----------
    Rousseeuw, P. J. and Croux, C. (1993). Alternatives to the median absolute deviation. Journal of
    the American Statistical Association, 88, 1273–1283.

    Examples
    --------
    >>> print(round(fr.stats.sn([1, 2, 3, 4, 100]), 4))
    3.2224
    """
    return _reduce(_SN, x, axis, missing)


def m_scale(
    x: ArrayLike, *, breakdown: float = 0.5, axis: Axis = 0, missing: Missing = "raise"
) -> Reduction:
    """The bisquare M-estimate of scale.

    It is the s at which ρ((x − median) / s) has the mean `breakdown`, where ρ has the maximum 1 and
    is tuned for consistency at the normal.

    Parameters
    ----------
    x : array_like
        The values.
    breakdown : float
        The breakdown point, in (0, 0.5].
    axis : int, tuple of int or None
        The axes to reduce. None reduces all of them.
    missing : {"raise", "drop"}
        Whether NaN is an error or is ignored. A slice with no other values gives NaN.

    Returns
    -------
    float or ndarray
        The scale of each slice.

    References
    ----------
    Maronna, R. A., Martin, R. D., Yohai, V. J. and Salibián-Barrera, M. (2019). Robust Statistics:
    Theory and Methods (with R), 2nd edition. Wiley.

    Examples
    --------
    >>> print(round(fr.stats.m_scale([1, 2, 3, 4, 100]), 4))
    1.8618
    """
    loss = get_resistant_bisquare(breakdown)._parameters
    statistic = CompiledStatistic(StatisticKind.M_SCALE, loss=loss, breakdown=breakdown)
    return _reduce(statistic, x, axis, missing)


def winsorized_variance(
    x: ArrayLike, *, trim: float = 0.2, axis: Axis = 0, missing: Missing = "raise"
) -> Reduction:
    """The Winsorized variance.

    The floor(trim × n) values at each end are replaced by the nearest remaining value, and the
    variance is taken with the divisor n − 1. It has no consistency factor: with `trim=0.2` it
    estimates 0.412 times a normal variance. One value gives 0.

    Parameters
    ----------
    x : array_like
        The values.
    trim : float
        The fraction at each end, in [0, 0.5).
    axis : int, tuple of int or None
        The axes to reduce. None reduces all of them.
    missing : {"raise", "drop"}
        Whether NaN is an error or is ignored. A slice with no other values gives NaN.

    Returns
    -------
    float or ndarray
        The variance of each slice.

    References
    ----------
    Tukey, J. W. and McLaughlin, D. H. (1963). Less vulnerable confidence and significance
    procedures for location based on a single sample: trimming/Winsorization 1. Sankhyā A 25,
    331-352.

    Examples
    --------
    >>> print(round(fr.stats.winsorized_variance([1, 2, 3, 4, 100]), 4))
    1.0
    """
    check_trim(trim)
    statistic = CompiledStatistic(StatisticKind.WINSORIZED_VARIANCE, trim=trim)
    return _reduce(statistic, x, axis, missing)


def trimmed_mean(
    x: ArrayLike, *, trim: float = 0.2, axis: Axis = 0, missing: Missing = "raise"
) -> Reduction:
    """The trimmed mean.

    It is the mean after the floor(trim × n) smallest values, and as many of the largest, are
    removed.

    Parameters
    ----------
    x : array_like
        The values.
    trim : float
        The fraction at each end, in [0, 0.5).
    axis : int, tuple of int or None
        The axes to reduce. None reduces all of them.
    missing : {"raise", "drop"}
        Whether NaN is an error or is ignored. A slice with no other values gives NaN.

    Returns
    -------
    float or ndarray
        The location of each slice.

    References
    ----------
    Tukey, J. W. and McLaughlin, D. H. (1963). Less vulnerable confidence and significance
    procedures for location based on a single sample: trimming/Winsorization 1. Sankhyā A 25,
    331-352.

    Examples
    --------
    >>> print(round(fr.stats.trimmed_mean([1, 2, 3, 4, 100]), 4))
    3.0
    """
    check_trim(trim)
    return _reduce(CompiledStatistic(StatisticKind.TRIMMED_MEAN, trim=trim), x, axis, missing)


def m_location(
    x: ArrayLike, *, loss: Loss | None = None, axis: Axis = 0, missing: Missing = "raise"
) -> Reduction:
    """An M-estimate of location.

    It solves sum(ψ((x − location) / mad(x))) = 0. If there are several solutions, it is the one
    reached by descent from the median. If the MAD is zero, it is the median.

    Parameters
    ----------
    x : array_like
        The values.
    loss : Loss, optional
        The default is `fr.Huber()`.
    axis : int, tuple of int or None
        The axes to reduce. None reduces all of them.
    missing : {"raise", "drop"}
        Whether NaN is an error or is ignored. A slice with no other values gives NaN.

    Returns
    -------
    float or ndarray
        The location of each slice.

    References
    ----------
    Huber, P. J. (1964). Robust estimation of a location parameter. Annals of Mathematical
    Statistics, 35, 73–101.

    Examples
    --------
    >>> print(round(fr.stats.m_location([1, 2, 3, 4, 100]), 4))
    3.0
    """
    loss = Huber() if loss is None else loss
    check_loss(loss)
    statistic = CompiledStatistic(StatisticKind.M_LOCATION, loss=loss._parameters)
    return _reduce(statistic, x, axis, missing)


def hodges_lehmann(x: ArrayLike, *, axis: Axis = 0, missing: Missing = "raise") -> Reduction:
    """The Hodges-Lehmann estimate of location.

    It is the median of (x[i] + x[j]) / 2 over i ≤ j, found in O(n log n) time.

    Parameters
    ----------
    x : array_like
        The values.
    axis : int, tuple of int or None
        The axes to reduce. None reduces all of them.
    missing : {"raise", "drop"}
        Whether NaN is an error or is ignored. A slice with no other values gives NaN.

    Returns
    -------
    float or ndarray
        The location of each slice.

    References
    ----------
    Hodges, J. L. and Lehmann, E. L. (1963). Estimates of location based on rank tests. Annals of
    Mathematical Statistics 34, 598-611.

    Examples
    --------
    >>> print(round(fr.stats.hodges_lehmann([1, 2, 3, 4, 100]), 4))
    3.0
    """
    return _reduce(_HODGES_LEHMANN, x, axis, missing)


def harrell_davis(
    x: ArrayLike, *, quantile: float = 0.5, axis: Axis = 0, missing: Missing = "raise"
) -> Reduction:
    """The Harrell-Davis estimate of a quantile.

    It is a weighted mean of the order statistics. The i-th has the probability that a beta variable
    with parameters q(n + 1) and (1 − q)(n + 1) lies between (i − 1)/n and i/n.

    Parameters
    ----------
    x : array_like
        The values.
    quantile : float
        q, in (0, 1).
    axis : int, tuple of int or None
        The axes to reduce. None reduces all of them.
    missing : {"raise", "drop"}
        Whether NaN is an error or is ignored. A slice with no other values gives NaN.

    Returns
    -------
    float or ndarray
        The quantile of each slice.

    References
    ----------
    Harrell, F. E. and Davis, C. E. (1982). A new distribution-free quantile estimator. Biometrika,
    69, 635–640.

    Examples
    --------
    >>> print(round(fr.stats.harrell_davis([1, 2, 3, 4, 5], quantile=0.25), 4))
    1.7699
    """
    check_number("quantile", quantile, 0, 1)
    values, slices = read_slices(x, axis, missing)
    rows = np.sort(slices, axis=-1)  # NaN sorts last
    if np.isfinite(rows[..., :: max(rows.shape[-1] - 1, 1)]).all():
        return rows @ compute_harrell_davis_weights(rows.shape[-1], quantile)
    check_values(values, missing)
    sizes = np.count_nonzero(~np.isnan(rows), axis=-1)
    estimates = np.full(rows.shape[:-1], np.nan)
    for n in np.unique(sizes[sizes > 0]):
        estimates[sizes == n] = rows[sizes == n][:, :n] @ compute_harrell_davis_weights(n, quantile)
    return estimates[()]
