"""The minimum covariance determinant (MCD) and the minimum volume ellipsoid (MVE)."""

from functools import partial
from itertools import chain
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fastrobust._kernels.bindings.covariance import find_ellipsoids
from fastrobust._utils.arrays import DROP_HINT, as_floats, check_finite
from fastrobust._utils.options import check_choice, check_count, check_workers, draw_seed
from fastrobust._utils.parallel import Schedule, count_workers
from fastrobust._utils.types import Floats, Seed
from fastrobust.covariance.exact_fit import find_subspace, fit_in_subspace
from fastrobust.covariance.inputs import check_shape, read_rows
from fastrobust.covariance.moments import (
    CUTOFF_PROBABILITY,
    Moments,
    chi_square_quantile,
    compute_consistency_factor,
    get_cutoff,
)
from fastrobust.covariance.scatter import Scatter, ScatterBatch
from fastrobust.covariance.small_sample import EllipsoidKind, get_small_sample_factors

MAX_COLUMNS = 500
_METHOD_NAMES = {"mcd": "Minimum covariance determinant", "mve": "Minimum volume ellipsoid"}


def fit_raw(samples: Floats, kind: EllipsoidKind, h: int, seed: int, workers: int) -> Moments:
    """The raw estimates, consistent at the normal, with no small-sample factor."""
    _, n, k = samples.shape
    if kind == "mcd" and h == n:
        support = weights = np.ones(samples.shape[:2])
    else:
        support, weights = find_ellipsoids(samples, kind == "mve", h, seed, workers)
    raw = Moments.compute(samples, support > 0, weights)
    if kind == "mcd":
        return raw.rescale(compute_consistency_factor(k, h / n) * h / (h - 1))
    radii = np.where(raw.support, raw.distances, 0).max(axis=1)
    return raw.rescale(
        np.clip(radii, 0.1, 1e100) ** 2 / chi_square_quantile(k, min(h, n - 0.5) / n)
    )


def reweight(samples: Floats, raw: Moments, cutoff: float) -> Moments:
    """The moments of the rows within `cutoff`, or of the raw support if those are singular."""
    support = raw.distances <= cutoff
    is_singular = np.count_nonzero(support, axis=1) <= samples.shape[2]
    support[is_singular] = raw.support[is_singular]
    final = Moments.compute_consistent(samples, support, CUTOFF_PROBABILITY)
    doubtful = np.flatnonzero(~final.is_well_conditioned & ~is_singular)
    if singular := [b for b in doubtful if find_subspace(samples[b], support[b])]:
        support[singular] = raw.support[singular]
        return Moments.compute_consistent(samples, support, CUTOFF_PROBABILITY)
    return final


def fit_samples(
    samples: Floats, kind: EllipsoidKind, h: int, seed: int, workers: int
) -> list[Scatter]:
    """The reweighted estimate of each finite sample in an array of shape (B, n, k)."""
    _, n, k = samples.shape
    factors = get_small_sample_factors(kind, n, k, h)
    raw = fit_raw(samples, kind, h, seed, workers).rescale(factors.covariance)
    final = reweight(samples, raw, get_cutoff(k) * factors.cutoff)
    method = f"{_METHOD_NAMES[kind]} (h = {h})"

    def fit_projection(rows: Floats) -> Scatter:
        return fit_samples(rows[None], kind, min(h, len(rows)), seed, workers)[0]

    def create_result(b: int) -> Scatter:
        is_unsearched = h < n and raw.support[b].all()
        if is_unsearched or not raw.is_well_conditioned[b]:
            if subspace := find_subspace(samples[b], raw.support[b]):
                return fit_in_subspace(samples[b], subspace, fit_projection, method)
            if is_unsearched:
                raise ValueError(
                    "The columns of X are nearly, but not exactly, collinear, so the covariance "
                    "cannot be inverted in float64. Remove a redundant column."
                )
        initial = raw.create_scatter(b, method=method)
        return final.create_scatter(b, initial=initial, method=f"{method}, reweighted")

    return [create_result(b) for b in range(len(samples))]


def _choose_subset_size(shape: tuple[int, ...], h: int | None) -> int:
    n, k = shape
    check_shape(shape, k + 2, MAX_COLUMNS)
    if h is None:
        return (n + k + 1) // 2
    check_count("h", h, max((n + 1) // 2, k + 1), n)
    return int(h)


def _get_seed(rng: Seed) -> int:
    return 0 if rng is None else draw_seed(rng)


def _fit_one(
    X: ArrayLike, kind: EllipsoidKind, h: int | None, missing: str, seed: int, workers: int | None
) -> Scatter:
    check_workers(workers)
    rows = read_rows(X, missing)
    h = _choose_subset_size(rows.x.shape, h)
    workers = count_workers(workers, estimate_mcd_seconds(*rows.x.shape))
    return rows.align(fit_samples(rows.x[None], kind, h, seed, workers)[0])


def mcd(
    X: ArrayLike,
    *,
    h: int | None = None,
    missing: Literal["raise", "drop"] = "raise",
    rng: Seed = None,
    workers: int | None = None,
) -> Scatter:
    """The minimum covariance determinant estimate, reweighted.

    The raw estimate is the mean and covariance of the `h` rows whose covariance has the smallest
    determinant. The final estimate uses all the rows that are not outliers under it. Both are
    affine equivariant, and consistent at the normal.

    Parameters
    ----------
    X : array_like of shape (n, k)
        With n ≥ k + 2 and k ≤ 500.
    h : int, optional
        The size of the subset. The default, (n + k + 1) // 2, has the highest breakdown point.
    missing : {"raise", "drop"}
        Whether a row with NaN is an error or is left out.
    rng : seed or Generator, optional
        For the random starts. None uses a fixed seed.
    workers : int, optional
        The number of threads. The default is all cores.

    Returns
    -------
    Scatter
        With the raw estimate as `initial`.

    References
    ----------
    Rousseeuw, P. J. and Van Driessen, K. (1999). A fast algorithm for the minimum covariance
    determinant estimator. Technometrics, 41, 212–223.

    Examples
    --------
    >>> hbk = fr.datasets.load("hbk")
    >>> fr.covariance.mcd(np.column_stack([hbk["x1"], hbk["x2"], hbk["x3"]])).outliers
    array([ 0,  1,  2,  3,  4,  5,  6,  7,  8,  9, 10, 11, 12, 13])
    """
    return _fit_one(X, "mcd", h, missing, _get_seed(rng), workers)


def mve(
    X: ArrayLike,
    *,
    h: int | None = None,
    missing: Literal["raise", "drop"] = "raise",
    rng: Seed = None,
    workers: int | None = None,
) -> Scatter:
    """The minimum volume ellipsoid estimate, reweighted.

    The raw estimate is the centre and shape of the smallest ellipsoid that covers `h` rows. It is
    less efficient than the raw MCD. The final estimate uses all the rows that are not outliers.

    Parameters
    ----------
    X, h, missing, rng, workers
        As for `mcd`.

    Returns
    -------
    Scatter
        With the raw estimate as `initial`.

    References
    ----------
    Van Aelst, S. and Rousseeuw, P. J. (2009). Minimum volume ellipsoid. WIREs Computational
    Statistics 1, 71-82.

    Examples
    --------
    >>> hbk = fr.datasets.load("hbk")
    >>> len(fr.covariance.mve(np.column_stack([hbk["x1"], hbk["x2"], hbk["x3"]])).outliers)
    14
    """
    return _fit_one(X, "mve", h, missing, _get_seed(rng), workers)


def estimate_mcd_seconds(n: int, k: int) -> float:
    """The approximate time of one MCD, for scheduling."""
    return 3e-7 * (min(n, 500) + n / 10) * k * (3 + k / 5)


def mcd_batch(
    X: ArrayLike,
    *,
    h: int | None = None,
    missing: Literal["raise", "drop"] = "raise",
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> ScatterBatch:
    """The reweighted MCD of each of many samples, computed in parallel.

    Each result equals that of `mcd` on the same sample with the same seed.

    Parameters
    ----------
    X : array_like of shape (B, n, k)
        B samples.
    h, missing, rng, workers
        As for `mcd`. With missing="drop", each sample loses only its own incomplete rows.
    progress : bool, optional
        Whether to show a progress bar. By default a long run shows one in a terminal.

    Returns
    -------
    ScatterBatch

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(20, 50, 2))
    >>> X[:, 0] = 100
    >>> bool(fr.covariance.mcd_batch(X).is_outlier[:, 0].all())
    True
    """
    check_choice("missing", missing, ("raise", "drop"))
    schedule, seed = Schedule(workers, None, progress).checked(), _get_seed(rng)
    samples = as_floats(X, "X")
    if samples.ndim != 3 or len(samples) == 0:
        raise ValueError(f"X must have shape (B, n, k) with B >= 1; got {samples.shape}.")
    check_finite(samples, "X", allow_missing=missing == "drop", remedy=DROP_HINT)
    n_samples, n, k = samples.shape
    subset_size, seconds = _choose_subset_size((n, k), h), estimate_mcd_seconds(n, k)

    def fit_chunk(chunk: slice) -> list[Scatter]:
        if missing == "drop" and np.isnan(samples[chunk]).any():
            return [_fit_one(x, "mcd", h, missing, seed, 1) for x in samples[chunk]]
        return fit_samples(samples[chunk], "mcd", subset_size, seed, 1)

    chunks = schedule.chunks(n_samples, seconds)
    tasks = (partial(fit_chunk, chunk) for chunk in chunks)
    results = schedule.run(tasks, len(chunks), n_samples * seconds)
    return ScatterBatch(list(chain.from_iterable(results)))
