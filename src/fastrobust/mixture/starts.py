"""Starting values for EM and the Gibbs sampler."""

import numpy as np

from fastrobust._utils.types import Floats, Indices
from fastrobust.mixture.problem import Problem, pack_mixtures

ICA_ITERATION_COUNT = 8
LLOYD_ITERATION_COUNT = 10
# In units of a column's range without its outliers. It limits cancellation in squared distances.
MAX_COORDINATE = 1e4


def draw_subsample(problem: Problem, rng: np.random.Generator, min_row_count: int = 0) -> Problem:
    """Enough random rows to locate the components; `problem` itself if it has no more."""
    d, n = problem.columns.shape
    row_count = max(min_row_count, 400 + 25 * d * problem.n_components)
    if n <= row_count:
        return problem
    return problem._replace(columns=problem.columns.take(rng.choice(n, row_count, False), axis=1))


def draw_starts(problem: Problem, count: int, rng: np.random.Generator) -> Floats:
    """`count` packed mixtures: two from slices along axes if `count` > 2, and the rest random.

    With several columns, two more come from slices along the least normal projection.
    """
    z, k = problem.columns.T, problem.n_components
    clipped = np.clip(z, -1, 1)  # changes only outliers
    variances = np.maximum(clipped.var(axis=0), 1e-20)
    starts = _draw_random_starts(z, variances, k, count, rng)
    if count > 2 and len(z) >= 2 * k:
        standardised = (clipped - clipped.mean(axis=0)) / np.sqrt(variances)
        partitions = _slice_axes(standardised, k)
        for index, partition in enumerate(partitions):
            starts[index] = _fit_partition(clipped, *partition, is_diagonal=True)
        if z.shape[1] > 1 and k > 1:
            partitions = _slice_projection(standardised, k)
            extra = [_fit_partition(clipped, *each, is_diagonal=False) for each in partitions]
            starts = np.concatenate([starts, extra])
    return starts


def _draw_random_starts(
    z: Floats, variances: Floats, k: int, count: int, rng: np.random.Generator
) -> Floats:
    """Centres as in k-means++; in every third start, uniform centres with random variances."""
    n, d = z.shape
    scaled = np.clip(z, -MAX_COORDINATE, MAX_COORDINATE) / np.sqrt(variances)
    squared_norms = np.sum(scaled**2, axis=1)
    rows, min_distances = np.empty((count, k), int), np.full((count, n), np.inf)
    probabilities, is_uniform = np.ones((count, n)), (np.arange(count) % 3 == 2)[:, None]
    for j in range(k):
        cumulative = np.cumsum(probabilities, axis=1)
        rows[:, j] = np.sum(cumulative < rng.random((count, 1)) * cumulative[:, -1:], axis=1)
        centres = scaled[rows[:, j]]
        distances = squared_norms + squared_norms[rows[:, j], None] - 2 * centres @ scaled.T
        min_distances = np.minimum(min_distances, np.maximum(distances, 0))
        probabilities = np.where(is_uniform, min_distances > 1e-12, min_distances) + 1e-300
    factors = np.where(
        is_uniform,
        np.exp(rng.uniform(-4, 1, (count, k))),
        min_distances.mean(axis=1)[:, None] / d + 1e-6,
    )
    covariances = factors[..., None, None] * np.diag(variances)
    return pack_mixtures(np.full((count, k), 1 / k), z[rows], covariances)


def _slice_axes(standardised: Floats, k: int) -> list[tuple[Indices, Indices]]:
    """Equal slices along the column of least kurtosis, and along the first principal axis.

    A partition is an order of the rows, and the index in it at which each component begins.
    """
    column = np.square(np.square(standardised)).mean(axis=0).argmin()
    axis = np.linalg.eigh(standardised.T @ standardised)[1][:, -1]
    boundaries = np.arange(k) * len(standardised) // k
    return [(each.argsort(), boundaries) for each in (standardised[:, column], standardised @ axis)]


def _slice_projection(standardised: Floats, k: int) -> list[tuple[Indices, Indices]]:
    """Partitions by k-means on the least normal projection, from equal counts and equal widths."""
    scores = _find_least_normal_projection(standardised)
    n, order = len(scores), scores.argsort()
    ordered = scores[order]
    sums = np.concatenate([[0], ordered.cumsum()])
    equal_widths = ordered.searchsorted(np.linspace(ordered[0], ordered[-1], k + 1)[1:-1])
    partitions = []
    for cuts in np.arange(1, k) * n // k, equal_widths:
        edges = np.arange(k + 1) * n // k
        for _ in range(LLOYD_ITERATION_COUNT):
            proposal = np.concatenate([[0], cuts, [n]])
            sizes = proposal[1:] - proposal[:-1]
            if not sizes.all():
                break
            edges, means = proposal, (sums[proposal[1:]] - sums[proposal[:-1]]) / sizes
            cuts = ordered.searchsorted((means[1:] + means[:-1]) / 2)
        partitions.append((order, edges[:-1]))
    return partitions


def _find_least_normal_projection(standardised: Floats) -> Floats:
    """The rows' scores on the principal or independent component of least entropy.

    Euclidean distances miss clusters that are long in every direction but the one that separates
    them. After whitening, that direction is the only one that is far from normal.
    """
    n, d = standardised.shape
    values, axes = np.linalg.eigh(standardised.T @ standardised / n)
    whitened = standardised @ (axes / np.sqrt(np.maximum(values, 1e-14)))
    # Symmetric FastICA with the log cosh contrast, from the axes of the fourth moments.
    weighted = whitened * np.einsum("ij,ij->i", whitened, whitened)[:, None]
    rotation = np.linalg.eigh(weighted.T @ whitened)[1]
    for _ in range(ICA_ITERATION_COUNT):
        slopes = np.tanh(whitened @ rotation)
        update = whitened.T @ slopes - rotation * (n - np.einsum("ij,ij->j", slopes, slopes))
        left, _, right = np.linalg.svd(update)
        rotation = left @ right
    scores = np.concatenate([whitened.T, rotation.T @ whitened.T])
    # Vasicek's estimate of entropy, from spacings. The floor stops ties from dominating it.
    ordered, lag = np.sort(scores, axis=1), max(int(n**0.5), 1)
    entropies = np.log(ordered[:, lag:] - ordered[:, :-lag] + 1e-2).mean(axis=1)
    entropies[:d][values < 1e-14] = np.inf
    return np.asarray(scores[entropies.argmin()])


def _fit_partition(z: Floats, order: Indices, boundaries: Indices, *, is_diagonal: bool) -> Floats:
    """The mixture with each part's weight and mean, and their pooled covariance."""
    n, d = z.shape
    rows, sizes = z[order], np.diff(boundaries, append=n)
    means = np.add.reduceat(rows, boundaries) / sizes[:, None]
    residuals = rows - means.repeat(sizes, axis=0)
    pooled = residuals.T @ residuals / n
    pooled = (np.diag(pooled.diagonal()) if is_diagonal else pooled) + 1e-12 * np.eye(d)
    return pack_mixtures(sizes / n, means, np.broadcast_to(pooled, (len(sizes), d, d)))
