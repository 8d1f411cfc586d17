"""Sheather and Jones's solve-the-equation bandwidth, from the spectrum of the binned data."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import brentq

from fastrobust._kernels.bindings.smoothing import bin_values
from fastrobust._utils.types import Floats

# Lengths are in units of the robust scale. Values beyond this distance are left out.
MAX_DISTANCE = 32
MIN_BINS_PER_PILOT_BANDWIDTH = 10
MAX_BINS = 2**21


class Spectrum(NamedTuple):
    """The power spectrum of the second derivative of the empirical density."""

    squared_frequencies: Floats
    power: Floats
    spacing: float
    step: float

    @classmethod
    def from_bins(cls, masses: Floats, spacing: float, max_bandwidth: float) -> Spectrum:
        # The zero padding keeps the transform from wrapping around.
        length = 1 << int(len(masses) + 7 * max_bandwidth / spacing).bit_length()
        step = 2 * math.pi / (length * spacing)
        squares = (np.arange(length // 2 + 1) * step) ** 2
        return cls(squares, (np.abs(np.fft.rfft(masses, length)) * squares) ** 2, spacing, step)

    def compute_roughness(self, order: int, g: float) -> float:
        """The integral of the squared derivative of order 2 or 3, at pilot bandwidth g."""
        squares = self.squared_frequencies[: int(9 / (g * self.step)) + 1]
        terms = np.exp(squares * (-g * g / 2))
        total = self.power[: len(terms)].dot(terms if order == 2 else terms * squares)
        return float(total) * self.step / math.pi


def _compute_fine_spectrum(
    values: Floats, masses: Floats, spacing: float, max_bandwidth: float
) -> Spectrum | None:
    """Of sorted values, with each gap shortened to where the kernel is zero. None if too large."""
    positions = np.append(0, np.cumsum(np.minimum(np.diff(values), 7 * max_bandwidth)))
    if positions[-1] / spacing > MAX_BINS:
        return None
    bins = bin_values(positions, masses, -spacing, spacing, int(positions[-1] / spacing) + 4)
    return Spectrum.from_bins(bins, spacing, max_bandwidth)


def solve_sheather_jones(
    x: Floats, weights: Floats | None, n: float, centre: float, scale: float
) -> float:
    """The root of h = (2√π n R(g(h)))^(−1/5) that is nearest the normal reference, to 1e-6.

    R(g) is the roughness at pilot bandwidth g, and n the effective sample size.
    """
    spacing = min(0.004 * max(1000 / n, 1), 0.01)
    total = len(x) if weights is None else float(weights.sum())
    start, end = (
        min(max((float(value) - centre) / scale, -MAX_DISTANCE), MAX_DISTANCE)
        for value in (x.min(), x.max())
    )

    def compute_spectrum(step: float, max_bandwidth: float) -> Spectrum:
        count = int((end - start) / step) + 4
        bins = bin_values(x, weights, centre + scale * (start - step), scale * step, count)
        return Spectrum.from_bins(bins / total, step, max_bandwidth)

    spectrum = compute_spectrum(spacing, 1.24 * n ** (-1 / 9))
    ratio = spectrum.compute_roughness(2, 1.24 * n ** (-1 / 7))
    ratio /= spectrum.compute_roughness(3, 1.23 * n ** (-1 / 9))

    def get_pilot_bandwidth(h: float) -> float:
        return float(1.357 * ratio ** (1 / 7) * h ** (5 / 7))

    @cache
    def compute_excess(h: float) -> float:
        roughness = spectrum.compute_roughness(2, get_pilot_bandwidth(h)) * n / (n - 1)
        return float((2 * math.sqrt(math.pi) * n * roughness) ** -0.2 - h)

    @cache
    def compute_point_masses() -> tuple[Floats, Floats]:
        values, groups = np.unique(x, return_inverse=True)
        return (values - centre) / scale, np.bincount(groups, weights) / total

    high = 1.144 * n**-0.2
    while True:
        while compute_excess(high) > 0:
            high *= 1.5
        g = get_pilot_bandwidth(high / 2)
        if g < MIN_BINS_PER_PILOT_BANDWIDTH * spectrum.spacing:
            step = spectrum.spacing / 4
            if (end - start) / step < len(x):  # then sorting would cost more than the transform
                spectrum = compute_spectrum(step, 4 * g)
            elif fine := _compute_fine_spectrum(*compute_point_masses(), step, 4 * g):
                spectrum = fine
            else:
                break
            compute_excess.cache_clear()
        elif compute_excess(high / 2) >= 0:
            return scale * float(brentq(compute_excess, high / 2, high, rtol=1e-6))
        else:
            high /= 2
            if high < spacing:  # stop if the kernel resolves nothing but ties
                tie_roughness = 3 * np.sum(compute_point_masses()[1] ** 2) / math.sqrt(2 * math.pi)
                if tie_roughness > 0.9 * g**5 * spectrum.compute_roughness(2, g):
                    break
    raise ValueError(
        f"x is too discrete for the Sheather-Jones rule: it has {len(compute_point_masses()[0])} "
        f'distinct values in {len(x)}. Use bandwidth="nrd0".'
    )
