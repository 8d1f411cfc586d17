"""Covariance estimators for wide data, principal components, and batches."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import fastrobust as fr

from .classical import has_same_location, make_multivariate_data
from .job import Data, Job, R


def make_factor_data(n: int, k: int) -> Data:
    """Five strong components, so that the subspace is well defined."""
    X = make_multivariate_data(n, k)["X"]
    X[:, 1:6] *= [12, 10, 8, 6, 4]
    return {"X": X}


def has_same_subspace(data: Data, fit: Any, loadings: np.ndarray) -> bool:
    overlap = fit.components @ loadings.reshape(fit.components.shape).T
    return bool(np.linalg.svd(overlap, compute_uv=False).min() > 0.99)


def jobs() -> Iterator[Job]:
    yield Job(
        "MRCD 200x200",
        20,
        partial(make_multivariate_data, 200, 200),
        partial(fr.covariance.mrcd, workers=1),
        {"CovMrcd": R("rrcov", "CovMrcd(X, alpha = 0.75)", "value@center")},
        has_same_location,
    )
    yield Job(
        "Robust PCA 5000x100",
        10,
        partial(make_factor_data, 5000, 100),
        partial(fr.covariance.pca, n_components=5, rng=1, workers=1),
        {"PcaHubert": R("rrcov", "PcaHubert(X, k = 5, mcd = FALSE)", "value@loadings")},
        has_same_subspace,
    )
    yield Job(
        "OGK 2000x30",
        2,
        partial(make_multivariate_data, 2000, 30),
        partial(fr.covariance.ogk, workers=1),
        {"CovOgk": R("rrcov", "CovOgk(X)", "value@center")},
        has_same_location,
    )
    yield Job(
        "MCD batch of 100, 50x3",
        2,
        lambda: {"X": make_multivariate_data(5000, 3)["X"].reshape(50, 100, 3).swapaxes(0, 1)},
        partial(fr.covariance.mcd_batch, workers=1),
        {"covMcd": R("robustbase", "apply(X, 1, function(x) covMcd(x)$center)", "value")},
        lambda data, fit, centres: np.median(abs(fit.location.ravel() - centres)) < 0.05,
    )
