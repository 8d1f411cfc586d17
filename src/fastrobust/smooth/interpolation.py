"""Interpolation of a curve that is expensive to evaluate."""

from collections.abc import Callable

import numpy as np
lazy from numpy.polynomial import chebyshev

from fastrobust._utils.types import Floats, Indices

type Curve = Callable[[Floats], Floats]

# The largest estimated error, as a fraction of the curve's range.
TOLERANCE = 1e-4
PANEL_NODE_COUNT = 16
PANEL_TOLERANCE = 1e-10  # of the least magnitude in the panel


def _evaluate_lagrange(offsets: range, t: Floats, values: Floats, first: Indices) -> Floats:
    """The polynomial through values[first + k] at t = k, for k in `offsets`."""
    total = np.zeros(len(t))
    for k in offsets:
        term = values[first + k]
        for other in offsets:
            if other != k:
                term = term * ((t - other) / (k - other))
        total += term
    return total


def interpolate_curve(function: Curve, points: Floats, spacing: float) -> Floats:
    """Refine a lattice until cubic and quintic interpolation agree, and match 32 exact values."""
    origin, evaluation_count = points[0], 0
    spacing = min(spacing, (points[-1] - origin) / 16)
    probes = np.linspace(0, len(points) - 1, 34)[1:-1].astype(int)
    exact = function(points[probes])
    while spacing > 0:
        cells, t = np.divmod((points - origin) / spacing, 1)
        nodes = np.unique(np.unique(cells)[:, None] + np.arange(-2, 4))
        evaluation_count += len(nodes)
        if evaluation_count > 0.7 * len(points):
            break
        values, first = (
            function(origin + spacing * nodes),
            np.asarray(np.searchsorted(nodes, cells)),
        )
        fine, coarse = (
            _evaluate_lagrange(k, t, values, first) for k in (range(-2, 4), range(-1, 3))
        )
        max_error = TOLERANCE * (np.ptp(fine[~np.isnan(fine)]) if not np.isnan(fine).all() else 0)
        is_inexact = ~(np.abs(fine - coarse) <= max_error + 1e-13 * np.abs(fine))
        # Both would miss the roughness that a compact kernel leaves between the nodes.
        is_inexact[probes] |= np.abs(fine[probes] - exact) > max_error
        if (
            is_inexact.sum() <= min(len(nodes), 0.05 * len(points))
            and is_inexact[probes].mean() < 0.06
        ):
            fine[is_inexact] = function(points[is_inexact])
            return fine
        spacing /= 3
    return function(points)


def interpolate_panels(function: Curve, points: Floats, width: float) -> Floats:
    """An analytic function, by a Chebyshev series on each interval of `width` with many points.

    A series is accepted if its last two terms are negligible beside each of the panel's values.
    """
    order = np.argsort(points)
    points, values = points[order], np.full(len(points), np.nan)
    with np.errstate(over="ignore"):
        panels = np.floor(points / width)
    bounds = np.r_[0, np.flatnonzero(panels[1:] != panels[:-1]) + 1, len(points)]
    is_dense = (np.diff(bounds) > 4 * PANEL_NODE_COUNT) & (np.abs(panels[bounds[:-1]]) < 1e12)
    starts, stops = bounds[:-1][is_dense], bounds[1:][is_dense]
    nodes = chebyshev.chebpts1(PANEL_NODE_COUNT)
    positions = points[starts, None] + (nodes + 1) * (width / 2)
    samples = function(positions.ravel()).reshape(positions.shape)
    # Far from zero the positions are rounded, so each panel has its own nodes.
    nodes = (positions - points[starts, None]) * (2 / width) - 1
    bases = chebyshev.chebvander(nodes, PANEL_NODE_COUNT - 1)
    series = np.linalg.solve(bases, samples[..., None])[..., 0]
    is_accurate = np.abs(series[:, -2:]).sum(axis=1) < PANEL_TOLERANCE * np.abs(samples).min(axis=1)
    for start, stop, coef in zip(
        starts[is_accurate], stops[is_accurate], series[is_accurate], strict=True
    ):
        offsets = points[start:stop] - points[start]
        values[order[start:stop]] = chebyshev.chebval(offsets * (2 / width) - 1, coef)
    is_pending = np.isnan(values[order])
    values[order[is_pending]] = function(points[is_pending])
    return values
