"""Two-way clusters whose meat B1 + B2 - B12 is indefinite."""

import numpy as np
import pytest
from helpers import assert_close

import fastrobust as fr


def make_panel(unit_count, period_count, column_count, seed=0):
    """One row for each unit and period, with a random effect of each in X and y."""
    rng = np.random.default_rng(seed)
    units, periods = np.divmod(np.arange(unit_count * period_count), period_count)
    values = rng.normal(size=(len(units), column_count + 1))
    for codes in units, periods:
        values += 0.5 * rng.normal(size=(codes[-1] + 1, column_count + 1))[codes]
    return values[:, 1:], values[:, 0], np.column_stack([units, periods])


def compute_terms(X, y, clusters):
    """Least squares' one-way covariances V1 + V2, and V12, from the definition."""
    (n, p), influences = X.shape, np.linalg.pinv(X)
    scores = influences * (y - X @ influences @ y)
    terms = []
    for codes in *clusters.T, np.arange(n):
        sums = scores @ np.eye(codes[-1] + 1)[codes]
        terms.append(sums @ sums.T * (codes[-1] + 1) / codes[-1] * (n - 1) / (n - p))
    return terms[0] + terms[1], terms[2]


def add_indicators(X, clusters, factor_count):
    units, periods = (np.eye(codes[-1] + 1)[codes] for codes in clusters.T)
    return np.column_stack([X, units, periods[:, 1:]][: factor_count + 1])


@pytest.mark.parametrize("factor_count", [1, 2])
def test_nested_indicators_leave_the_slopes_their_exact_covariance(factor_count):
    X, y, clusters = make_panel(30, 12, 2)
    design = add_indicators(X, clusters, factor_count)
    total, intersection = compute_terms(design, y, clusters)
    assert np.linalg.eigvalsh(total - intersection)[0] < 0
    fit = fr.fit(design, y, method="ls", intercept=False, clusters=clusters)
    assert_close(fit.cov("cluster")[:2, :2], (total - intersection)[:2, :2], rtol=1e-9)


@pytest.mark.parametrize("method", ["ls", "huber"])
@pytest.mark.parametrize("kind", ["cr2", "cluster"])
@pytest.mark.parametrize("column_count", [2, 25])
def test_nested_indicators_equal_absorbed_factors(method, kind, column_count):
    X, y, clusters = make_panel(30, 12, column_count)
    options = {"method": method, "clusters": clusters, "cov": kind}
    fit = fr.fit(add_indicators(X, clusters, 2), y, intercept=False, **options)
    absorbed = fr.fit(X, y, absorb=clusters, **options)
    assert_close(fit.cov()[:2, :2], absorbed.cov()[:2, :2], rtol=1e-5)


@pytest.mark.parametrize("column_count", [3, 8, 30])
def test_only_the_negative_eigenvectors_keep_the_intersection(column_count):
    X, y, clusters = make_panel(8, 8, column_count, seed=1)
    root = np.linalg.cholesky(X.T @ X)
    total, intersection = (root.T @ term @ root for term in compute_terms(X, y, clusters))
    eigenvalues, eigenvectors = np.linalg.eigh(total - intersection)
    assert eigenvalues[0] < 0 < eigenvalues[-1]
    negative = eigenvectors[:, eigenvalues < 0] @ eigenvectors[:, eigenvalues < 0].T
    expected = (eigenvectors * eigenvalues.clip(0)) @ eigenvectors.T + negative @ total @ negative
    fit = fr.fit(X, y, method="ls", intercept=False, clusters=clusters)
    assert_close(root.T @ fit.cov("cluster") @ root, expected, 1e-9)


@pytest.mark.parametrize("method", ["ls", "huber", "lad"])
def test_the_covariance_is_equivariant(method):
    X, y, clusters = make_panel(9, 9, 8)
    transform = np.random.default_rng(0).normal(size=(8, 8)) * np.logspace(-3, 3, 8)
    options = {"method": method, "intercept": False, "clusters": clusters}
    transformed = fr.fit(X @ transform, y, **options).cov()
    assert_close(transform @ transformed @ transform.T, fr.fit(X, y, **options).cov(), 1e-7)


def test_a_negative_variance_does_not_become_zero():
    _, y, clusters = make_panel(6, 6, 0)
    y = y.reshape(6, 6) - 0.9 * y.reshape(6, 6).mean(axis=0)
    y = (y - 0.9 * y.mean(axis=1, keepdims=True)).ravel()
    total, intersection = compute_terms(np.ones((36, 1)), y, clusters)
    assert total < intersection
    fit = fr.fit(np.empty((36, 0)), y, method="ls", clusters=clusters)
    assert_close(fit.cov("cluster"), total, rtol=1e-9)
