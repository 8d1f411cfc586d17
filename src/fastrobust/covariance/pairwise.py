"""The orthogonalized Gnanadesikan-Kettenring (OGK) estimator."""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import fdtri

from fastrobust._kernels.bindings.covariance import compute_pairwise_matrix, estimate_tau_rows
from fastrobust._utils.options import check_workers
from fastrobust._utils.parallel import count_workers
from fastrobust._utils.types import Floats
from fastrobust.covariance.exact_fit import find_subspace, fit_in_subspace
from fastrobust.covariance.inputs import check_shape, check_spread, read_rows, standardize
from fastrobust.covariance.moments import (
    CUTOFF_PROBABILITY,
    Moments,
    chi_square_quantile,
    get_cutoff,
)
from fastrobust.covariance.scatter import Scatter

MAX_COLUMNS = 2000
REWEIGHTING_PROBABILITY = 0.9
METHOD = "Orthogonalized Gnanadesikan-Kettenring"


def estimate_pairwise_seconds(n: int, k: int) -> float:
    """The approximate time of the pairwise covariances, for scheduling."""
    return 1e-8 * (n + 100) * k * k


def _fit_raw(x: Floats, workers: int) -> Scatter:
    n, k = x.shape
    # Throughout, x.T = location[:, None] + mixing @ variables.
    variables, location, mixing = np.ascontiguousarray(x.T), np.zeros(k), np.eye(k)
    for n_rotations in range(3):
        if n_rotations:
            axes = np.linalg.eigh(compute_pairwise_matrix(variables, workers))[1]
            variables, mixing = axes.T @ variables, mixing @ axes
        centres, scales = estimate_tau_rows(variables)
        check_spread(scales.max() if n_rotations == 0 else 0)
        scales[scales == 0] = 1
        variables = standardize(variables, centres[:, None], scales[:, None])
        location, mixing = location + mixing @ centres, mixing * scales
    distances = np.sqrt(np.einsum("ji,ji->i", variables, variables))
    support = np.ones(n, bool)
    return Scatter(location, mixing @ mixing.T, distances, support, get_cutoff(k), method=METHOD)


def _fit(x: Floats, workers: int) -> Scatter:
    k, raw = x.shape[1], _fit_raw(x, workers)
    ratio = chi_square_quantile(k, REWEIGHTING_PROBABILITY) / chi_square_quantile(k, 0.5)
    support = raw.distances**2 <= ratio * np.median(raw.distances**2)
    final = Moments.compute_consistent(x[None], support[None], REWEIGHTING_PROBABILITY)
    if not final.is_well_conditioned[0] and (subspace := find_subspace(x, support)):
        return fit_in_subspace(x, subspace, partial(_fit, workers=workers), METHOD)
    fit = final.create_scatter(0, initial=raw, method=f"{METHOD}, reweighted")
    # Outliers lie outside the support, where squared distances follow Hotelling's distribution.
    m = int(support.sum())
    quantile = k * (m * m - 1) / (m * (m - k)) * fdtri(k, m - k, CUTOFF_PROBABILITY)
    return replace(fit, cutoff=float(quantile) ** 0.5)


def ogk(
    X: ArrayLike, *, missing: Literal["raise", "drop"] = "raise", workers: int | None = None
) -> Scatter:
    """The orthogonalized Gnanadesikan-Kettenring estimate, reweighted.

    The covariance of two standardized variables is (τ(x + y)² − τ(x − y)²)/4, for the τ scale. The
    data are rotated to the eigenvectors of that matrix, twice, and the τ location and scale along
    each give the raw estimate. The final estimate is the mean and covariance, made consistent at
    the normal, of the rows whose squared distance is within χ²(0.9)/χ²(0.5) times the median one.

    It takes O(nk²) time and has no random search. It is equivariant to the origin and units of each
    column, but not to rotations.

    Parameters
    ----------
    X : array_like of shape (n, k)
        With n ≥ 2k + 2 and k ≤ 2000.
    missing : {"raise", "drop"}
        Whether a row with NaN is an error or is left out.
    workers : int, optional
        The number of threads. The default is all cores.

    Returns
    -------
    Scatter
        With the raw estimate as `initial`.

    References
    ----------
    Maronna, R. A. and Zamar, R. H. (2002). Robust estimates of location and dispersion for
    high-dimensional datasets. Technometrics, 44, 307–317.

    Examples
    --------
    >>> hbk = fr.datasets.load("hbk")
    >>> fr.covariance.ogk(np.column_stack([hbk["x1"], hbk["x2"], hbk["x3"]])).outliers
    array([ 0,  1,  2,  3,  4,  5,  6,  7,  8,  9, 10, 11, 12, 13])
    """
    check_workers(workers)
    rows = read_rows(X, missing)
    check_shape(rows.x.shape, 2 * rows.x.shape[1] + 2, MAX_COLUMNS)
    workers = count_workers(workers, estimate_pairwise_seconds(*rows.x.shape))
    return rows.align(_fit(rows.x, workers))
