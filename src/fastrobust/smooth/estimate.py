"""A local estimate of a curve, which can be evaluated anywhere."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
lazy from scipy.special import stdtrit

from fastrobust._kernels.bindings.smoothing import find_range, fit_points_by_series
from fastrobust._kernels.smoothing.local import Kernel
from fastrobust._utils.types import Floats
from fastrobust.smooth.axis import warn_of_nan
from fastrobust.smooth.bandwidths import select_bandwidth
from fastrobust.smooth.local_model import LocalModel, Settings
from fastrobust.smooth.pilot import fit_least_squares_pilot, fit_robust_pilot
from fastrobust.smooth.scatterplot import Scatterplot

# In bandwidths. An adaptive window would extrapolate from one side of a wider gap in x.
MAX_GAUSSIAN_GAP = 2
MAX_COMPACT_GAP = 0.9
# In interdecile ranges of x. The bandwidth of a nearly straight curve can exceed any gap.
MAX_RELATIVE_GAP = 0.5
# A curve without noise may peak between its rows, by about this fraction of the range of y.
Y_RANGE_MARGIN = 0.02


@dataclass(frozen=True, eq=False)
class Estimate:
    """Public methods work in y's units, and private ones on standardised y."""

    data: Scatterplot
    settings: Settings

    @cached_property
    def model(self) -> LocalModel:
        return LocalModel(*self.data.standardised_rows, self.settings)

    def predict(self, points: Floats) -> Floats:
        values = self._evaluate(self._compute_values, points)
        cause = "where the window holds too few distinct values of x. Increase the bandwidth"
        warn_of_nan(values, points, cause)
        return self._restore_units(values)

    def compute_stderr(self, points: Floats) -> Floats:
        stderr = self._evaluate(lambda at: self._compute_errors(at)[0], points)
        return self.data.y_location_scale[1] * stderr

    def compute_band(self, points: Floats, level: float) -> Floats:
        """The t interval of a fit whose bias is negligible beside its standard error."""
        corrected = self._bias_corrected
        limits = corrected._evaluate(partial(corrected._compute_limits, level), points)
        return self._restore_units(limits).T

    @cached_property
    def _bias_corrected(self) -> Estimate:
        """A fit that includes the leading bias term, at no more than the plug-in bandwidth."""
        (x, y), settings = self.data.standardised_rows, self.settings
        bandwidth = settings.bandwidth
        if not settings.is_adaptive and x[0] < x[-1]:
            if settings.is_modal:
                pilot = fit_robust_pilot(x, y, settings.error_bandwidth).pilot
            else:
                pilot = fit_least_squares_pilot(x, y)
            bandwidth = min(bandwidth, select_bandwidth(pilot, settings))
        degree = settings.degree + 2 - (settings.degree - settings.derivative) % 2
        settings = settings._replace(bandwidth=bandwidth, degree=degree, min_mass=degree + 1)
        return Estimate(self.data, settings)

    def _restore_units(self, values: Floats) -> Floats:
        centre, scale = self.data.y_location_scale
        values *= scale
        return values if self.settings.derivative else np.add(values, centre, out=values)

    def _evaluate(self, function: Callable[[Floats], Floats], points: Floats) -> Floats:
        """Apply the function, but interpolate linearly across each wide gap in x.

        The function returns values, or a row each of lower and upper limits. NaN points give NaN.
        """
        is_direct, gap_count = ~np.isnan(points), self.settings.is_adaptive and len(self._gaps[0])
        if not gap_count and np.count_nonzero(is_direct) == len(points) > 0:
            return function(points)
        lefts, rights = self._gaps if gap_count else np.empty((2, 0))
        gaps = np.searchsorted(rights, points, "right")
        indices = np.flatnonzero(np.append(lefts, np.inf)[gaps] < points)
        left, right, is_direct[indices] = lefts[gaps[indices]], rights[gaps[indices]], False
        ends, end_indices = np.unique(np.array([left, right]), return_inverse=True)
        # The last point keeps the argument from being empty.
        values = function(np.concatenate([ends, points[is_direct], self.data.x[:1]]))
        out = np.full((*values.shape[:-1], len(points)), np.nan)
        out[..., is_direct] = values[..., len(ends) : -1]
        start, stop = values[..., end_indices[0]], values[..., end_indices[1]]
        fraction = (points[indices] - left) / (right - left)
        out[..., indices] = start + fraction * (stop - start)
        if values.ndim == 2:  # by the middle of a gap, the limits span those of both its ends
            out[:, indices] += [[-1], [1]] * np.abs(stop - start) * 2 * fraction * (1 - fraction)
        return out

    @cached_property
    def _gaps(self) -> tuple[Floats, Floats]:
        """The left and right ends of the wide gaps in x."""
        x, settings = self.model.x, self.settings
        max_gap = MAX_GAUSSIAN_GAP if settings.kernel == Kernel.GAUSSIAN else MAX_COMPACT_GAP
        spread = x[-1 - len(x) // 10] - x[len(x) // 10]
        limit = MAX_RELATIVE_GAP * spread if len(x) >= 20 else np.inf
        rows = np.flatnonzero(x[1:] - x[:-1] > min(max_gap * settings.bandwidth, limit))
        left, right = x[rows], x[rows + 1]
        if len(rows) == 0:
            return left, right
        bandwidths = np.minimum(*map(self.model.compute_bandwidths, (left, right)))
        is_wide = right - left > np.minimum(max_gap * bandwidths, limit)
        return left[is_wide], right[is_wide]

    def _compute_values(self, points: Floats) -> Floats:
        values = self._fit_by_series(points)
        if values is None:
            return self._limit_extrapolation(self.model.compute_values(points), points)
        remaining = np.isnan(values)
        if np.count_nonzero(remaining):
            values[remaining] = self.model.compute_values(points[remaining])
        return values

    def _limit_extrapolation(self, values: Floats, points: Floats) -> Floats:
        """A modal fit that rejects an isolated row extrapolates to it. Keep it to y's range."""
        x, y, settings, _ = self.model
        if not (settings.is_modal and settings.is_adaptive) or settings.derivative:
            return values
        low, high = y.min(), y.max()
        margin = Y_RANGE_MARGIN * (high - low)
        is_within = (x[0] <= points) & (points <= x[-1])
        return np.where(is_within, np.clip(values, low - margin, high + margin), values)

    def _compute_errors(self, points: Floats) -> Floats:
        return self.model.compute_errors(points)

    def _compute_limits(self, level: float, points: Floats) -> Floats:
        values, (stderr, df) = self._compute_values(points), self._compute_errors(points)
        half_width = stdtrit(df, (1 + level) / 2) * stderr
        return np.array([values - half_width, values + half_width])

    def _fit_by_series(self, points: Floats) -> Floats | None:
        """The values that Taylor series can give, and NaN; or None if direct fits are faster."""
        settings, x, y = self.settings, self.data.x, self.data.y
        bandwidth = settings.bandwidth
        if settings.kernel != Kernel.GAUSSIAN or settings.is_modal:
            return None
        if settings.degree > 3 or len(x) * len(points) < 4000:
            return None
        if settings.is_adaptive:
            points = np.where(self.model.compute_bandwidths(points) > bandwidth, np.nan, points)
        (left, right), (low, high) = self.data.x_range, find_range(points)
        low, high = max(low, left - 3 * bandwidth), min(high, right + 3 * bandwidth)
        max_span = min(len(x) / 2, 10 * len(points) + len(x) / 50, 50_000)
        if not 0 <= (high - low) / bandwidth <= max_span:
            return None
        return fit_points_by_series(
            x, y, *self.data.y_location_scale, points, low, high, bandwidth, settings.degree,
            settings.derivative,
        )  # fmt: skip
