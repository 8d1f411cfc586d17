"""The pilot: a regression spline that bandwidth selection treats as the true curve."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
lazy from scipy.interpolate import BSpline
lazy from scipy.linalg.lapack import dgesv

from fastrobust._kernels.bindings.smoothing import compute_quantile, select_error_bandwidth
from fastrobust._utils.types import Floats, Indices
from fastrobust.losses import Welsch
from fastrobust.smooth.local_model import ScaleProfile

# Chosen by simulation. With the 2 of Mallows's Cp, the pilot fits noise.
PENALTY_PER_KNOT = 4
MAX_REJECTED_SIZES = 5
# Rows in the outer deciles of x are left out beyond these multiples of the interdecile range.
MAX_TAIL_LENGTH = 3
MAX_TAIL_GAP = 0.25
# A log scale from m rows is soft-thresholded at this over √m, which is three standard errors.
PROFILE_THRESHOLD = 3.5
MIN_PROFILE_BIN_SIZE = 30


class Bins(NamedTuple):
    """Runs of adjacent rows, each replaced by its mean."""

    firsts: Indices
    counts: Floats
    x: Floats

    @classmethod
    def from_sorted(cls, x: Floats, max_count: int) -> Bins:
        count = min(max_count, len(x))
        ends = np.arange(count + 1) * len(x) // count
        firsts, counts = ends[:-1], (ends[1:] - ends[:-1]).astype(float)
        return cls(firsts, counts, np.maximum.accumulate(np.add.reduceat(x, firsts) / counts))

    def compute_means(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.firsts) / self.counts


class Pilot(NamedTuple):
    """A spline on [0, 1], which stands for an interval of length `span` in x."""

    bins: Bins
    curve: Any
    variance: float
    span: float

    @property
    def df(self) -> int:
        return len(self.curve.c)


class RobustPilot(NamedTuple):
    pilot: Pilot
    error_bandwidth: float
    scale_profile: ScaleProfile | None


def select_core(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The rows that are not outliers in x."""
    first, last = len(x) // 10, len(x) - 1 - len(x) // 10
    spread = x[last] - x[first]
    if spread > 0:
        tail_length, max_gap = MAX_TAIL_LENGTH * spread, MAX_TAIL_GAP * spread
        first -= _count_connected(x[first] - x[first::-1], tail_length, max_gap)
        last += _count_connected(x[last:] - x[last], tail_length, max_gap)
        x, y = x[first : last + 1], y[first : last + 1]
    return x, y


def map_to_unit_interval(x: Floats) -> tuple[Floats, float]:
    """Sorted x mapped to [0, 1], and the length of its range."""
    span = float(x[-1] - x[0])
    return (x - x[0]) / span, span


def _count_connected(distances: Floats, max_distance: float, max_gap: float) -> int:
    """The increasing distances after the first, up to `max_distance` or the first wide gap."""
    is_cut = (distances[1:] > max_distance) | (distances[1:] - distances[:-1] > max_gap)
    return int(is_cut.argmax()) if is_cut.any() else len(is_cut)


def _estimate_noise_variance(y: Floats) -> float:
    order = min(2, len(y) - 1)
    differences = np.diff(y, order)
    return float(differences @ differences) / len(differences) / (6 if order == 2 else 2)


def _fit_spline(x: Floats, y: Floats, variance: float, span: float) -> Pilot:
    """Minimise RSS + PENALTY_PER_KNOT * variance * df, over a geometric sequence of df."""
    n = len(x)
    bins = Bins.from_sorted(x, int(50 + 2 * n**0.5) if n < 2500 else int(250 + n**0.5))
    means, distinct = bins.compute_means(y), np.unique(bins.x)
    ranks = np.arange(len(distinct)) / max(len(distinct) - 1, 1)
    best, min_risk, rejected_count, size = None, np.inf, 0, 2
    max_size = max(min(len(distinct), n // 3, 300), size)
    while rejected_count < MAX_REJECTED_SIZES and size <= max_size:
        degree, identity = min(size - 1, 4), np.eye(size)
        knots = np.interp(np.arange(-degree, size + 1) / (size - degree), ranks, distinct)
        knots[: degree + 1], knots[size:] = 0, 1
        basis = BSpline.construct_fast(knots, identity, degree)(bins.x)
        weighted = basis.T * bins.counts
        coef = dgesv(weighted @ basis + 1e-10 * identity, weighted @ means)[2]
        risk = float(bins.counts @ (means - basis @ coef) ** 2) + PENALTY_PER_KNOT * variance * size
        rejected_count += 1
        if best is None or risk < min_risk:
            best, min_risk, rejected_count = (knots, coef, degree), risk, 0
        size = max(size + 1, int(1.35 * size))
    assert best is not None
    return Pilot(bins, BSpline.construct_fast(*best), variance, span)


def fit_least_squares_pilot(x: Floats, y: Floats) -> Pilot:
    x, y = select_core(x, y)
    x, span = map_to_unit_interval(x)
    pilot = _fit_spline(x, y, _estimate_noise_variance(y), span)
    sample = slice(None, None, 1 + len(x) // 20_000)
    mean_square = float(np.mean((y[sample] - pilot.curve(x[sample])) ** 2))
    variance = mean_square * len(x) / max(len(x) - pilot.df, 1)
    return pilot._replace(variance=min(variance, 1.5 * pilot.variance))


def _compute_running_median(x: Floats, y: Floats) -> Floats:
    size = min(max(int(len(x) ** 0.5 / 2), 5), len(x)) | 1
    size -= 2 * (size > len(x))
    xs, ys = (sliding_window_view(values, size)[:: max(size // 2, 1)] for values in (x, y))
    return np.interp(x, xs[:, size // 2], np.median(ys, axis=1))


def _estimate_scale_profile(x: Floats, magnitudes: Floats) -> tuple[ScaleProfile, float]:
    """The errors' scale, and factors that differ from 1 only where it clearly differs."""
    scale = 1.483 * compute_quantile(magnitudes, 0.5)
    count = max(min(len(x) // MIN_PROFILE_BIN_SIZE, int(len(x) ** (1 / 3))), 1)
    size = min(len(x) // count, 1001)
    rows = np.linspace(0, len(x) - 1, count * size).astype(int).reshape(count, size)
    middle = size // 2
    local_scales = 1.483 * np.partition(magnitudes[rows], middle)[:, middle]
    ratios = np.clip(local_scales / scale, 0.05, 1e6) if scale else np.ones(count)
    noise = np.exp(PROFILE_THRESHOLD / size**0.5)
    factors = ratios / np.clip(ratios, 1 / noise, noise)
    return ScaleProfile(x[rows[:, middle]], factors), scale


def fit_robust_pilot(x: Floats, y: Floats, error_bandwidth: float | None = None) -> RobustPilot:
    """The pilot of a modal fit. The error bandwidth is selected if it is None.

    A robust fit behaves like least squares on its pseudo-observations, fitted + ψ(r) / mean ψ'.
    """
    x, y = select_core(x, y)
    positions, span = map_to_unit_interval(x)
    fitted = _compute_running_median(positions, y)
    for _ in range(3):
        r = y - fitted
        magnitudes = np.abs(r)
        profile, scale = _estimate_scale_profile(x, magnitudes)
        scale = scale or float(np.sqrt(np.mean(np.minimum(magnitudes, 1) ** 2))) or 1e-12
        bounds = 1.5 * scale * profile.compute_factors(x)
        terms = np.clip(r, -bounds, bounds) / max(float(np.mean(magnitudes <= bounds)), 0.5)
        variance = min(_estimate_noise_variance(fitted + terms), float(np.var(terms)))
        pilot = _fit_spline(positions, fitted + terms, variance, span)
        fitted = pilot.curve(positions)
    r = y - fitted
    profile, scale = _estimate_scale_profile(x, np.abs(r))
    is_varying = error_bandwidth is None and (profile.factors != 1).any()
    factors = profile.compute_factors(x) if is_varying else 1.0
    r /= factors
    error_bandwidth = error_bandwidth or select_error_bandwidth(r, max(scale, 1e-12), 2 * pilot.df)
    loss = Welsch(min(error_bandwidth, 1e90))
    terms = factors * loss.psi(r) / max(float(loss.dpsi(r).mean()), 0.05)
    variance = float(terms @ terms) / max(len(x) - pilot.df, 1)
    pilot = _fit_spline(positions, fitted + terms, variance, span)
    return RobustPilot(pilot, error_bandwidth, profile if is_varying else None)
