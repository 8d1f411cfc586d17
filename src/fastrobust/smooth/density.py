"""Kernel density estimates."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib.axes import Axes

from fastrobust._kernels.bindings.smoothing import (
    bin_values,
    copy_with_range,
    drop_zero_weights,
    find_rows,
    fit_points,
)
from fastrobust._kernels.smoothing.local import Kernel
from fastrobust._utils.arrays import DROP_HINT, as_vector, check_finite
from fastrobust._utils.frozen import Frozen
from fastrobust._utils.options import check_choice, check_count
from fastrobust._utils.parallel import count_workers
from fastrobust._utils.types import Floats
from fastrobust._utils.warnings import RobustWarning, warn
from fastrobust.regression.data import read_weights
from fastrobust.smooth.axis import Axis, Length, make_even_grid
from fastrobust.smooth.density_rules import (
    DensityRule,
    draw_sorted_sample,
    select_density_bandwidth,
    sort_values,
)
from fastrobust.smooth.interpolation import interpolate_panels
from fastrobust.smooth.local_model import MAX_EXACT_ROWS, SECONDS_PER_KERNEL_VALUE
from fastrobust.smooth.scatterplot import Missing
lazy from fastrobust.plots.curves import draw_density

# The binning error is then at most 1 / (8 * 16**2) of a single kernel's peak.
BINS_PER_BANDWIDTH = 16
INTERVAL_SAMPLE_SIZE = 4096
GRID_MARGIN = 3  # in bandwidths


@dataclass(frozen=True, eq=False, repr=False)
class Density(Frozen):
    """A Gaussian kernel density estimate.

    Attributes
    ----------
    grid : ndarray
        Evenly spaced points: numbers, or times if x holds times.
    density : ndarray
        The estimate at each point.
    bandwidth : float
        The kernel's standard deviation, in x's units (seconds, for times).

    Examples
    --------
    >>> fr.smooth.kde([0], bandwidth=1).predict([0, 1]).round(4)
    array([0.3989, 0.242 ])
    """

    grid: NDArray[Any]
    density: Floats
    bandwidth: float
    _x: Floats
    _weights: Floats | None
    _axis: Axis

    def __repr__(self) -> str:
        return f"<Density of {len(self._x)} values, bandwidth {self.bandwidth:.4g}>"

    @cached_property
    def _sorted(self) -> tuple[Floats, Floats | None]:
        return sort_values(self._x, self._weights)

    def predict(self, x: Any) -> Floats:
        """The density at given points, with no binning.

        Parameters
        ----------
        x : array_like of shape (m,)
            The points, in the units of the data.

        Returns
        -------
        ndarray of shape (m,)
        """
        points = self._axis.read_points(x, "x")
        evaluate = partial(_compute_exact_density, *self._sorted, h=self.bandwidth)
        if len(points) * len(self._x) <= MAX_EXACT_ROWS:
            return evaluate(points)
        return interpolate_panels(evaluate, points, self.bandwidth)

    def plot(self, ax: Axes | None = None, **style: Any) -> Axes:
        """Draw the density.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on; by default, new ones.
        **style
            Line2D options, such as `label` and `color`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return draw_density(self.grid, self.density, self._axis.label, ax, style)


def _sum_weights(x: Floats, weights: Floats | None) -> float:
    return len(x) if weights is None else float(weights.sum())


def _compute_exact_density(x: Floats, weights: Floats | None, points: Floats, h: float) -> Floats:
    bandwidths = np.full(len(points), h)
    workers = count_workers(None, SECONDS_PER_KERNEL_VALUE * len(x) * len(points))
    sums = fit_points(x, None, weights, points, bandwidths, Kernel.GAUSSIAN, workers)[0]
    area = _sum_weights(x, weights) * h * math.sqrt(2 * math.pi)
    return np.where(np.isnan(points), np.nan, sums / area)


def _compute_binned_density(x: Floats, weights: Floats | None, grid: Floats, h: float) -> Floats:
    step = (grid[-1] - grid[0]) / (len(grid) - 1)
    bins_per_step = math.ceil(BINS_PER_BANDWIDTH * step / h)
    spacing = step / bins_per_step
    padding = math.ceil(7 * h / spacing)
    bin_count = (len(grid) - 1) * bins_per_step + 2 * padding + 1
    if bin_count > 2**22 + 16 * len(grid):  # limits that are far too wide, or too narrow, for h
        return _compute_exact_density(*sort_values(x, weights), grid, h)
    length = 1 << bin_count.bit_length()
    bins = bin_values(x, weights, grid[0] - padding * spacing, spacing, bin_count)
    frequencies = np.arange(0, 12, 2 * np.pi * h / (spacing * length))  # the kernel has no higher
    spectrum = np.fft.rfft(bins, length)[: len(frequencies)] * np.exp(-0.5 * frequencies**2)
    sums = np.fft.irfft(spectrum, length)[padding : bin_count - padding : bins_per_step]
    return np.maximum(sums, 0) / (spacing * _sum_weights(x, weights))


def _find_densest_interval(x: Floats, weights: Floats | None, length: float) -> tuple[float, float]:
    """The range of the values in an interval of that length, located from a sample."""
    sample, cumulative = draw_sorted_sample(x, weights, INTERVAL_SAMPLE_SIZE)
    lasts = np.searchsorted(sample, sample + length, "right") - 1
    first = int(np.argmax(cumulative[lasts] - np.append(0, cumulative[:-1])))
    low, high = sample[first], sample[lasts[first]]
    others, slack = x[find_rows(x, low, high, False)], (length - (high - low)) / 2
    inside = others[(low - slack <= others) & (others <= high + slack)]
    warn(
        f"{len(others) - len(inside)} of {len(x)} values lie outside the grid, which would "
        "otherwise be too coarse for the bandwidth. They count in the density, and predict() "
        "evaluates it anywhere. To cover them, increase n_grid or give limits.",
        RobustWarning,
    )
    return inside.min(initial=low), inside.max(initial=high)


def _read_values(
    x: Floats, weights: Any, drops_missing: bool
) -> tuple[Floats, Floats | None, float, float]:
    """Copies of the values and weights of the rows that count, and the range of those values."""
    # One allocation, since glibc would return two large ones to the system after each call.
    copies = np.empty((1 if weights is None else 2, len(x)))
    values, masses = copies[0], None
    low, high = copy_with_range(x, values)
    min_weight = max_weight = 1.0
    if weights is not None:
        masses = copies[1]
        min_weight, max_weight = copy_with_range(as_vector(weights, "weights", len(x)), masses)
    if not (-math.inf < low <= high < math.inf and 0 <= min_weight <= max_weight < math.inf):
        masses = read_weights(weights, "weights", len(x), drops_missing)
        check_finite(x, "x", allow_missing=drops_missing, remedy=DROP_HINT)
        kept = ~np.isnan(x) & (True if masses is None else masses > 0)
        if kept.any():
            return _read_values(x[kept], None if masses is None else masses[kept], False)
        max_weight = 0
    if max_weight == 0:
        raise ValueError(f"x has no values with positive weight, in {len(x)} rows.")
    if masses is not None:
        if min_weight == 0:
            count = drop_zero_weights(values, masses)
            values, masses = values[:count], masses[:count]
            low, high = values.min(), values.max()
        if not 1e-50 < max_weight < 1e50:  # their squares could overflow or underflow
            masses /= max_weight
    return values, masses, low, high


def kde(
    x: Any,
    *,
    bandwidth: Length | DensityRule = "nrd0",
    n_grid: int = 512,
    weights: Any = None,
    limits: Any = None,
    missing: Missing = "raise",
) -> Density:
    """A Gaussian kernel density estimate, computed on a grid by binning and FFT.

    At the point t, it is the weighted mean of φ((x − t) / bandwidth) / bandwidth.

    Parameters
    ----------
    x : array_like of shape (n,)
        Numbers or times.
    bandwidth : float, timedelta or {"nrd0", "nrd", "sheather-jones", "sj"}
        The kernel's standard deviation, or a rule as in R. "sj" is short for "sheather-jones".
    n_grid : int
        The number of grid points.
    weights : array_like of shape (n,), optional
        Non-negative, in any unit. Rules then use weighted spreads and the effective sample size.
    limits : pair, optional
        The ends of the grid. By default it extends three bandwidths beyond the data, unless
        distant values would spread its points more than a bandwidth apart.
    missing : {"raise", "drop"}
        What to do with a row that holds NaN.

    Returns
    -------
    Density

    References
    ----------
    Silverman (1986), Density Estimation for Statistics and Data Analysis, Chapman & Hall.

    Sheather and Jones (1991), "A reliable data-based bandwidth selection method for kernel
    density estimation", JRSS B 53, 683-690.

    Examples
    --------
    >>> estimate = fr.smooth.kde([1, 2, 3, 4, 10])
    >>> round(estimate.bandwidth, 3), round(float(np.trapezoid(estimate.density, estimate.grid)), 2)
    (0.974, 1.0)
    """
    check_count("n_grid", n_grid, 2, 2**24)
    check_choice("missing", missing, ("raise", "drop"))
    axis = Axis.from_values(x)
    values, masses, low, high = _read_values(axis.read_numbers(x, "x"), weights, missing == "drop")
    if isinstance(bandwidth, str):
        h = select_density_bandwidth(bandwidth, values, masses)
    else:
        h = axis.read_length(bandwidth, "bandwidth")
    if limits is not None:
        ends = axis.read_points(limits, "limits")
        if len(ends) != 2 or not ends[0] < ends[1]:
            raise ValueError(f"limits must be a lower and a higher end; got {limits!r}.")
        low, high = ends
    else:
        if high - low > h * max(n_grid, 512):
            low, high = _find_densest_interval(values, masses, h * max(n_grid, 512) / 2)
        low, high = low - GRID_MARGIN * h, high + GRID_MARGIN * h
    if high - low < 1e-13 * abs(low) * n_grid:
        raise ValueError(
            f"A grid of width {high - low:.3g} at {low:.3g} is too narrow for float64 with "
            f"n_grid={n_grid}. Centre x first."
        )
    grid = make_even_grid(low, high, n_grid)
    density = _compute_binned_density(values, masses, grid, h)
    return Density(axis.restore_type(grid), density, h, values, masses, axis)
