"""The predictors with the absorbed effects partialled out, and the hat matrix of the design."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotri

from fastrobust._kernels.bindings import absorb as kernels
from fastrobust._utils.types import Floats
from fastrobust.regression.absorbed.design import (
    AbsorbedDesign,
    NormalEquations,
    multiply_optional,
)

# The entries of a dense block of levels by secondary columns.
BLOCK_SIZE = 2**20


class PartialBasis:
    """For the design A = [D, S, X] and `weights` W, which are those of one copy of each row."""

    def __init__(self, design: AbsorbedDesign, weights: Floats | None) -> None:
        self.design, self.weights = design, weights
        self.equations = NormalEquations(design, multiply_optional(design.counts, weights))
        self.sqrt_weights = design.levels.expand(np.ones(len(design.levels.sizes)))

    @cached_property
    def inverse_factor(self) -> Floats:
        """T, such that T @ T.T is the block of inv(A'WA) for X."""
        m = self.design.sparse_count
        return solve_triangular(self.equations.factor[m:, m:], np.eye(len(self.design.x)))

    @cached_property
    def columns(self) -> Floats:
        """(X less its W-projection on [D, S]) @ T, in the kernels' layout. It is W-orthonormal."""
        design, factor, m = self.design, self.equations.factor, self.design.sparse_count
        columns = kernels.allocate_columns(len(design.columns), design.row_count)
        whitened = columns[:-1, : design.row_count]
        np.matmul(self.inverse_factor.T, design.x, out=whitened)
        projections = solve_triangular(factor[:m, :m], factor[:m, m:] @ self.inverse_factor)
        for values, coef in zip(whitened, projections.T, strict=True):
            if m:
                values -= design.multiply_sparse(coef)
            values -= design.levels.expand(self.equations.compute_means(values))
        return columns

    @property
    def whitened(self) -> Floats:
        return self.columns[:-1, : self.design.row_count]

    @cached_property
    def sparse_inverse(self) -> Floats:
        """The inverse of the Gram matrix of S within the primary levels."""
        m = self.design.sparse_count
        if m == 0:
            return np.zeros((0, 0))
        upper = dpotri(self.equations.factor[:m, :m].T, lower=True)[0].T
        return np.ascontiguousarray(upper + np.triu(upper, 1).T)

    @cached_property
    def sparse_means(self) -> sparse.csr_array:
        """The weighted mean of S in each primary level."""
        design, levels = self.design, self.design.levels
        values = self.equations.weights * self.sqrt_weights**2
        values *= self.equations.inverse_totals[levels.codes]
        factors, rows = np.nonzero(design.codes >= 0)
        entries = values[rows], (levels.codes[rows], design.codes[factors, rows])
        return sparse.csr_array(entries, shape=(len(levels.sizes), design.sparse_count))

    def _compute_sparse_distances(self) -> Floats:
        """(s - mean)' sparse_inverse (s - mean), for each row s of S."""
        design, levels = self.design, self.design.levels
        inverse = np.pad(self.sparse_inverse, (0, 1))  # so that a code of -1 selects zero
        distances = inverse[design.codes[:, None], design.codes].sum(axis=(0, 1))
        step = 1 + BLOCK_SIZE // len(inverse)
        for first in range(0, len(levels.sizes), step):
            means = self.sparse_means[first : first + step]
            products = means @ inverse[:-1]
            rows = slice(levels.starts[first], levels.starts[first + len(products)])
            indices = levels.codes[rows] - first
            distances[rows] -= 2 * products[indices, design.codes[:, rows]].sum(axis=0)
            distances[rows] += means.multiply(products[:, :-1]).sum(axis=1)[indices]
        return np.asarray(distances)

    @cached_property
    def partial_distances(self) -> Floats:
        return np.asarray(np.einsum("ji,ji->i", self.whitened, self.whitened))

    @cached_property
    def distances(self) -> Floats:
        """Each row's a' inv(A'WA) a. Its leverage is that times its weight."""
        distances = self.equations.inverse_totals.repeat(self.design.levels.sizes)
        if self.design.sparse_count:
            distances += self._compute_sparse_distances()
        return np.minimum(distances * self.sqrt_weights**2 + self.partial_distances, 1e300)
