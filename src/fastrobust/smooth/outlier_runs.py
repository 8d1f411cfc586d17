"""Runs of adjacent outliers, which a local fit alone cannot distinguish from the curve."""

import numpy as np

from fastrobust._kernels.bindings.smoothing import compute_quantile
from fastrobust._utils.types import Floats, Mask

# In robust standard deviations of the jump statistic.
MIN_JUMP = 4
# A jump is this many times the change just outside the run. A smooth peak has no such jump.
MIN_ABRUPTNESS = 3
# Between a run's two jumps. If they differ more, the curve has not returned to its level.
MAX_JUMP_RATIO = 5
# Of a run's rows, that lie off the line between the levels before and after it.
MIN_OUTLIER_FRACTION = 0.7
MAX_EXIT_CANDIDATES = 12
NOISE_ROW_COUNT = 16  # on each side of a run


def _estimate_noise_around(y: Floats, rows: slice) -> float:
    """The errors' deviation next to those rows, which can far exceed the typical one."""
    sides = y[max(rows.start - NOISE_ROW_COUNT, 0) : rows.start], y[rows.stop :][:NOISE_ROW_COUNT]
    return compute_quantile(np.abs(np.concatenate([np.diff(side) for side in sides])), 0.5)


def find_outlier_runs(y: Floats) -> Mask:
    """Mark the short stretches where y, sorted by x, jumps off its curve and later jumps back.

    The jump after row i is the median of the next three rows minus that of the last three. A run
    has at most max(2√n, 0.15 n) rows. If the runs exceed a third of the rows, they are the signal.
    """
    n = len(y)
    mask = np.zeros(n, bool)
    if n < 12:
        return mask
    padded = np.pad(y, 5, "reflect")
    first, second, third = padded[:-2], padded[1:-1], padded[2:]
    medians = np.clip(third, np.minimum(first, second), np.maximum(first, second))
    padded_jumps = medians[3:] - medians[:-3]
    before, jumps, after = padded_jumps[:-6], padded_jumps[3:-3], padded_jumps[6:]
    sizes = np.abs(jumps)
    # Differencing removes the curve's slope from the noise estimate, and triples its variance.
    noise = 1.483 * compute_quantile(np.abs(jumps - before), 0.5) / 3**0.5
    edges = np.flatnonzero(sizes > MIN_JUMP * noise)
    # The statistic is large at three adjacent rows. The edge is where y itself changes.
    edges = edges[(y[edges + 1] - y[edges]) / jumps[edges] > 0.5]
    is_entry, is_exit = (
        sizes[edges] > MIN_ABRUPTNESS * np.abs(outside[edges]) for outside in (before, after)
    )
    max_length, probes = max(2 * n**0.5, 0.15 * n), np.arange(np.clip(int(n**0.5 / 4), 3, 15))
    for sign in -1, 1:
        is_outward = sign * jumps[edges] > 0
        entries, exits = edges[is_entry & is_outward], edges[is_exit & ~is_outward]
        # The pilot's running median removes shorter runs, which can be too many to loop over.
        offsets = y.take(entries[:, None] + 1 + probes, mode="clip") - medians[entries + 3, None]
        is_long = np.mean(sign * offsets > noise, axis=1) >= MIN_OUTLIER_FRACTION
        for entry in entries[is_long]:
            following = exits[np.searchsorted(exits, entry) :][:MAX_EXIT_CANDIDATES]
            for last in following[following - entry <= max_length][::-1]:
                rows, (low, high) = slice(entry + 1, last + 1), np.sort(sizes[[entry, last]])
                min_jump = MIN_JUMP * max(_estimate_noise_around(y, rows), noise)
                if low <= min_jump or high >= MAX_JUMP_RATIO * low:
                    continue
                baseline = np.linspace(medians[entry + 3], medians[last + 6], last - entry)
                is_outlier = sign * (y[rows] - baseline) > min(low / 2, min_jump or low)
                if is_outlier.mean() >= MIN_OUTLIER_FRACTION:
                    mask[rows] |= is_outlier
                    break
    return mask if 3 * np.count_nonzero(mask) <= n else np.zeros(n, bool)
