"""Bell and McCaffrey's adjustment (CR2) with absorbed factors.

It applies (I - H)**-0.5 to each cluster's scores, where H is that cluster's diagonal block of the
hat matrix. With absorbed levels a block can have as high a rank as the cluster has rows, so the
function is applied by Lanczos iteration, which needs only products with H. All clusters iterate
together, each until the last Lanczos vector contributes under 1e-10 of the scores' norm.
"""

from collections.abc import Callable
from types import SimpleNamespace

import numpy as np

from fastrobust._kernels.bindings import absorb as kernels
from fastrobust._utils.parallel import stop_if_cancelled
from fastrobust._utils.types import Floats, Indices
from fastrobust.regression.absorbed.basis import PartialBasis
from fastrobust.regression.absorbed.design import LevelRuns, sort_by_level

MAX_STEPS = 120
# From this eigenvalue on, a direction is nested in the cluster; as in inference/clusters.pyx.
UNIT_EIGENVALUE = 1 - 1e-7


def _compute_gains(eigenvalues: Floats) -> Floats:
    return (eigenvalues < UNIT_EIGENVALUE) / np.sqrt(np.maximum(1 - eigenvalues, 1e-7))


class ClusterHat:
    """The block-diagonal part of the symmetric hat matrix, on rows sorted by cluster."""

    def __init__(self, basis: PartialBasis, codes: Indices) -> None:
        design = basis.design
        self.order, starts = sort_by_level(codes)
        self.clusters = LevelRuns(starts)
        self.root_weights = np.sqrt(basis.equations.weights[self.order])
        self.whitened = basis.whitened.take(self.order, axis=1) * self.root_weights
        self.indicator = basis.sqrt_weights[self.order] * self.root_weights
        # A cell holds the rows of one primary level in one cluster. The sort keeps them adjacent.
        levels = design.levels.codes[self.order]
        cell_starts = np.union1d(starts, np.flatnonzero(np.diff(levels)) + 1)
        self.cells = LevelRuns(cell_starts, self.indicator)
        self.inverse_totals = basis.equations.inverse_totals[levels[cell_starts[:-1]]]
        self.secondary = None
        if design.sparse_count:
            means = basis.sparse_means
            self.secondary = SimpleNamespace(
                cluster_starts=starts, levels=levels, codes=design.codes.T[self.order].copy(),
                mean_starts=means.indptr.astype(np.intp), means=means.data,
                mean_columns=means.indices.astype(np.intp), inverse=basis.sparse_inverse,
            )  # fmt: skip

    def multiply(self, v: Floats) -> Floats:
        product = self.cells.expand(self.cells.sum_rows(v) * self.inverse_totals)
        for column in self.whitened:
            product += column * self.clusters.expand(self.clusters.sum_rows(column * v))
        if self.secondary is not None:
            secondary = kernels.multiply_secondary_hat(self.secondary, self.indicator * v)
            product += self.indicator * secondary
        return product

    def _apply_function(self, function: Callable[[Floats], Floats], v: Floats) -> Floats:
        """function(H) @ v"""
        clusters = self.clusters
        norms = np.sqrt(clusters.sum_rows(v * v))
        vectors = [v / clusters.expand(norms + 1e-300)]
        diagonal: list[Floats] = []
        subdiagonal: list[Floats] = []
        coefficients = np.zeros((0, len(norms)))
        pending = np.arange(len(norms))
        for size in range(1, MAX_STEPS + 1):
            stop_if_cancelled()
            product = self.multiply(vectors[-1])
            if subdiagonal:
                product -= clusters.expand(subdiagonal[-1]) * vectors[-2]
            diagonal.append(clusters.sum_rows(product * vectors[-1]))
            product -= clusters.expand(diagonal[-1]) * vectors[-1]
            lengths = np.sqrt(clusters.sum_rows(product * product))
            subdiagonal.append(lengths * (lengths > 1e-11))
            vectors.append(product / clusters.expand(np.where(lengths > 1e-11, lengths, np.inf)))
            if size % 4 and subdiagonal[-1][pending].any():
                continue

            tridiagonal, index = np.zeros((len(pending), size, size)), np.arange(size)
            tridiagonal[:, index, index] = np.array(diagonal).T[pending]
            tridiagonal[:, index[1:], index[:-1]] = np.array(subdiagonal).T[pending, :-1]
            eigenvalues, eigenvectors = np.linalg.eigh(tridiagonal)
            found = np.matvec(eigenvectors, function(eigenvalues) * eigenvectors[:, 0])
            coefficients = np.pad(coefficients, ((0, size - len(coefficients)), (0, 0)))
            coefficients[:, pending] = found.T
            pending = pending[np.abs(found[:, -1]) * subdiagonal[-1][pending] > 1e-10]
            if len(pending) == 0:
                break
        terms = zip(coefficients, vectors, strict=False)
        return sum((clusters.expand(c * norms) * vector for c, vector in terms), np.zeros(len(v)))

    def adjust_scores(self, scores: Floats) -> Floats:
        """`scores` include the counts. They and the result are in the design's row order."""
        start = scores[self.order] / np.where(self.root_weights > 0, self.root_weights, np.inf)
        adjusted = np.empty(len(scores))
        adjusted[self.order] = self._apply_function(_compute_gains, start) * self.root_weights
        return adjusted

    def compute_nested_fraction(self, direction: Floats) -> float:
        """The part of a unit contrast's variance that single clusters determine exactly.

        It is taken as zero if no cluster contributes a tenth of that variance.
        """
        influences = direction @ self.whitened
        if self.clusters.sum_rows(influences**2).max() <= 0.1:
            return 0.0
        unnested = self._apply_function(_compute_gains, influences)
        # The gains vanish only on the nested part, so their reciprocals restore all the rest.
        restored = self._apply_function(lambda h: np.sqrt(np.maximum(1 - h, 0)), unnested)
        return float(1 - influences @ restored)
