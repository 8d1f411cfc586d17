"""Wilcoxon rank regression, against linear programmes and closed forms."""

import numpy as np
import pytest
from helpers import assert_close, make_contaminated_data
from scipy.optimize import linprog
from scipy.stats import rankdata

import fastrobust as fr

pytestmark = pytest.mark.filterwarnings("ignore::fastrobust.WeakSupportWarning")
KINDS = ["normal", "skewed", "tied", "factor", "zeros"]


def make_data(kind, n, k, seed=0):
    rng = np.random.default_rng([seed, n, k])
    X, errors = rng.normal(size=(n, k)), rng.standard_t(2, n)
    if kind == "skewed":
        X = np.exp(2 * X)
        errors *= 1 + X[:, 0]
    if kind == "tied":
        X, errors = X.round(), errors.round()
    if kind == "factor":
        X = np.eye(k + 1)[rng.permutation(n) % (k + 1), 1:]
    y = 1 + X.sum(axis=1) + errors
    return X, np.where(rng.random(n) < 0.55, 0, y) if kind == "zeros" else y


def solve_pairwise_programme(X, y):
    """The slopes, and the least sum(abs(r[i] - r[j])), from the dual programme."""
    i, j = np.triu_indices(len(y), 1)
    result = linprog(y[j] - y[i], A_eq=(X[i] - X[j]).T, b_eq=np.zeros(X.shape[1]), bounds=(-1, 1))
    return -result.eqlin.marginals, -result.fun


def compute_dispersion(r):
    return np.sqrt(12) * (rankdata(r) / (len(r) + 1) - 0.5) @ r


def compute_hodges_lehmann(r):
    i, j = np.triu_indices(len(r))
    return np.median((r[i] + r[j]) / 2)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "k"), [(8, 1), (12, 4), (40, 2), (71, 6), (60, 20)])
def test_objective_equals_the_linear_programme(kind, n, k):
    X, y = make_data(kind, n, k)
    slopes, minimum = solve_pairwise_programme(X, y)
    fit = fr.fit(X, y, method="rank")
    assert fit.converged
    assert_close(fit.objective, np.sqrt(3) / (n + 1) * minimum, rtol=1e-10)
    assert_close(fit.objective, compute_dispersion(fit.residuals), rtol=1e-10)
    assert_close(fit.coef[0], compute_hodges_lehmann(y - X @ fit.coef[1:]), 1e-9)
    if kind in ("normal", "skewed"):  # the optimum is unique
        assert_close(fit.coef[1:], slopes, 1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_no_direction_improves_a_large_fit(kind):
    X, y = make_data(kind, 5000, 3)
    fit = fr.fit(X, y, method="rank")
    assert fit.converged
    minimum = compute_dispersion(fit.residuals)
    for direction in np.random.default_rng(0).normal(size=(20, 3)):
        assert compute_dispersion(fit.residuals + 1e-6 * X @ direction) > minimum * (1 - 1e-14)


@pytest.mark.parametrize("kind", KINDS)
def test_zero_is_a_subgradient_after_isolated_rows_are_omitted(kind):
    """From 256 rows on. The programme finds signs in [-1, 1] for the tied pairs."""
    X, y = make_data(kind, 600, 3)
    counts = np.random.default_rng(0).integers(1, 4, 600)
    fit = fr.fit(X, y, method="rank", freq_weights=counts)
    i, j = np.triu_indices(600, 1)
    A, gaps, weights = X[i] - X[j], fit.residuals[i] - fit.residuals[j], counts[i] * counts[j]
    is_near = np.abs(gaps) < 1e-8
    linear_term = (weights * np.sign(gaps) * ~is_near) @ A
    rows, inverse = np.unique(A[is_near], axis=0, return_inverse=True)
    limits = np.bincount(inverse, weights[is_near])
    bounds = np.column_stack([-limits, limits])
    assert fit.converged
    assert linprog(0 * limits, A_eq=rows.T, b_eq=-linear_term, bounds=bounds).success


def test_two_groups_give_the_median_of_their_differences():
    y = np.random.default_rng(0).exponential(size=32)
    fit = fr.fit(np.arange(32) >= 15, y, method="rank")
    assert_close(fit.coef[1], np.median(y[15:, None] - y[:15]), 1e-12)


def test_indicators_may_replace_the_intercept():
    X, y = make_contaminated_data(n=60)
    indicators = np.eye(3)[np.arange(60) % 3]
    fit = fr.fit(np.column_stack([X, indicators]), y, method="rank", intercept=False)
    expected = fr.fit(np.column_stack([X, indicators[:, 1:]]), y, method="rank")
    assert_close(fit.fitted, expected.fitted, 1e-9)


@pytest.mark.parametrize("weight_range", [1e-4, 5])
def test_a_weighted_fit_is_the_projection_of_one_with_a_constant(weight_range):
    X, y = make_contaminated_data(n=40)
    sqrt_weights = 1 + weight_range * np.random.default_rng(0).random(40)
    A, b = np.column_stack([np.ones(40), X]) * sqrt_weights[:, None], y * sqrt_weights
    fitted = A @ solve_pairwise_programme(A, b)[0]
    expected = np.linalg.lstsq(A, fitted + compute_hodges_lehmann(b - fitted))[0]
    assert_close(fr.fit(X, y, method="rank", weights=sqrt_weights**2).coef, expected, 1e-7)


def test_standard_errors_approach_the_normal_theory():
    X, y = make_contaminated_data(n=20_000, outlier_fraction=0)
    stderr = np.sqrt(np.diag(fr.fit(X, y, method="rank").cov("model")))
    assert_close(stderr, np.sqrt(np.pi / 3 / 20_000), rtol=0.03)


@pytest.mark.simulation
@pytest.mark.parametrize("n", [25, 100])
@pytest.mark.parametrize("distribution", ["normal", "laplace", "exponential"])
def test_slope_intervals_cover(n, distribution):
    rng = np.random.default_rng(0)
    errors = getattr(rng, distribution)(size=(3000, n))
    intervals = fr.fit_batch(rng.normal(size=(n, 3)), errors, method="rank", workers=1).conf_int()
    assert_close(np.mean(intervals[:, 1:].prod(axis=-1) < 0), 0.95, 0.025)


def test_drivers_agree_with_single_fits():
    X, y = make_contaminated_data()
    fit = fr.fit(X, y, method="rank")
    batch = fr.fit_batch(X, np.stack([y, -y]), method="rank")
    assert_close(batch.coef, [fit.coef, -fit.coef], 1e-10)
    assert_close(batch.stderr, [fit.stderr, fit.stderr], 1e-10)
    for kind in "pairs", "residual", "wild":
        replicates = fr.bootstrap(fit, kind=kind, n_resamples=200, rng=0, workers=1).distribution
        assert_close(np.median(replicates, axis=0)[1:], fit.coef[1:], 0.05)
        assert_close(replicates.std(axis=0)[1:], fit.stderr[1:], rtol=0.5)


def test_the_intercept_of_tied_residuals_is_their_hodges_lehmann_estimate():
    x = np.arange(40) % 5
    y = np.array([
        3, 2, 2, 1, 3, 3, 3, 3, -2, 2, 2, 2, 1, 2, 2, 2, 2, 3, 1, 3,
        2, 1, 2, 1, 3, -5, -6, -7, -5, -4, -6, -5, -6, -5, -6, -5, -7, -5, -6, -5,
    ])  # fmt: skip
    intercept, slope = fr.fit(x, y, method="rank").coef
    assert_close(intercept, fr.stats.hodges_lehmann(y - slope * x), 1e-9)
