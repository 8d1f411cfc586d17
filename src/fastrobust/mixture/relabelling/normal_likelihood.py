"""Relabelling by normal likelihood (Yao and Lindsay, 2009).

The objective is N log det C, where C is the covariance of the relabelled draws. Labels and C are
updated in turn, until no label changes.
"""

from typing import Any, NamedTuple

import numpy as np

from fastrobust._kernels.bindings.relabel import improve_labels
from fastrobust._utils.types import Floats, Indices
from fastrobust.mixture.draws import Draws, permute
from fastrobust.mixture.relabelling.assignment import solve_assignments


class GaussianApproximation(NamedTuple):
    centre: Floats
    precision: Floats
    log_determinant: float


def _compute_features(draws: Draws, log_weights: bool) -> Floats:
    """The weight, means and log-Cholesky entries of each component, on common scales."""
    weights, factors = draws.weights, np.linalg.cholesky(draws.covariances)
    if log_weights:
        weights = np.log(np.maximum(weights, 1e-300))
        weights = weights - weights.mean(axis=1, keepdims=True)
    else:
        weights = weights / weights.sum(axis=1, keepdims=True)
    rows, columns = np.tril_indices(factors.shape[2], -1)
    log_sds = np.log(np.diagonal(factors, axis1=2, axis2=3))
    features = np.concatenate(
        [draws.means, log_sds, weights[..., None], factors[:, :, rows, columns]], axis=2
    )
    features = features - features[0, 0]
    deviations = features.std(axis=(0, 1))
    return features / np.where(deviations > 0, deviations, 1)


def _fit_gaussian(vectors: Floats) -> GaussianApproximation:
    """Directions with no variance, such as the sum of the weights, are left out."""
    centre = vectors.mean(axis=0)
    values, axes = np.linalg.eigh((vectors - centre).T @ (vectors - centre) / len(vectors))
    has_variance = values > 1e-11 * max(values[-1], 1e-10)
    precision = (axes[:, has_variance] / values[has_variance]) @ axes[:, has_variance].T
    return GaussianApproximation(centre, precision, float(np.log(values[has_variance]).sum()))


def _alternate_updates(
    features: Floats, labels: Indices, gaussian: GaussianApproximation | None = None
) -> tuple[Indices, GaussianApproximation, list[float]]:
    labels, history = np.array(labels, np.intp, order="C"), []
    for _ in range(200):
        ordered = np.ascontiguousarray(permute(features, labels))
        vectors, previous, is_given = (
            ordered.reshape(len(ordered), -1),
            labels.copy(),
            gaussian is not None,
        )
        fitted = gaussian or _fit_gaussian(vectors)
        history += [] if is_given else [len(features) * fitted.log_determinant]
        improve_labels(
            ordered, (vectors - fitted.centre) @ fitted.precision, fitted.precision, labels
        )
        gaussian = None
        if not is_given and np.array_equal(labels, previous):
            break
    return labels, fitted, history


def _assign_independent(features: Floats, centres: Floats, variances: Floats) -> Indices:
    """The best labels if all features were independent, which is a linear assignment."""
    costs = features**2 @ (1 / variances).T - 2 * features @ (centres / variances).T
    return solve_assignments((costs + np.sum(centres**2 / variances, axis=1)).mT)


def _label_from_pivot(features: Floats, pivot: int) -> Indices:
    labels = _assign_independent(features, features[pivot], np.ones(features.shape[1:]))
    for _ in range(8):
        ordered, previous = permute(features, labels), labels
        labels = _assign_independent(features, ordered.mean(axis=0), ordered.var(axis=0) + 1e-8)
        if np.array_equal(labels, previous):
            break
    return labels


def label_by_likelihood(draws: Draws, log_weights: bool) -> tuple[Indices, dict[str, Any]]:
    features = _compute_features(draws, log_weights)
    count, k, width = features.shape
    if count < k * width + 1:
        raise ValueError(
            f"Normal likelihood needs more than {k * width} draws here, and there are {count}."
        )
    # The optimum is local, so several starts are tried, on a subsample of the draws.
    subsample, d = features[:: max(count // max(200, 8 * k * width), 1)], draws.means.shape[2]
    starts = [subsample[:, :, f].argsort(axis=1) for f in (0, d, 2 * d)[: 3 if k <= 4 else 1]]
    starts += [
        _label_from_pivot(subsample, pivot)
        for pivot in ([] if k <= 4 and d == 1 else [len(subsample) // 2, -1])
    ]
    labels, gaussian, _ = min(
        (_alternate_updates(subsample, start) for start in starts), key=lambda run: run[2][-1]
    )
    ordered = permute(subsample, labels)
    start = features[:, :, 0].argsort(axis=1)
    if k > 4:
        start = _assign_independent(features, ordered.mean(axis=0), ordered.var(axis=0) + 1e-8)
    labels, gaussian, history = _alternate_updates(features, start, gaussian)
    return labels[:, np.argsort(gaussian.centre[::width], kind="stable")], {
        "criterion": np.array(history)
    }
