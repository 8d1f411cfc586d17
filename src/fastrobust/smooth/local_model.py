"""Local fits at many points, in time that grows only linearly with the data."""

from typing import NamedTuple

import numpy as np

from fastrobust._kernels.bindings.smoothing import (
    find_neighbour_distances,
    fit_points,
    widen_bandwidths,
)
from fastrobust._kernels.smoothing.local import Detail, Kernel
from fastrobust._utils.parallel import count_workers
from fastrobust._utils.types import Floats
from fastrobust.smooth.interpolation import interpolate_curve

SECONDS_PER_KERNEL_VALUE = 1e-8  # for scheduling
# Evaluation is exact until the windows together hold this many rows.
MAX_EXACT_ROWS = 4_000_000
CELLS_PER_BANDWIDTH = 128
NODES_PER_BANDWIDTH = 6


class ScaleProfile(NamedTuple):
    """A piecewise linear factor for the scale of the errors along x."""

    x: Floats
    factors: Floats

    def compute_factors(self, at: Floats) -> Floats:
        return np.interp(at, self.x, self.factors)


class Settings(NamedTuple):
    """A window has a fixed width, unless `min_mass` or `neighbour_count` is set."""

    kernel: Kernel
    degree: int
    derivative: int
    workers: int | None
    bandwidth: float = 0
    error_bandwidth: float = np.inf  # in the scale that y is standardised by
    scale_profile: ScaleProfile | None = None  # multiplies error_bandwidth
    min_mass: float = 0
    neighbour_count: int = 0

    @property
    def is_modal(self) -> bool:
        return self.error_bandwidth < np.inf

    @property
    def is_adaptive(self) -> bool:
        return bool(self.min_mass or self.neighbour_count)


class LocalFits(NamedTuple):
    """The fields of the kernels' `LocalFit`."""

    value: Floats
    gain: Floats
    leverage: Floats
    error_variance: Floats
    df: Floats


class LocalModel(NamedTuple):
    """Rows sorted by x, with standardised y."""

    x: Floats
    y: Floats
    settings: Settings
    counts: Floats | None = None

    def compute_bandwidths(self, at: Floats) -> Floats:
        settings = self.settings
        if settings.neighbour_count:  # ties can make the distance zero
            distances = find_neighbour_distances(self.x, at, settings.neighbour_count)
            return np.maximum(distances, 1e-300)
        if settings.min_mass:
            return widen_bandwidths(
                self.x, at, settings.bandwidth, settings.min_mass, settings.degree + 1,
                settings.kernel,
            )  # fmt: skip
        return np.full(len(at), settings.bandwidth)

    def fit_exactly(
        self, at: Floats, detail: Detail, bandwidths: Floats | None = None
    ) -> LocalFits:
        settings = self.settings
        if bandwidths is None:
            bandwidths = self.compute_bandwidths(at)
        error_bandwidths = None
        if settings.is_modal:
            error_bandwidths = np.full(len(at), settings.error_bandwidth)
            if settings.scale_profile is not None:
                error_bandwidths *= settings.scale_profile.compute_factors(at)
        workers = count_workers(settings.workers, SECONDS_PER_KERNEL_VALUE * len(self.x) * len(at))
        return LocalFits(
            *fit_points(
                self.x, self.y, self.counts, at, bandwidths, settings.kernel, workers,
                error_bandwidths, settings.degree, settings.derivative, settings.is_adaptive,
                detail,
            )
        )  # fmt: skip

    def compute_values(self, at: Floats) -> Floats:
        if len(at) * len(self.x) <= MAX_EXACT_ROWS:
            return self.fit_exactly(at, Detail.VALUE).value
        merged, bandwidth = self._merge_close_rows(), self.settings.bandwidth

        def evaluate(points: Floats) -> Floats:
            return merged.fit_exactly(points, Detail.VALUE, self.compute_bandwidths(points)).value

        points, indices = np.unique(at, return_inverse=True)
        row_counts = self._count_rows_within(points, bandwidth)
        values, is_dense = np.empty(len(points)), row_counts >= 100
        if self._is_cheap(row_counts[is_dense]):
            return evaluate(points)[indices]
        values[~is_dense] = evaluate(points[~is_dense])
        values[is_dense] = interpolate_curve(evaluate, points[is_dense], bandwidth / 3)
        return values[indices]

    def compute_errors(self, at: Floats) -> Floats:
        """Two rows: the standard errors, and their degrees of freedom."""
        nodes = self._select_nodes(at)
        fits = self.fit_exactly(nodes, Detail.ERROR_VARIANCE)
        stderr = np.sqrt(fits.gain * fits.error_variance)
        return np.array([np.interp(at, nodes, values) for values in (stderr, fits.df)])

    def compute_coarse_values(self, at: Floats) -> Floats:
        """The values, to the precision that a standard error needs."""
        nodes = self._select_nodes(at)
        return np.interp(at, nodes, self.fit_exactly(nodes, Detail.VALUE).value)

    def _select_nodes(self, at: Floats) -> Floats:
        """The distinct points or, if they are too many, a few for each bandwidth."""
        nodes = np.unique(at)
        bandwidths = self.compute_bandwidths(nodes)
        if self._is_cheap(self._count_rows_within(nodes, bandwidths)):
            return nodes
        max_steps = bandwidths[1:] / NODES_PER_BANDWIDTH
        steps = np.minimum(np.diff(nodes), max_steps) / max_steps
        starts_cell = np.diff(np.floor(np.cumsum(steps)), prepend=0) > 0
        return nodes[np.append(True, starts_cell) | np.append(steps == 1, True)]

    def _count_rows_within(self, points: Floats, radius: Floats | float) -> Floats:
        first, end = np.searchsorted(self.x, [points - radius, points + radius])
        return end - first

    def _is_cheap(self, row_counts: Floats) -> bool:
        radius = 7 if self.settings.kernel == Kernel.GAUSSIAN else 1
        return bool(row_counts.sum() * radius <= MAX_EXACT_ROWS)

    def _merge_close_rows(self) -> LocalModel:
        """Replace rows that a Gaussian kernel cannot distinguish by their mean."""
        if self.settings.kernel != Kernel.GAUSSIAN or self.settings.is_modal:
            return self
        # A cell is also narrow beside the bulk of x, whose detail the polynomial needs.
        n, offsets = len(self.x), self.x - self.x[len(self.x) // 2]
        bulk = offsets[-1 - n // 10] - offsets[n // 10]
        cell = min(self.settings.bandwidth / CELLS_PER_BANDWIDTH, bulk / 1000)
        if not cell > 0:
            return self
        cells = np.floor(offsets / cell)
        firsts = np.flatnonzero(np.append(True, cells[1:] != cells[:-1]))
        counts = np.diff(firsts, append=n).astype(float)
        x, y = (np.add.reduceat(values, firsts) / counts for values in (offsets, self.y))
        return LocalModel(np.maximum.accumulate(x + self.x[n // 2]), y, self.settings, counts)
