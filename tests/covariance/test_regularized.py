import numpy as np
import pandas as pd
import pytest
from helpers import assert_close
from scipy import stats

import fastrobust as fr
from fastrobust.covariance import mrcd


def draw_normal(n, k, seed=0):
    return np.random.default_rng(seed).normal(size=(n, k))


def regularize(X, subset, rho):
    """The estimate for a subset, from its definition."""
    (n, k), scales = X.shape, fr.stats.qn(X)
    fraction = len(subset) / n
    consistency = fraction / stats.chi2.cdf(stats.chi2.ppf(fraction, k), k + 2)
    return rho * np.diag(scales**2) + (1 - rho) * consistency * np.cov(X[subset].T)


@pytest.mark.parametrize("shape", [(30, 80), (80, 10), (9, 1), (1200, 3)])
def test_satisfies_its_definition(shape):
    X = draw_normal(*shape) ** 3 * np.arange(1, shape[1] + 1)
    fit = mrcd(X)
    subset = np.flatnonzero(fit.support)
    assert_close(fit.covariance, regularize(X, subset, fit.regularization), 1e-9, 1e-9)
    assert_close(fit.location, X[subset].mean(axis=0), 1e-10)
    centred = X - fit.location
    squares = np.vecdot(centred, np.linalg.solve(fit.covariance, centred.T).T)
    assert_close(fit.distances**2, squares, rtol=1e-8)
    assert fit.distances[subset].max() <= fit.distances[~fit.support].min()


def test_agrees_with_covmrcd(r_cases):
    gaps, rho_errors = [], []
    for X, expected in r_cases:
        rho = expected["mrcd_regularization"]
        subsets = np.flatnonzero(mrcd(X, regularization=rho).support), expected["mrcd_support"]
        actual, peer = (np.linalg.slogdet(regularize(X, subset, rho))[1] for subset in subsets)
        gaps.append(actual - peer)
        rho_errors.append(abs(mrcd(X).regularization - rho))
    assert max(gaps) <= 1e-9
    assert max(rho_errors) < 1e-4


def test_octane(octane):
    fit = mrcd(octane)
    assert_close(fit.regularization, 0.7105, 0.001)
    # The rows that rrcov leaves out when the units are too large for its floor on the scales.
    assert (np.flatnonzero(~fit.support) + 1).tolist() == [3, 25, 26, 27, 35, 36, 37, 38, 39]
    assert (fit.outliers + 1).tolist() == [25, 26, 36, 37, 38, 39]


@pytest.mark.parametrize(("n", "k"), [(200, 5), (100, 40), (60, 200)])
def test_false_outlier_rate(n, k):
    rate = np.mean([len(mrcd(draw_normal(n, k, seed)).outliers) / n for seed in range(12)])
    assert 0.01 <= rate <= 0.08


@pytest.mark.parametrize("shape", [(100, 4), (30, 60)])
def test_units_offsets_and_codes(shape):
    X = draw_normal(*shape)
    X[7, 1] = 1e6
    expected = mrcd(X)
    for changed in X * np.logspace(-12, 12, shape[1]), X + 1e8:
        assert_close(mrcd(changed).distances, expected.distances, rtol=1e-5)
    X[7, 1] = 1e300
    assert_close(mrcd(X).covariance, expected.covariance, 1e-9)


def test_degenerate_data():
    X = draw_normal(40, 3)
    tied = np.where(np.arange(40)[:, None] < 32, 1.0, X)
    for data in np.c_[X, X], np.c_[X, np.arange(40) % 3 == 0], tied:
        assert np.linalg.eigvalsh(mrcd(data).covariance)[0] > 0
    assert mrcd(tied).outliers.tolist() == list(range(32, 40))
    incomplete = np.r_[X, [[np.nan, 0, 0]]]
    assert_close(mrcd(incomplete, missing="drop").distances[:-1], mrcd(X).distances)
    for data, options, message in [
        (pd.DataFrame(X).assign(level=1), {}, "'level' of X is constant"),
        (X, {"h": 20}, "h must be from 21 to 40"),
        (X, {"regularization": 1}, "regularization"),
        (np.r_[X, [[1e300, 1e300, 0]]], {"h": 41}, "extreme outlier"),
    ]:
        with pytest.raises(ValueError, match=message):
            mrcd(data, **options)
