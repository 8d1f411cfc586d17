"""Bandwidths for local regression, selected from the data in linear time."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastrobust._kernels.smoothing.local import Detail, Kernel
from fastrobust._utils.types import Floats
from fastrobust.smooth.local_model import LocalModel, Settings
from fastrobust.smooth.pilot import Bins, Pilot, map_to_unit_interval, select_core

# Candidates form a geometric sequence, in units of the range of x.
MAX_CANDIDATE = 2.0
CANDIDATE_RATIO = 1.6
# With this mass, a window widens only as far as it must to determine its polynomial.
NEGLIGIBLE_MASS = 0.25


class Risk(NamedTuple):
    """A candidate's risk, with lower bounds on that of all narrower and all wider ones."""

    value: float
    bound_if_narrower: float = 0
    bound_if_wider: float = 0


def _minimise_risk(compute_risk: Callable[[float], Risk], min_candidate: float) -> float:
    """Scan the candidates in both directions, and then fit a parabola at the best."""
    count = math.ceil(math.log(MAX_CANDIDATE / min_candidate, CANDIDATE_RATIO))
    risks, middle = [math.inf] * count, min(5, count - 1)
    for indices in range(middle, count), range(middle - 1, -1, -1):
        for k in indices:
            risk = compute_risk(MAX_CANDIDATE / CANDIDATE_RATIO**k)
            risks[k] = risk.value if math.isfinite(risk.value) else math.inf
            if (risk.bound_if_narrower if indices.step > 0 else risk.bound_if_wider) > min(risks):
                break
    k, shift = risks.index(min(risks)), 0.0
    if 0 < k < count - 1 and math.isfinite(risks[k - 1] + risks[k + 1]):
        before, best, after = risks[k - 1 : k + 2]
        shift = (before - after) / (2 * (before - 2 * best + after))
    return MAX_CANDIDATE / CANDIDATE_RATIO ** (k + shift)


def _minimise_pilot_risk(
    pilot: Pilot, configure: Callable[[float], Settings], min_candidate: float
) -> float:
    """Minimise the mean squared error at 40 quantiles of x, if the pilot were the true curve."""
    bins = pilot.bins
    at = bins.x[np.rint(np.arange(1, 41) * (len(bins.x) - 1) / 41).astype(int)]
    y, expected = pilot.curve(bins.x), pilot.curve(at, nu=configure(1).derivative)

    def compute_risk(candidate: float) -> Risk:
        fits = LocalModel(bins.x, y, configure(candidate), bins.counts).fit_exactly(at, Detail.GAIN)
        errors = fits.value - expected
        squared_bias, variance = float(errors @ errors), pilot.variance * float(fits.gain.sum())
        return Risk(squared_bias + variance, variance, squared_bias)

    return _minimise_risk(compute_risk, min_candidate)


def select_bandwidth(pilot: Pilot, settings: Settings) -> float:
    """The plug-in bandwidth for the kernel, degree and derivative of `settings`."""
    kernel, degree, derivative = settings.kernel, settings.degree, settings.derivative
    return pilot.span * _minimise_pilot_risk(
        pilot,
        lambda h: Settings(kernel, degree, derivative, 1, h, min_mass=NEGLIGIBLE_MASS),
        0.02 / len(pilot.bins.x),
    )


def select_span(pilot: Pilot) -> float:
    """The plug-in span for lowess of degree 1."""
    bin_count = len(pilot.bins.x)

    def configure(candidate: float) -> Settings:
        count = max(round(bin_count * candidate / MAX_CANDIDATE), 2)
        return Settings(Kernel.TRICUBE, 1, 0, 1, neighbour_count=count)

    return _minimise_pilot_risk(pilot, configure, MAX_CANDIDATE / bin_count) / MAX_CANDIDATE


def cross_validate_bandwidth(x: Floats, y: Floats, settings: Settings) -> float:
    """Minimise the leave-one-out error. Beyond 1,000 rows, it is computed on that many bins."""
    x, y = select_core(x, y)
    x, span = map_to_unit_interval(x)
    bins = Bins.from_sorted(x, 1000)
    means = bins.compute_means(y)
    within = np.add.reduceat((y - means.repeat(bins.counts.astype(int))) ** 2, bins.firsts)
    settings = settings._replace(derivative=0, min_mass=NEGLIGIBLE_MASS)

    def compute_risk(bandwidth: float) -> Risk:
        model = LocalModel(bins.x, means, settings._replace(bandwidth=bandwidth), bins.counts)
        fits = model.fit_exactly(bins.x, Detail.GAIN)
        squares = within + bins.counts * (means - fits.value) ** 2
        return Risk(float(np.sum(squares / np.maximum(1 - fits.leverage, 1e-30) ** 2)))

    return span * _minimise_risk(compute_risk, 0.3 / len(bins.x))


def select_min_mass(x: Floats, settings: Settings) -> float:
    """The kernel mass that a window is widened to: degree + 2, or half that of a typical window.

    The second limit leaves a window alone where x is as dense as usual, also at the ends of x.
    """
    deciles, h = x[np.arange(1, 10) * len(x) // 10], settings.bandwidth
    row_counts = np.searchsorted(x, deciles + h, "right") - np.searchsorted(x, deciles - h)
    return max(min(settings.degree + 2, 0.25 * float(np.sort(row_counts)[4])), NEGLIGIBLE_MASS)
