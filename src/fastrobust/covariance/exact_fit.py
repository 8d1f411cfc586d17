"""Exact fits: estimates whose support lies in an affine subspace."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import qr

from fastrobust._utils.types import Floats, Indices, Mask
from fastrobust.covariance.scatter import Hyperplane, Scatter


class Subspace(NamedTuple):
    hyperplane: Hyperplane  # one that contains the subspace
    is_member: Mask  # the rows that lie in it
    columns: Indices  # those that are coordinates for it


def find_subspace(x: Floats, support: Mask) -> Subspace | None:
    """The affine subspace that holds the rows in `support` to rounding error, if there is one."""
    sample = x[support][:: max(int(support.sum()) // 100, 1)]
    centre = np.sort(sample, axis=0)[len(sample) // 2]
    deviations = np.sort(np.abs(sample - centre), axis=0)
    scale = np.where(deviations[len(sample) // 2], deviations[len(sample) // 2], deviations[-1])
    scale = np.where(scale, scale, np.where(centre, np.abs(centre), 1))
    tolerance = 1e-13 + 1e-15 * np.abs(centre / scale).sum()

    def normalise_rows(rows: Floats) -> Floats:
        with np.errstate(over="ignore"):
            z = np.column_stack([np.ones(len(rows)), (rows - centre) / scale]).clip(-1e150, 1e150)
        return z / np.sqrt(np.einsum("ij,ij->i", z, z))[:, None]

    factor = np.asarray(np.linalg.qr(normalise_rows(x[support]), mode="r"))
    _, singular_values, directions = np.linalg.svd(factor)
    null_space = directions[np.count_nonzero(singular_values > tolerance * singular_values[0]) :]
    if len(null_space) == 0:
        return None
    is_member = support | (np.abs(normalise_rows(x) @ null_space.T).max(axis=1) <= 100 * tolerance)
    dependent = qr(null_space[:, 1:], pivoting=True)[2][: len(null_space)]
    normal = null_space[-1, 1:] / scale
    normal /= normal[np.abs(normal).argmax()]
    normal /= np.linalg.norm(normal)
    hyperplane = Hyperplane(normal, float(np.median(x[support] @ normal)))
    return Subspace(hyperplane, is_member, np.setdiff1d(np.arange(x.shape[1]), dependent))


def fit_in_subspace(
    x: Floats, subspace: Subspace, estimate: Callable[[Floats], Scatter], method: str
) -> Scatter:
    """Apply `estimate` to the subspace's rows in its coordinates, and map the result back."""
    hyperplane, is_member, columns = subspace
    rows = x[is_member]

    def embed(inner: Scatter | None) -> Scatter:
        distances, support = np.where(is_member, 0, np.inf), is_member.copy()
        if inner is None:  # the subspace is a point
            covariance = np.zeros((x.shape[1],) * 2)
            return Scatter(rows[0], covariance, distances, support, 0, hyperplane, method=method)
        distances[is_member], support[is_member] = inner.distances, inner.support
        origin = rows[inner.support][0]
        offsets = rows[inner.support] - origin
        scales = np.maximum(np.abs(offsets[:, columns]).max(axis=0), 1e-300)
        embedding = np.linalg.lstsq(offsets[:, columns] / scales, offsets)[0] / scales[:, None]
        location = origin + (inner.location - origin[columns]) @ embedding
        covariance = embedding.T @ inner.covariance @ embedding
        return Scatter(
            location, covariance, distances, support, inner.cutoff, hyperplane, method=method
        )

    inner = estimate(rows[:, columns]) if len(columns) else None
    return replace(embed(inner), initial=embed(inner and inner.initial))
