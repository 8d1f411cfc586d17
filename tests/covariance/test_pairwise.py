import numpy as np
import pytest
from helpers import assert_close

from fastrobust.covariance import ogk


def draw_normal(n=100, k=3):
    return np.random.default_rng(0).normal(size=(n, k))


def test_equals_covogk(r_cases):
    for X, expected in r_cases:
        fit, scales = ogk(X), X.std(axis=0)
        assert_close((fit.initial.location - expected["ogk_location"]) / scales, 0, 1e-9)
        difference = fit.initial.covariance - expected["ogk_covariance"]
        assert_close(difference / np.outer(scales, scales), 0, 1e-9)
        assert np.flatnonzero(fit.support).tolist() == expected["ogk_support"]


def test_consistent_at_the_normal():
    covariance = np.array([[1, 0.8, 0], [0.8, 1, 0.3], [0, 0.3, 1]])
    fit = ogk(draw_normal(50_000) @ np.linalg.cholesky(covariance).T)
    assert_close([fit.covariance, fit.initial.covariance], [covariance] * 2, 0.03)
    assert_close(len(fit.outliers) / 50_000, 0.025, 0.003)


@pytest.mark.parametrize(("n", "k"), [(50, 5), (100, 20)])
def test_false_outlier_rate(n, k):
    samples = np.random.default_rng(1).normal(size=(60, n, k))
    assert_close(np.mean([len(ogk(X).outliers) / n for X in samples]), 0.025, 0.012)


def test_units_offsets_codes_and_workers():
    X = draw_normal(200, 30)
    X[7, 1] = 1e9
    expected = ogk(X, workers=1)
    assert np.array_equal(ogk(X, workers=3).distances, expected.distances)
    for changed in X * np.logspace(-12, 12, 30), X + 1e8:
        assert_close(ogk(changed).distances, expected.distances, rtol=1e-6)
    X[7, 1] = 1e300
    assert_close(ogk(X).covariance, expected.covariance, 1e-9)


def test_degenerate_data():
    X = draw_normal()
    for column in X[:, 0] - 2 * X[:, 1], np.full(100, 0.1):
        data = np.c_[X, column]
        fit = ogk(data)
        assert_close(data @ fit.hyperplane.normal, fit.hyperplane.offset, 1e-10)
    assert len(ogk(np.c_[X, np.arange(100) % 2]).outliers) < 10
    X[:70] = 1, 2, 3
    assert ogk(X).outliers.tolist() == list(range(70, 100))
    with pytest.raises(ValueError, match="at least 22"):
        ogk(draw_normal(20, 10))
