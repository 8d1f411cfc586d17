"""The minimum regularized covariance determinant (MRCD), for data with many columns."""

import math
from collections.abc import Iterator
from functools import partial
from hashlib import blake2b
from itertools import chain
from operator import attrgetter
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.linalg import solve_triangular
lazy from scipy.special import ndtri
lazy from scipy.stats import rankdata

from fastrobust._kernels.bindings.covariance import compute_pairwise_matrix, estimate_tau_rows
from fastrobust._utils.options import check_count, check_number, check_workers
from fastrobust._utils.parallel import check_memory, count_workers
from fastrobust._utils.types import Floats, Indices
from fastrobust.covariance.inputs import check_shape, check_spread, read_rows, standardize
from fastrobust.covariance.moments import compute_consistency_factor, estimate_cutoff
from fastrobust.covariance.pairwise import estimate_pairwise_seconds
from fastrobust.covariance.scatter import Scatter
from fastrobust.stats.estimators import compute_medians, qn

MAX_COLUMNS = 20_000
MAX_PAIRWISE_COLUMNS = 500  # beyond this, the pairwise start would cost more than all the rest
MAX_STEPS = 200
MAX_EXCHANGES = 30
EXCHANGE_CANDIDATES = 50  # on each side of the boundary
MAX_CONDITION_NUMBER = 50
MIN_REGULARIZATION, MAX_REGULARIZATION = 1e-6, 1 - 1e-9


class SubsetFit(NamedTuple):
    log_determinant: float
    subset: Indices
    squared_distances: Floats
    whitened: Floats  # a column for each row


def _compute_principal_axes(rows: Floats) -> Floats:
    """The eigenvectors of rows.T @ rows whose eigenvalues are not zero, as columns."""
    is_wide = rows.shape[1] > len(rows)
    variances, vectors = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
    is_positive = variances > 1e-12 * variances[-1]
    vectors = vectors[:, is_positive]
    return rows.T @ vectors / np.sqrt(variances[is_positive]) if is_wide else vectors


def _generate_start_axes(z: Floats, workers: int) -> Iterator[Floats]:
    """The eigenvectors of the six initial estimates of the deterministic MCD."""
    n, k = z.shape
    ranks = rankdata(z, axis=0)
    for scores in np.tanh(z), ranks, ndtri((ranks - 1 / 3) / (n + 1 / 3)):
        scores = scores - scores.mean(axis=0)
        yield _compute_principal_axes(scores / np.linalg.norm(scores, axis=0))
    norms = np.linalg.norm(z, axis=1)
    yield _compute_principal_axes(z / np.maximum(norms, 1e-100)[:, None])
    central = z[np.argsort(norms)[: (n + 1) // 2]]
    yield _compute_principal_axes(central - central.mean(axis=0))
    if k <= MAX_PAIRWISE_COLUMNS:
        yield np.linalg.eigh(compute_pairwise_matrix(np.ascontiguousarray(z.T), workers))[1]


def _select_nearest(squared_distances: Floats, h: int) -> Indices:
    return np.sort(np.argpartition(squared_distances, h - 1)[:h])


def _select_start(z: Floats, axes: Floats, h: int) -> Indices:
    """The h rows nearest the coordinatewise median, after whitening along `axes`."""
    scores = axes.T @ z.T
    uses_qn = scores.size > 0 and len(z) < 1000
    scales = np.asarray(qn(scores.T)) if uses_qn else estimate_tau_rows(scores)[1]
    is_spread = scales > 1e-10  # the columns of z have unit scale
    axes, whitened = axes[:, is_spread], scores[is_spread] / scales[is_spread, None]
    whitened -= (compute_medians(axes @ whitened) @ axes)[:, None]
    return _select_nearest(np.einsum("ji,ji->i", whitened, whitened), h)


def _compute_covariance(rows: Floats) -> Floats:
    centred = rows - rows.mean(axis=0)
    return centred.T @ centred / (len(rows) - 1)


def _solve_regularization(covariance: Floats) -> float:
    """The smallest ρ at which ρI + (1 − ρ) covariance is well enough conditioned."""
    variances = np.linalg.eigvalsh(covariance)
    excess = max(float(variances[-1] - MAX_CONDITION_NUMBER * variances[0]), 0)
    return max(excess / (excess + MAX_CONDITION_NUMBER - 1), MIN_REGULARIZATION)


def _regularize(rows: Floats, rho: float, consistency: float) -> Floats:
    covariance = _compute_covariance(rows)
    covariance *= (1 - rho) * consistency
    covariance.flat[:: len(covariance) + 1] += rho
    return covariance


def _concentrate(
    z: Floats, subset: Indices, rho: float, consistency: float, visited: set[bytes]
) -> Iterator[SubsetFit]:
    """Refit the h nearest rows, which lowers the determinant, until a subset recurs."""
    for _ in range(MAX_STEPS):
        if (key := blake2b(subset.data).digest()) in visited:
            return
        visited.add(key)
        rows = z[subset]
        try:
            factor = np.linalg.cholesky(_regularize(rows, rho, consistency))
        except np.linalg.LinAlgError:  # an extreme outlier in the subset has absorbed rho
            return
        whitened = solve_triangular(
            factor, (z - rows.mean(axis=0)).T, lower=True, check_finite=False
        )
        squares = np.einsum("ji,ji->i", whitened, whitened)
        yield SubsetFit(2 * float(np.log(factor.diagonal()).sum()), subset, squares, whitened)
        subset = _select_nearest(squares, len(subset))


def _find_exchange(fit: SubsetFit, weight: float) -> Indices | None:
    """The subset after the best exchange of two rows near its boundary, if that is an improvement.

    The covariance changes by `weight` times vv' − uu' − (v − u)(v − u)'/h when the deviation v
    replaces u, so the ratio of the determinants is that of a 2 × 2 matrix.
    """
    h, squares = len(fit.subset), fit.squared_distances
    outside = np.delete(np.arange(len(squares)), fit.subset)
    leaving = fit.subset[np.argsort(-squares[fit.subset])[:EXCHANGE_CANDIDATES]]
    entering = outside[np.argsort(squares[outside])[:EXCHANGE_CANDIDATES]]
    uu, vv = weight * squares[leaving, None], weight * np.minimum(squares[entering], 1e100)
    uv = weight * (fit.whitened[:, leaving].T @ fit.whitened[:, entering]).clip(-1e40, 1e40)
    ratios = 1 + vv - uu - (uu + vv - 2 * uv) / h - (uu * vv - uv**2)
    if not ratios.min(initial=1) < 1 - 1e-9:
        return None
    i, j = np.unravel_index(ratios.argmin(), ratios.shape)
    return np.sort(np.where(fit.subset == leaving[i], entering[j], fit.subset))


def _search(
    z: Floats, h: int, rho: float | None, consistency: float, workers: int
) -> tuple[SubsetFit, float]:
    starts = [_select_start(z, axes, h) for axes in _generate_start_axes(z, workers)]
    if z.shape[1] > len(z):  # the objective does not change in coordinates for the span of the rows
        z = np.asarray(np.linalg.qr(z.T, mode="r")).T
    if rho is None:
        required = [_solve_regularization(consistency * _compute_covariance(z[s])) for s in starts]
        rho = max(value for value in required if value <= max(0.1, float(np.median(required))))
        starts = [start for start, value in zip(starts, required, strict=True) if value <= rho]
    visited: set[bytes] = set()
    descend = partial(_concentrate, z, rho=rho, consistency=consistency, visited=visited)
    get_objective = attrgetter("log_determinant")
    best = min(chain.from_iterable(map(descend, starts)), key=get_objective, default=None)
    if best is None or rho >= MAX_REGULARIZATION:
        raise ValueError(
            f"Every subset of h={h} rows that the search found holds an extreme outlier. Reduce h."
        )
    # One row matters little among many, and each exchange costs a pass over all of them.
    for _ in range(MAX_EXCHANGES if len(z) < 1000 else 0):
        subset = _find_exchange(best, (1 - rho) * consistency / (h - 1))
        if subset is None:
            break
        best = min(chain([best], descend(subset)), key=get_objective)
    return best, rho


def _estimate_held_out_cutoff(fit: SubsetFit, weight: float) -> float:
    """The cutoff for distances outside the subset, whose rows have `weight` in the covariance."""
    # The Sherman-Morrison formula removes each row of the subset from the mean and the covariance.
    h, squares = len(fit.subset), fit.squared_distances.copy()
    inflation = h / (h - 1)
    leverages = weight * inflation * squares[fit.subset]
    squares[fit.subset] *= inflation**2 / np.maximum(1 - leverages, 1e-15)
    # The search makes even clean rows outside the subset look remote, so those within the cutoff
    # are admitted to its estimate.
    distances = np.sqrt(squares)
    for _ in range(5):
        cutoff = estimate_cutoff(distances, h)
        h = max(h, int(np.count_nonzero(distances <= cutoff)))
    return cutoff


def _estimate_scales(x: Floats, names: tuple[str, ...] | None) -> Floats:
    scales = np.array(qn(x))
    is_tied = scales == 0
    scales[is_tied] = estimate_tau_rows(np.ascontiguousarray(x.T[is_tied]))[1]
    if not scales.all():
        column = int(np.argmin(scales))
        raise ValueError(
            f"Column {names[column] if names else column!r} of X is constant, so it has no scale "
            "to regularize towards. Remove it."
        )
    check_spread(scales.max())
    return scales


def mrcd(
    X: ArrayLike,
    *,
    h: int | None = None,
    regularization: float | None = None,
    missing: Literal["raise", "drop"] = "raise",
    workers: int | None = None,
) -> Scatter:
    """The minimum regularized covariance determinant estimate, for any number of columns.

    Each column is standardized by its median and Qn. The estimate is ρI + (1 − ρ)cS, mapped back to
    the columns' units, where S is the covariance of the `h` rows that minimise its determinant and
    c is the MCD's consistency factor. It is positive definite even if k > n. The search takes
    concentration steps from six deterministic starts, and then exchanges single rows.

    Distances in many dimensions do not follow the χ² distribution, so `cutoff` is estimated from
    their own distribution, with each row of the subset measured as if it had been left out.

    Parameters
    ----------
    X : array_like of shape (n, k)
        With n ≥ 4 and k ≤ 20,000. No column may be constant.
    h : int, optional
        The size of the subset, above n/2. The default is 75% of the rows.
    regularization : float, optional
        ρ, in [1e-6, 1). The default is the smallest that gives the starts a condition number of at
        most 50, ignoring those that need more than most do.
    missing : {"raise", "drop"}
        Whether a row with NaN is an error or is left out.
    workers : int, optional
        The number of threads, apart from those of BLAS. The default is all cores.

    Returns
    -------
    Scatter
        With ρ as `regularization`. It is not reweighted.

    References
    ----------
    Boudt, K., Rousseeuw, P. J., Vanduffel, S. and Verdonck, T. (2020). The minimum regularized
    covariance determinant estimator. Statistics and Computing, 30, 113–128.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(40, 100))
    >>> X[:3] += 2
    >>> fr.covariance.mrcd(X).outliers[:3]
    array([0, 1, 2])
    """
    check_workers(workers)
    if regularization is not None:
        check_number("regularization", regularization, MIN_REGULARIZATION, MAX_REGULARIZATION, "[)")
    rows = read_rows(X, missing)
    check_shape(rows.x.shape, 4, MAX_COLUMNS)
    n, k = rows.x.shape
    h = math.ceil(0.75 * n) if h is None else h
    check_count("h", h, n // 2 + 1, n)
    check_memory(1.5 * k * k + 8 * n * k, f"The MRCD of {k} columns")
    centres, scales = compute_medians(rows.x.T), _estimate_scales(rows.x, rows.names)
    z, consistency = standardize(rows.x, centres, scales), compute_consistency_factor(k, h / n)
    workers = count_workers(workers, estimate_pairwise_seconds(*z.shape))
    best, rho = _search(z, h, regularization, consistency, workers)

    covariance = _regularize(z[best.subset], rho, consistency)
    for row, scale in zip(covariance, scales, strict=True):  # in place, and exactly symmetric
        row *= scale * scales
    support = np.zeros(n, bool)
    support[best.subset] = True
    fit = Scatter(
        centres + scales * z[best.subset].mean(axis=0),
        covariance,
        np.sqrt(best.squared_distances),
        support,
        _estimate_held_out_cutoff(best, (1 - rho) * consistency / (h - 1)),
        method=f"Minimum regularized covariance determinant (h = {h}, ρ = {rho:.3g})",
        regularization=float(rho),
    )
    return rows.align(fit)
