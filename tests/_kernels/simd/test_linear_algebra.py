"""The Cholesky and Gram kernels, against NumPy, on both sides of every block size."""

import numpy as np
import pytest
from helpers import assert_close

from fastrobust._kernels.bindings import testing


def make_gram(p):
    x = np.random.default_rng(p).normal(size=(3 * p + 2, p))
    return x.T @ x


@pytest.mark.parametrize("p", [1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 41])
@pytest.mark.parametrize("right_side_count", [0, 1, 3])
def test_cholesky_factor_and_solves(p, right_side_count):
    gram, rng = make_gram(p), np.random.default_rng(0)
    right_sides, expected = rng.normal(size=(p, right_side_count)), np.linalg.cholesky(gram).T
    factor = np.hstack([gram, right_sides])
    factor[np.tril_indices(p, -1)] = np.nan  # the lower triangle must not be read
    assert testing.factor_cholesky(factor) == 0
    assert_close(np.triu(factor[:, :p], 1), np.triu(expected, 1), 1e-12)
    assert_close(1 / factor.diagonal(), expected.diagonal(), rtol=1e-13)
    assert_close(factor[:, p:], np.linalg.solve(expected.T, right_sides), 1e-12)
    for transposed in False, True:
        x = rng.normal(size=p)
        solution = np.linalg.solve(expected.T if transposed else expected, x)
        testing.solve_triangular(factor, x, transposed)
        assert_close(x, solution, 1e-12)


@pytest.mark.parametrize("dependent_index", [2, 4, 9])
def test_a_dependent_column_gets_a_zero_coefficient(dependent_index):
    x = np.random.default_rng(0).normal(size=(30, 11))
    x[:, dependent_index] = x[:, 0] - 3 * x[:, 1]
    factor, solution = x[:, :10].T @ x[:, :10], x[:, :10].T @ x[:, 10]
    assert testing.factor_cholesky(factor) == 1
    assert np.flatnonzero(factor.diagonal() == 0).tolist() == [dependent_index]
    testing.solve_triangular(factor, solution, True)
    testing.solve_triangular(factor, solution, False)
    expected = np.linalg.lstsq(np.delete(x[:, :10], dependent_index, axis=1), x[:, 10])[0]
    assert_close(solution, np.insert(expected, dependent_index, 0), 1e-12)


def test_the_pivot_threshold_is_relative_to_the_diagonal_or_the_floor():
    assert testing.factor_cholesky(1e-20 * make_gram(3)) == 0
    assert testing.factor_cholesky(1e-20 * make_gram(3), floor=1) == 3


@pytest.mark.parametrize("n", [1, 7, 8, 9, 255, 256, 257, 513, 1100])
@pytest.mark.parametrize("density", [1, 0.02])
def test_gram_matrices(n, density):
    rng = np.random.default_rng(n)
    for q in 2, 3, 4, 5, 10, 13, 25, 38:
        x = rng.normal(size=(n, q)) * (rng.random((n, q)) < density)
        weights, gram = rng.random(n), x.T @ x
        assert_close(np.triu(testing.compute_gram(x)), np.triu(gram), 1e-14 * (n + 10))
        weighted = np.triu(testing.compute_gram(x, weights))
        assert_close(weighted, np.triu(x.T * weights @ x), 1e-14 * (n + 10))
        rounded = np.triu(testing.compute_gram(x, float32=True))[:-1, :-1]
        assert_close(rounded, np.triu(gram)[:-1, :-1], 1e-6 * gram.max())
