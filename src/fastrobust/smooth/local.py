"""Kernel regression, local polynomials, and local modal regression."""

import math
from typing import Any, Literal

import numpy as np

from fastrobust._kernels.smoothing.local import Kernel
from fastrobust._utils.options import check_choice, check_count, check_number, check_workers
from fastrobust.smooth.axis import Length
from fastrobust.smooth.bandwidths import (
    cross_validate_bandwidth,
    select_bandwidth,
    select_min_mass,
)
from fastrobust.smooth.density_rules import DENSITY_RULES, DensityRule, select_density_bandwidth
from fastrobust.smooth.estimate import Estimate
from fastrobust.smooth.local_model import Settings
from fastrobust.smooth.outlier_runs import find_outlier_runs
from fastrobust.smooth.pilot import fit_least_squares_pilot, fit_robust_pilot
from fastrobust.smooth.result import Smooth
from fastrobust.smooth.scatterplot import Missing, Scatterplot, read_scatterplot

type KernelName = Literal["gaussian", "epanechnikov", "box"]

# Each kernel's variance at a bandwidth of 1.
KERNEL_VARIANCES = {"gaussian": 1, "epanechnikov": 1 / 5, "box": 1 / 3}


def _read_settings(kernel: str, degree: int, derivative: int, workers: int | None) -> Settings:
    check_choice("kernel", kernel, KERNEL_VARIANCES)
    check_count("degree", degree, 0, 3)
    check_count("derivative", derivative, 0, degree)
    check_workers(workers)
    return Settings(Kernel[kernel.upper()], degree, derivative, workers)


def _read_bandwidth(
    bandwidth: Any, data: Scatterplot, settings: Settings, selectors: tuple[str, ...]
) -> float | None:
    """A fixed bandwidth, or None if one of the selectors is to supply it."""
    if not isinstance(bandwidth, str):
        return None if bandwidth is None else data.axis.read_length(bandwidth, "bandwidth")
    check_choice("bandwidth", bandwidth, selectors + DENSITY_RULES)
    if bandwidth in selectors:
        return None
    variance = KERNEL_VARIANCES[settings.kernel.name.lower()]
    return select_density_bandwidth(bandwidth, data.x, None) / math.sqrt(variance)


def _fit_curve(
    x: Any,
    y: Any,
    at: Any,
    bandwidth: Any,
    error_bandwidth: float | None,
    settings: Settings,
    missing: Missing,
) -> Smooth:
    needs_rule = bandwidth is None or isinstance(bandwidth, str) or error_bandwidth is None
    data = rows = read_scatterplot(x, y, missing, max(settings.degree + 1, 1 + needs_rule))
    points, is_modal = data.read_grid(at), error_bandwidth != np.inf
    selectors = ("plug-in",) if is_modal else ("plug-in", "cv")
    width = fixed_width = _read_bandwidth(bandwidth, data, settings, selectors)
    if not is_modal:
        data.check_y_magnitude()
    elif width is None:
        rows = data.drop_sorted_rows(find_outlier_runs(data.standardised_rows[1]))

    scale = rows.y_location_scale[1]
    error = None if error_bandwidth is None else error_bandwidth / scale
    if width is None and bandwidth == "cv":
        width = cross_validate_bandwidth(*rows.standardised_rows, settings)
    elif width is None and not is_modal:
        width = select_bandwidth(fit_least_squares_pilot(*rows.standardised_rows), settings)
    elif width is None or error is None:
        pilot, error, profile = fit_robust_pilot(*rows.standardised_rows, error)
        settings = settings._replace(scale_profile=profile)
        width = width or select_bandwidth(pilot, settings)
    assert error is not None
    settings = settings._replace(
        bandwidth=width, error_bandwidth=error if error < 1e150 else np.inf
    )
    if fixed_width is None:
        settings = settings._replace(min_mass=select_min_mass(rows.sorted_rows[0], settings))
    estimate = Estimate(rows, settings)
    fitted, error = estimate.predict(points), error_bandwidth or error * scale
    return Smooth(data.axis.restore_type(points), fitted, width, error, data, estimate)


def local_polynomial(
    x: Any,
    y: Any,
    *,
    at: Any = None,
    bandwidth: Length | Literal["plug-in", "cv"] | DensityRule | None = None,
    kernel: KernelName = "gaussian",
    degree: int = 1,
    derivative: int = 0,
    missing: Missing = "raise",
    workers: int | None = None,
) -> Smooth:
    """Fit a polynomial by weighted least squares around each point.

    At the point t, the polynomial P minimises Σ K((x − t) / bandwidth) (y − P(x))². The estimate
    is P(t), or a derivative of P at t.

    Parameters
    ----------
    x, y : array_like of shape (n,)
        The data, in any order. x may hold times.
    at : array_like, optional
        Where to evaluate; by default, 401 points evenly over the range of x.
    bandwidth : float, timedelta or str, optional
        "plug-in" (the default) and "cv" (leave-one-out cross-validation) select a bandwidth, and
        widen it where x is sparse. A number is used at every point, and so is the result of
        applying one of `kde`'s rules to x: "nrd0", "nrd" or "sheather-jones".
    kernel : {"gaussian", "epanechnikov", "box"}
        The bandwidth is the first one's standard deviation, and the others' half-width.
    degree, derivative : int
        The degree is 0 to 3, and the derivative to estimate at most that.
    missing : {"raise", "drop"}
        What to do with a row that holds NaN.
    workers : int, optional
        Threads; by default, the cores available. The result is the same.

    Returns
    -------
    Smooth

    References
    ----------
    Fan and Gijbels (1996), Local Polynomial Modelling and Its Applications, Chapman & Hall.

    Examples
    --------
    >>> x = np.linspace(0, 3, 100)
    >>> fr.smooth.local_polynomial(x, x**2, at=[1, 2], degree=2, derivative=1).fitted.round(3)
    array([2., 4.])
    """
    settings = _read_settings(kernel, degree, derivative, workers)
    return _fit_curve(x, y, at, bandwidth, np.inf, settings, missing)


def kernel_regression(
    x: Any,
    y: Any,
    *,
    at: Any = None,
    bandwidth: Length | Literal["plug-in", "cv"] | DensityRule | None = None,
    kernel: KernelName = "gaussian",
    missing: Missing = "raise",
    workers: int | None = None,
) -> Smooth:
    """The Nadaraya-Watson estimate, which is `local_polynomial` of degree 0.

    At the point t, it is the mean of y under the weights K((x − t) / bandwidth).

    Parameters
    ----------
    x, y, at, bandwidth, kernel, missing, workers
        As in `local_polynomial`.

    Returns
    -------
    Smooth

    References
    ----------
    Nadaraya, E. A. (1964). On estimating regression. Theory of Probability and Its Applications 9,
    141-142.

    Examples
    --------
    >>> x, y = [1, 2, 3, 4], [2, 4, 9, 1]
    >>> fr.smooth.kernel_regression(x, y, at=2, bandwidth=1, kernel="box").fitted
    array([5.])
    """
    return _fit_curve(x, y, at, bandwidth, np.inf, _read_settings(kernel, 0, 0, workers), missing)


def local_modal(
    x: Any,
    y: Any,
    *,
    at: Any = None,
    bandwidth: Length | Literal["plug-in"] | DensityRule | None = None,
    error_bandwidth: float | None = None,
    kernel: KernelName = "gaussian",
    degree: int = 1,
    derivative: int = 0,
    missing: Missing = "raise",
    workers: int | None = None,
) -> Smooth:
    """Local modal regression: a local polynomial that resists outliers in y.

    At the point t, the polynomial maximises Σ K((x − t) / bandwidth) exp(−r² / (2 h²)), where r
    is the residual and h the error bandwidth. With both bandwidths selected from the data (the
    default), it is almost as efficient as `local_polynomial` under normal errors.

    Parameters
    ----------
    bandwidth : float, timedelta or str, optional
        As in `local_polynomial`, but without "cv". The plug-in rule also leaves out short runs of
        adjacent outliers, which would otherwise be the majority in their windows.
    error_bandwidth : float, optional
        In y's units; by default, the one that minimises the estimated variance.
    x, y, at, kernel, degree, derivative, missing, workers
        As in `local_polynomial`.

    Returns
    -------
    Smooth

    References
    ----------
    Yao, Lindsay and Li (2012), "Local modal regression", Journal of Nonparametric Statistics 24,
    647-663.

    Examples
    --------
    >>> x = np.linspace(0, 1, 200)
    >>> y = 1 + 2 * x + 0.1 * np.random.default_rng(0).normal(size=200)
    >>> y[::10] = 99
    >>> fr.smooth.local_modal(x, y, at=[0.5]).fitted.round(1)
    array([2.])
    """
    if error_bandwidth is not None:
        check_number("error_bandwidth", error_bandwidth, 0, np.inf, "(]")
    settings = _read_settings(kernel, degree, derivative, workers)
    return _fit_curve(x, y, at, bandwidth, error_bandwidth, settings, missing)
