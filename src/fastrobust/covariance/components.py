"""Robust principal components, by ROBPCA."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fastrobust._kernels.bindings.covariance import estimate_mcd_rows
from fastrobust._utils.arrays import as_matrix, check_finite, match_columns
from fastrobust._utils.frozen import Frozen
from fastrobust._utils.options import check_count, check_workers
from fastrobust._utils.tables import Report
from fastrobust._utils.types import Floats, Indices, Seed
from fastrobust.covariance.ellipsoids import MAX_COLUMNS as MAX_COMPONENTS
from fastrobust.covariance.ellipsoids import mcd
from fastrobust.covariance.inputs import check_shape, check_spread, read_rows, standardize
from fastrobust.covariance.moments import estimate_cutoff, get_cutoff
from fastrobust.covariance.scatter import describe_outliers
from fastrobust.stats.estimators import compute_medians
lazy from fastrobust.plots.scatter import plot_component_outliers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

N_DIRECTIONS = 250
MAX_DEFAULT_COMPONENTS = 10
EXPLAINED_FRACTION = 0.8


@dataclass(frozen=True, eq=False, repr=False)
class PrincipalComponents(Frozen):
    """Robust principal components of n rows and k columns. A dropped row has NaN values.

    Attributes
    ----------
    location : ndarray of shape (k,)
    components : ndarray of shape (n_components, k)
        Orthonormal rows. The largest entry of each is positive.
    eigenvalues : ndarray of shape (n_components,)
        The variance along each component, in decreasing order.
    scores : ndarray of shape (n, n_components)
    score_distances : ndarray of shape (n,)
        Each row's Mahalanobis distance within the subspace of the components.
    orthogonal_distances : ndarray of shape (n,)
        Each row's Euclidean distance from that subspace.
    score_cutoff, orthogonal_cutoff : float
        The distances that about 2.5% of normal rows exceed.
    names : tuple of str or None
        The names of the columns, if the data had any.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> fit = fr.covariance.pca(X, 2)
    >>> np.allclose(fit.transform(X), fit.scores)
    True
    """

    location: Floats
    components: Floats
    eigenvalues: Floats
    scores: Floats
    score_distances: Floats
    orthogonal_distances: Floats
    score_cutoff: float
    orthogonal_cutoff: float
    names: tuple[str, ...] | None = None

    @property
    def outliers(self) -> Indices:
        """The indices of the rows beyond either cutoff."""
        is_remote = self.score_distances > self.score_cutoff
        return np.flatnonzero(is_remote | (self.orthogonal_distances > self.orthogonal_cutoff))

    def transform(self, X: ArrayLike) -> Floats:
        """The scores of new rows. Named columns are matched by name, and NaN gives NaN.

        Parameters
        ----------
        X : array_like or data frame
            The new rows.

        Returns
        -------
        ndarray of shape (n, n_components)
        """
        x = as_matrix(match_columns(X, self.names, "X"), "X")
        if x.shape[1] != len(self.location):
            raise ValueError(f"X must have {len(self.location)} columns; got {x.shape[1]}.")
        check_finite(x, "X", self.names, allow_missing=True)
        return (x - self.location) @ self.components.T

    def plot(self, ax: Axes | None = None) -> Axes:
        """The outlier map: orthogonal distances against score distances, with both cutoffs.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on; by default, new ones.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return plot_component_outliers(self, ax)

    def _create_report(self) -> Report:
        table = [["component", "eigenvalue"]]
        table += [[str(j + 1), f"{value:.5g}"] for j, value in enumerate(self.eigenvalues)]
        n = int(np.count_nonzero(~np.isnan(self.score_distances)))
        return Report(
            f"Robust principal components (ROBPCA) of {len(self.location)} variables",
            table,
            f"Cutoffs: score distance {self.score_cutoff:.4g}, orthogonal distance "
            f"{self.orthogonal_cutoff:.4g}\n{describe_outliers(self.outliers, n)}",
        )

    def __repr__(self) -> str:
        return self._create_report()

    def _repr_html_(self) -> str:
        return self._create_report()._repr_html_()


class ClassicalComponents(NamedTuple):
    centre: Floats
    axes: Floats  # a row for each component whose variance is not rounding error
    variances: Floats  # up to a common factor

    @classmethod
    def compute(cls, rows: Floats, resolution: Floats) -> Self:
        """`resolution` is the rounding error of each column."""
        centre = rows.mean(axis=0)
        centred = rows - centre
        # Householder QR keeps the digits of small columns if the large ones come first.
        order = np.argsort(-np.einsum("ij,ij->j", centred, centred))
        centred = centred[:, order]
        factor = np.linalg.qr(centred, mode="r") if len(rows) > rows.shape[1] else centred
        _, singular_values, axes = np.linalg.svd(np.asarray(factor), full_matrices=False)
        axes = axes[:, np.argsort(order)]
        is_real = singular_values > len(rows) ** 0.5 * np.abs(axes) @ resolution
        is_real[len(rows) - 1 :] = False
        rank = int(np.logical_and.accumulate(is_real).sum())
        return cls(centre, axes[:rank], singular_values[:rank] ** 2)

    def project(self, z: Floats, count: int, resolution: Floats) -> tuple[Floats, Floats]:
        """Each row's scores on the first `count` axes, and its distance from their span."""
        residuals, axes = z - self.centre, self.axes[:count]
        scores = residuals @ axes.T
        if count == z.shape[1]:
            return scores, np.zeros(len(z))
        residuals -= scores @ axes
        distances = np.sqrt(np.vecdot(residuals, residuals))
        if count == len(self.axes):  # the rows that were fitted lie in the span
            noise = np.linalg.norm(resolution) + 1e-13 * np.linalg.norm(scores, axis=1)
            distances[distances <= noise] = 0
        return scores, distances


def _compute_outlyingness(z: Floats, h: int, rng: np.random.Generator) -> Floats:
    """The largest standardized deviation of each row, over directions through two rows."""
    n = len(z)
    if n * (n - 1) // 2 <= 4 * N_DIRECTIONS:
        first, second = np.triu_indices(n, 1)
    else:
        first = rng.integers(n, size=N_DIRECTIONS)
        second = (first + rng.integers(1, n, size=N_DIRECTIONS)) % n
    outlyingness, chunk_size = np.zeros(n), max(2**19 // max(z.shape), 8)
    for start in range(0, len(first), chunk_size):
        chunk = slice(start, start + chunk_size)
        directions = z[first[chunk]] - z[second[chunk]]
        directions /= np.maximum(np.linalg.norm(directions, axis=1), 1e-100)[:, None]
        projections = directions @ z.T
        centres, scales = estimate_mcd_rows(np.sort(projections), h)
        projections -= centres[:, None]
        projections /= np.maximum(scales, 1e-30)[:, None]
        np.maximum(outlyingness, np.abs(projections, out=projections).max(axis=0), out=outlyingness)
    return outlyingness


def _choose_component_count(variances: Floats, requested: int | None, h: int) -> int:
    if len(variances) < (requested or 1):
        raise ValueError(
            f"The h={h} most central rows of X span {len(variances)} dimensions, which is too few "
            f"for n_components={requested}."
        )
    if requested is not None:
        return requested
    count = int(np.searchsorted(np.cumsum(variances), EXPLAINED_FRACTION * variances.sum())) + 1
    n_significant = int(np.count_nonzero(variances >= 1e-3 * variances[0]))
    return min(count, n_significant, MAX_DEFAULT_COMPONENTS, max(h // 2, 1))


def pca(
    X: ArrayLike,
    n_components: int | None = None,
    *,
    h: int | None = None,
    missing: Literal["raise", "drop"] = "raise",
    rng: Seed = None,
    workers: int | None = None,
) -> PrincipalComponents:
    """Robust principal components by ROBPCA, for any number of columns.

    The `h` rows that are least outlying in projections give a first subspace. It is refitted to the
    rows near it, and the reweighted MCD of the scores gives the location and the components. As in
    classical PCA, the result depends on the units of the columns, which are not standardized.

    Parameters
    ----------
    X : array_like of shape (n, k)
        With n ≥ 4.
    n_components : int, optional
        At most 500, k, and n − 2. The default is the fewest, up to 10, that explain 80% of the
        variance of the h rows.
    h : int, optional
        The number of rows assumed to be clean, above n/2. The default is 75% of the rows, or
        (n + n_components + 1) // 2 if that is more.
    missing : {"raise", "drop"}
        Whether a row with NaN is an error or is left out.
    rng : seed or Generator, optional
        For the directions and the MCD. None uses a fixed seed.
    workers : int, optional
        The number of threads, apart from those of BLAS. The default is all cores.

    Returns
    -------
    PrincipalComponents

    References
    ----------
    Hubert, M., Rousseeuw, P. J. and Vanden Branden, K. (2005). ROBPCA: a new approach to robust
    principal component analysis. Technometrics, 47, 64–79.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 3)) * [10, 1, 1]
    >>> X[:20, 1] += 100
    >>> fit = fr.covariance.pca(X, 1)
    >>> np.abs(fit.components).round(1), set(range(20)) <= set(fit.outliers)
    (array([[1., 0., 0.]]), True)
    """
    check_workers(workers)
    rows, generator = read_rows(X, missing), np.random.default_rng(0 if rng is None else rng)
    check_shape(rows.x.shape, 4, 2**31 - 1)
    n, k = rows.x.shape
    if n_components is not None:
        check_count("n_components", n_components, 1, min(k, n - 2, MAX_COMPONENTS))
    if h is None:
        h = max(math.ceil(0.75 * n), (n + (n_components or 1) + 1) // 2)
    check_count("h", h, max(n // 2, n_components or 1) + 1, n)

    sample = np.ascontiguousarray(rows.x[:: 1 + n // 500].T)
    origin = compute_medians(sample)
    spreads = compute_medians(np.abs(sample - origin[:, None]))
    scale = float(spreads.max() or np.abs(sample - origin[:, None]).max() or 1)
    check_spread(scale)
    z = standardize(rows.x, origin, scale)
    central_indices = np.argpartition(_compute_outlyingness(z, h, generator), h - 1)[:h]
    central = z[central_indices]
    resolution = 2e-15 * np.abs(origin / scale) + 1e-13 * np.abs(central).max(axis=0)

    subspace = ClassicalComponents.compute(central, resolution)
    count = _choose_component_count(subspace.variances, n_components, h)
    scores, distances = subspace.project(z, count, resolution)
    if count < len(subspace.axes):
        # As in a regression, a fit shrinks the residuals of its own rows and inflates the others'.
        leverage = (count + 1) / h
        distances[central_indices] *= math.sqrt((1 + leverage) / max(1 - leverage, 0.5))
        is_near = distances <= estimate_cutoff(distances, h, is_conservative=False)
        refit = ClassicalComponents.compute(z[is_near], resolution)
        subspace = refit if count <= len(refit.axes) else subspace
        scores, distances = subspace.project(z, count, resolution)

    scatter = mcd(scores, h=h, rng=generator, workers=workers)
    _, eigenvalues, rotation = np.linalg.svd(scatter.covariance)
    components = rotation @ subspace.axes[:count]
    components *= np.sign(components[np.arange(count), np.abs(components).argmax(axis=1)])[:, None]
    location = origin + scale * (subspace.centre + scatter.location @ subspace.axes[:count])
    with np.errstate(over="ignore", invalid="ignore"):
        scores = (rows.x - location) @ components.T
    return PrincipalComponents(
        location,
        components,
        scale**2 * eigenvalues,
        rows.expand(scores),
        rows.expand(scatter.distances),
        rows.expand(scale * distances),
        get_cutoff(count),
        scale * estimate_cutoff(distances, h),
        rows.names,
    )
