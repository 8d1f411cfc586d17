"""Outlyingness by projection."""

from typing import Any

import numpy as np

from fastrobust._utils.arrays import as_matrix, check_finite, column_names
from fastrobust._utils.options import check_count
from fastrobust._utils.types import Floats, Seed
from fastrobust.covariance import mcd
from fastrobust.stats import mad
from fastrobust.stats.estimators import compute_medians


def outlyingness(X: Any, *, n_directions: int = 1000, rng: Seed = None) -> Floats:
    """Compute the Stahel-Donoho outlyingness of each row.

    It is the largest distance from the median, in MADs, over projections. Directions are drawn
    after whitening by the MCD: half at random, and half through a row.

    Parameters
    ----------
    X : array_like of shape (n, p)
        Finite values.
    n_directions : int
        The number of projections.
    rng : int or Generator, optional
        With None the directions come from a fixed seed.

    Returns
    -------
    ndarray of shape (n,)

    References
    ----------
    Maronna, R. A. and Yohai, V. J. (1995). The behavior of the Stahel-Donoho robust multivariate
    estimator. JASA 90, 330-341.

    Examples
    --------
    >>> X = np.column_stack(list(fr.datasets.load("hbk").values())[:3])
    >>> int(np.sum(fr.diagnostics.outlyingness(X) > 10))
    14
    """
    check_count("n_directions", n_directions)
    x, generator = as_matrix(X, "X"), np.random.default_rng(0 if rng is None else rng)
    check_finite(x, "X", column_names(X))
    scatter = mcd(x)
    if scatter.exact_fit:
        raise ValueError("Half the rows lie on a hyperplane, across which the MAD is zero.")
    with np.errstate(over="ignore"):
        whitened = (x - scatter.location) @ np.linalg.inv(np.linalg.cholesky(scatter.covariance)).T
    whitened = np.clip(whitened, -1e140, 1e140)
    through_rows = whitened[np.argsort(-scatter.distances)[: n_directions // 2]]
    random = generator.standard_normal((n_directions - len(through_rows), x.shape[1]))
    directions, largest = np.vstack([through_rows, random]), np.zeros(len(x))
    for block in np.array_split(directions, min(1 + n_directions * len(x) // 2**18, n_directions)):
        scores = block @ whitened.T
        centres, spreads = compute_medians(scores), np.asarray(mad(scores, axis=1))
        distances = np.abs(scores - centres[:, None])[spreads > 0] / spreads[spreads > 0, None]
        largest = np.maximum(largest, distances.max(axis=0, initial=0))
    return largest
