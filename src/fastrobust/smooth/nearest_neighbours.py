"""Lowess: robust local regression on the nearest neighbours of each point."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastrobust._kernels.bindings.smoothing import (
    compute_quantile,
    compute_robustness_weights,
    find_neighbour_distances,
    fit_points_by_running_sums,
)
from fastrobust._kernels.smoothing.local import Kernel
from fastrobust._utils.options import check_count, check_number, check_workers
from fastrobust._utils.parallel import count_workers
from fastrobust._utils.types import Floats, Mask
from fastrobust._utils.warnings import WeakSupportWarning, warn
from fastrobust.smooth.bandwidths import select_span
from fastrobust.smooth.estimate import MAX_COMPACT_GAP, Estimate
from fastrobust.smooth.local_model import LocalModel, Settings
from fastrobust.smooth.pilot import fit_least_squares_pilot, fit_robust_pilot
from fastrobust.smooth.result import Smooth
from fastrobust.smooth.scatterplot import Missing, read_scatterplot

SECONDS_PER_RUNNING_SUM = 2e-7  # for scheduling
MAX_ITERATIONS = 100
# Cleveland fits a constant where the window's deviation in x is below this fraction of the range.
MIN_RELATIVE_SPREAD = 0.001
# The bias-corrected fit needs this many rows to estimate its variance.
MIN_BAND_NEIGHBOURS = 15


@dataclass(frozen=True, eq=False)
class LowessEstimate(Estimate):
    iteration_count: int

    @cached_property
    def row_bandwidths(self) -> Floats:
        return find_neighbour_distances(self.model.x, self.model.x, self.settings.neighbour_count)

    @cached_property
    def robustness(self) -> tuple[Floats, float]:
        """The last robustness weights, and the residual at which they reach zero."""
        y = self.model.y
        weights, cutoff = np.ones(len(y)), np.inf
        for _ in range(self.iteration_count):
            magnitudes = np.abs(y - self._fit_rows(weights)[0])
            next_cutoff = 6 * compute_quantile(magnitudes, 0.5)
            # Half of the rows are fitted exactly. The cap keeps a huge outlier from faking that.
            if next_cutoff < max(1e-7 * min(magnitudes.mean(), 1), 1e-12):
                break
            weights, cutoff = compute_robustness_weights(magnitudes, next_cutoff), next_cutoff
        return weights, cutoff

    @cached_property
    def _row_fits(self) -> tuple[Floats, Mask]:
        return self._fit_rows(self.robustness[0])

    @cached_property
    def _gaps(self) -> tuple[Floats, Floats]:
        x, bandwidths = self.model.x, self.row_bandwidths
        is_wide = x[1:] - x[:-1] > MAX_COMPACT_GAP * np.minimum(bandwidths[1:], bandwidths[:-1])
        return x[:-1][is_wide], x[1:][is_wide]

    def predict(self, points: Floats) -> Floats:
        values = super().predict(points)
        if "_row_fits" in vars(self) and (count := np.count_nonzero(self._row_fits[1])):
            warn(
                f"The windows of {count} rows hold only outliers, so the curve passes through "
                "those rows. Increase span, or use local_modal.",
                WeakSupportWarning,
            )
        return values

    def _fit_sorted(self, weights: Floats, points: Floats, bandwidths: Floats) -> Floats:
        (x, y), settings = self.data.standardised_rows, self.settings
        min_spread = MIN_RELATIVE_SPREAD * (x[-1] - x[0]) if settings.degree == 1 else 0
        return fit_points_by_running_sums(
            x, y, weights, points, bandwidths, settings.neighbour_count, settings.degree,
            min_spread, count_workers(settings.workers, SECONDS_PER_RUNNING_SUM * len(x)),
        )  # fmt: skip

    def _fit_rows(self, weights: Floats) -> tuple[Floats, Mask]:
        """The fit at each row, and a mask of the empty windows, which get the median y there."""
        x, y = self.data.standardised_rows
        fitted = self._fit_sorted(weights, x, self.row_bandwidths)
        is_unsupported = np.isnan(fitted)
        if is_unsupported.any():
            x, y = x[is_unsupported], y[is_unsupported]
            y, rank_sums = y[np.lexsort((y, x))], x.searchsorted(x) + x.searchsorted(x, "right")
            fitted[is_unsupported] = (y[(rank_sums - 1) // 2] + y[rank_sums // 2]) / 2
        return fitted, is_unsupported

    def _compute_values(self, points: Floats) -> Floats:
        x, values = self.model.x, np.empty(len(points))
        if np.array_equal(points, self.data.x):
            order, ordered, bandwidths = self.data.x_order, x, self.row_bandwidths
        else:
            order = np.argsort(points)
            ordered = points[order]
            bandwidths = find_neighbour_distances(x, ordered, self.settings.neighbour_count)
        values[order] = self._fit_sorted(self.robustness[0], ordered, bandwidths)
        is_unsupported = np.isnan(values)
        if is_unsupported.any():
            values[is_unsupported] = np.interp(points[is_unsupported], x, self._row_fits[0])
        return values

    def _compute_errors(self, points: Floats) -> Floats:
        """Those of an M-estimator: of least squares on ψ(r), divided by the local mean of ψ'."""
        x, y = self.data.standardised_rows
        residuals = y - self._fit_rows(self.robustness[0])[0]
        squares = np.minimum(np.abs(residuals) / self.robustness[1], 1) ** 2
        psi, dpsi = residuals * (1 - squares) ** 2, (1 - squares) * (1 - 5 * squares)
        errors = LocalModel(x, psi, self.settings).compute_errors(points)
        local_mean = LocalModel(x, dpsi, self.settings._replace(degree=0))
        errors[0] /= np.maximum(local_mean.compute_coarse_values(points), 0.25)
        return errors

    @cached_property
    def _bias_corrected(self) -> Estimate:
        """A local quadratic, at no more than the best span for a local line."""
        (x, y), count = self.data.standardised_rows, self.settings.neighbour_count
        if self.iteration_count:
            pilot = fit_robust_pilot(x, y).pilot
        else:
            pilot = fit_least_squares_pilot(x, y)
        count = min(max(count, 2 * MIN_BAND_NEIGHBOURS), round(select_span(pilot) * len(x)))
        count = min(max(count, MIN_BAND_NEIGHBOURS), len(x))
        settings = self.settings._replace(degree=2, neighbour_count=count)
        return LowessEstimate(self.data, settings, self.iteration_count)


def lowess(
    x: Any,
    y: Any,
    *,
    span: float = 2 / 3,
    n_iter: int = 3,
    degree: int = 1,
    at: Any = None,
    missing: Missing = "raise",
    workers: int | None = None,
) -> Smooth:
    """Cleveland's robust locally weighted regression, computed exactly in O(n log n) time.

    At each point, a polynomial is fitted to the ⌊span · n⌋ nearest rows, with the weights
    (1 − (d / h)³)³, where d is a row's distance and h the largest. The fit is repeated `n_iter`
    times, with each row also weighted by the bisquare of its last residual over 6 median(|r|).
    At the rows, the result equals that of R's `lowess(x, y, f=span, iter=n_iter, delta=0)`.

    Parameters
    ----------
    x, y : array_like of shape (n,)
        The data, in any order. x may hold times.
    span : float
        The fraction of the rows in each window, in (0, 1].
    n_iter : int
        The number of robustness iterations, from 0 (least squares) to 100.
    degree : int
        0, 1 or 2.
    at : array_like, optional
        Where to evaluate; by default, 401 points evenly over the range of x. `at=x` gives the
        fitted value of each row.
    missing : {"raise", "drop"}
        What to do with a row that holds NaN.
    workers : int, optional
        Threads; by default, the cores available. The result is the same.

    Returns
    -------
    Smooth

    References
    ----------
    Cleveland (1979), "Robust locally weighted regression and smoothing scatterplots", JASA 74,
    829-836.

    Examples
    --------
    >>> x = np.linspace(0, 1, 200)
    >>> y = 1 + 2 * x + 0.1 * np.random.default_rng(0).normal(size=200)
    >>> y[::10] = 99
    >>> fr.smooth.lowess(x, y, at=[0.25, 0.5]).fitted.round(1)
    array([1.5, 2. ])
    """
    check_number("span", span, 0, 1, "(]")
    check_count("n_iter", n_iter, 0, MAX_ITERATIONS)
    check_count("degree", degree, 0, 2)
    check_workers(workers)
    data = read_scatterplot(x, y, missing, max(degree + 1, 2))
    if n_iter == 0:
        data.check_y_magnitude()
    points, count = data.read_grid(at), max(int(span * len(data.x) + 1e-7), 2)
    settings = Settings(Kernel.TRICUBE, degree, 0, workers, neighbour_count=count)
    estimate = LowessEstimate(data, settings, n_iter)
    fitted, bandwidth = estimate.predict(points), compute_quantile(estimate.row_bandwidths, 0.5)
    cutoff = estimate.robustness[1] * data.y_location_scale[1]
    return Smooth(data.axis.restore_type(points), fitted, bandwidth, cutoff, data, estimate)
