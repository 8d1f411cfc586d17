"""The modes of a mixture or a kernel density, by modal EM (Li, Ray and Lindsay, 2007)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse.csgraph import connected_components
lazy from scipy.spatial import KDTree
lazy from scipy.spatial.distance import cdist

from fastrobust._utils.arrays import as_floats
from fastrobust._utils.frozen import Frozen
from fastrobust._utils.options import check_flag
from fastrobust._utils.parallel import show_progress
from fastrobust._utils.types import Floats, Indices
from fastrobust._utils.warnings import ConvergenceWarning, warn
from fastrobust.mixture.draws import Draws
from fastrobust.mixture.problem import read_data

MAX_KERNELS = 20_000
MAX_ITER = 20_000


@dataclass(frozen=True, eq=False)
class Modes(Frozen):
    """The local maxima of a density, from `find_modes`.

    Attributes
    ----------
    modes
        Of shape (M, d), in order of the first coordinate.
    density
        The density at each mode.
    labels
        For each starting point, the index of the mode to which it converges.
    counts
        The number of starting points that converge to each mode.

    Examples
    --------
    >>> fr.mixture.find_modes([0, 1, 2, 10], bandwidth=1).labels
    array([0, 0, 0, 1])
    """

    modes: Floats
    density: Floats
    labels: Indices
    counts: Indices


class _MixtureDensity(NamedTuple):
    """A mixture, in units of its narrowest component. `precisions=None` is the identity."""

    log_peaks: Floats
    means: Floats
    precisions: Floats | None

    def compute_responsibilities(self, points: Floats) -> tuple[Floats, Floats]:
        """The responsibilities of the components at each point, and the log density."""
        if self.precisions is None:
            log_terms = cdist(points, self.means, "sqeuclidean")
        else:
            offsets = points[:, None] - self.means
            log_terms = np.einsum("nki,kij,nkj->nk", offsets, self.precisions, offsets)
        log_terms *= -0.5
        log_terms += self.log_peaks
        largest = log_terms.max(axis=1, keepdims=True)
        log_terms -= largest
        responsibilities = np.exp(np.maximum(log_terms, -100, out=log_terms), out=log_terms)
        totals = responsibilities.sum(axis=1, keepdims=True)
        return responsibilities / totals, (largest + np.log(totals))[:, 0]

    def _update_chunk(self, points: Floats) -> Floats:
        responsibilities = self.compute_responsibilities(points)[0]
        if self.precisions is None:
            return responsibilities @ self.means
        targets = responsibilities @ np.einsum("kij,kj->ki", self.precisions, self.means)
        return np.linalg.solve(
            np.tensordot(responsibilities, self.precisions, 1), targets[..., None]
        )[..., 0]

    def update_points(self, points: Floats, advance: Callable[[int], Any]) -> Floats:
        """One iteration of modal EM. `advance` receives the number of points in each chunk."""
        updated = []
        for chunk in np.array_split(points, 1 + len(points) * self.means.size // 2**17):
            updated.append(self._update_chunk(chunk))
            advance(len(chunk))
        return np.concatenate(updated)

    def find_ascent_direction(self, point: Floats) -> Floats | None:
        """At a stationary point, a direction of positive curvature, if any."""
        responsibilities, offsets = (
            self.compute_responsibilities(point[None])[0][0],
            self.means - point,
        )
        if self.precisions is None:
            gradients, precision = offsets, np.eye(len(point))
        else:
            gradients, precision = (
                np.einsum("kij,kj->ki", self.precisions, offsets),
                np.tensordot(responsibilities, self.precisions, 1),
            )
        values, vectors = np.linalg.eigh((gradients.T * responsibilities) @ gradients - precision)
        direction = vectors[:, -1]
        return (
            direction / np.sqrt(direction @ precision @ direction)
            if values[-1] > 1e-6 * (direction @ precision @ direction)
            else None
        )


def _merge_points(points: Floats, cell_width: float) -> tuple[Floats, Indices]:
    _, first_indices, labels = np.unique(
        np.round(points / cell_width), axis=0, return_index=True, return_inverse=True
    )
    return points[first_indices], labels.ravel()


def _run_modal_em(
    mixture: _MixtureDensity, points: Floats, advance: Callable[[int], Any]
) -> tuple[Floats, Indices]:
    """The distinct limits of modal EM, and the index of each point's limit.

    No iteration decreases the density. A point stops when it moves by under 1e-8 standard
    deviations, and points in the same grid cell are merged.
    """
    labels, cell_width = np.arange(len(points)), 1e-4 if len(points) <= 1000 else 1e-2
    moving = np.ones(len(points), bool)
    for iteration in range(MAX_ITER):
        if iteration % 8 == 0 or not moving.any():
            points, merged = _merge_points(points, cell_width)
            labels, moving = merged[labels], np.bincount(merged, moving) > 0
        if not moving.any():
            return points, labels
        moved = mixture.update_points(points[moving], advance)
        steps = np.abs(moved - points[moving]).max(axis=1)
        points[moving] = moved
        moving[moving] = steps > 1e-8 + 1e-14 * np.abs(moved).max(axis=1)
    warn(f"Modal EM did not converge in {MAX_ITER} iterations.", ConvergenceWarning)
    return points, labels


def _find_local_maxima(
    mixture: _MixtureDensity, points: Floats, advance: Callable[[int], Any]
) -> tuple[Floats, Indices]:
    """Run modal EM, and restart it beside each limit that is a saddle point."""
    labels = np.arange(len(points))
    for _ in range(1 + points.shape[1]):
        points, reached = _run_modal_em(mixture, points, advance)
        labels, directions = (
            reached[labels],
            [mixture.find_ascent_direction(point) for point in points],
        )
        if all(direction is None for direction in directions):
            break
        points = np.array(
            [
                p if direction is None else p + 0.05 * direction
                for p, direction in zip(points, directions, strict=True)
            ]
        )
    tree = KDTree(points)
    groups = connected_components(tree.sparse_distance_matrix(tree, 0.02))[1].astype(np.intp)
    return points[np.unique(groups, return_index=True)[1]], groups[labels]


def _read_density(source: Any, bandwidth: Any) -> tuple[Floats, Floats, Floats, Floats]:
    """Weights, means, covariances or else bandwidths, and the natural starting points."""
    is_mixture, is_density = hasattr(source, "covariances"), hasattr(source, "density")
    if (bandwidth is None) != (is_mixture or is_density):
        raise ValueError(
            f"bandwidth is required for data, but not for a mixture or a kde; got {bandwidth}."
        )
    if is_mixture:
        arrays = (
            np.asarray(getattr(source, name))[None] for name in ("weights", "means", "covariances")
        )
        draws = Draws.from_arrays(*arrays)
        if len(draws) > 1:
            raise TypeError(f"source must be one mixture; got {len(draws)} draws.")
        data = getattr(source, "data", None)
        return (
            draws.weights[0],
            draws.means[0],
            draws.covariances[0],
            draws.means[0] if data is None else data,
        )
    data = read_data(source._x if is_density else source)
    if len(data) > MAX_KERNELS:
        raise ValueError(
            f"source has {len(data)} rows; the maximum is {MAX_KERNELS}, as time grows with n²."
        )
    widths = np.broadcast_to(
        as_floats(source.bandwidth if is_density else bandwidth, "bandwidth"), data.shape[1]
    )
    if not ((widths > 0) & (widths < np.inf)).all():
        raise ValueError(f"bandwidth must be positive and finite; got {widths.tolist()}.")
    weights = source._weights if is_density and source._weights is not None else np.ones(len(data))
    return weights / weights.sum(), data, widths, data


def find_modes(
    source: Any, *, bandwidth: Any = None, starts: Any = None, progress: bool | None = None
) -> Modes:
    """Ascend from each point to a mode of the density, which also clusters the points.

    Modal EM replaces a point by the precision-weighted mean of the components, under their
    responsibilities at that point. For a kernel density this is the mean shift.

    Parameters
    ----------
    source
        A mixture (anything with `weights`, `means` and `covariances`); a result of `smooth.kde`;
        or data of any dimension.
    bandwidth
        For data, that of a Gaussian kernel: one number, or one for each column.
    starts
        By default the data, or for a mixture with none, its means.
    progress
        Whether to show a progress bar. By default, a long run shows one in a terminal.

    Returns
    -------
    Modes

    References
    ----------
    Li, J., Ray, S. and Lindsay, B. G. (2007). A nonparametric statistical approach to clustering
    via mode identification. Journal of Machine Learning Research 8, 1687-1723.

    Examples
    --------
    >>> found = fr.mixture.find_modes(fr.datasets.load("galaxy")["velocity"], bandwidth=1)
    >>> found.modes.ravel().round(1), found.counts
    (array([ 9.7, 20.1, 32.7]), array([ 7, 72,  3]))
    """
    if progress is not None:
        check_flag("progress", progress)
    weights, means, widths, points = _read_density(source, bandwidth)
    points, d = points if starts is None else read_data(starts), means.shape[1]
    if points.shape[1] != d:
        raise ValueError(f"starts must have {d} columns; got {points.shape[1]}.")
    origin, log_peaks = np.median(means, axis=0), np.log(np.maximum(weights, 1e-300))
    unit, precisions = widths, None
    if widths.ndim == 3:
        unit = np.sqrt(np.diagonal(widths, axis1=1, axis2=2).min(axis=0))
        precisions = np.linalg.inv(widths / np.outer(unit, unit))
        log_peaks = log_peaks + np.linalg.slogdet(precisions)[1] / 2
    if max(np.abs((values - origin) / unit).max() for values in (means, points)) > 1e12:
        raise ValueError("A point lies over 1e12 standard deviations from the rest. Drop it.")
    mixture = _MixtureDensity(log_peaks, (means - origin) / unit, precisions)
    # The number of iterations is not known in advance, so the bar counts updates of points.
    with show_progress(progress, None, "update", 1e-7 * len(points) * means.size) as advance:
        modes, labels = _find_local_maxima(mixture, (points - origin) / unit, advance)
    order = np.argsort(modes[:, 0], kind="stable")
    log_terms = np.concatenate(
        [mixture.compute_responsibilities(mode[None])[1] for mode in modes[order]]
    )
    labels = np.argsort(order)[labels]
    density = np.exp(log_terms - np.log(unit).sum() - d / 2 * np.log(2 * np.pi))
    return Modes(origin + unit * modes[order], density, labels, np.bincount(labels))
