"""LMS, GM, the Chebyshev fit and Theil-Sen."""

import itertools

import numpy as np
import pytest
from helpers import assert_close, ignore_exact_fits, load_dataset, make_contaminated_data
from oracles import answers
from oracles.cases import regressions
from scipy import stats
from scipy.interpolate import BSpline
from scipy.optimize import linprog

import fastrobust as fr


def test_lms_is_no_worse_than_lqs():
    for case, (X, y) in regressions().items():
        fit = fr.fit(X, y, method="lms")
        assert_close(fit.objective, np.sort(fit.residuals**2)[(len(y) - 1) // 2], rtol=1e-9)
        assert fit.objective <= max(answers("classical")[case]["lms_objectives"]) * (1 + 1e-8), case


@pytest.mark.parametrize("seed", range(20))
def test_an_lms_line_equals_brute_force(seed):
    X, y = make_contaminated_data(seed, n=41, k=1)
    i, j = np.triu_indices(41, 1)
    slopes = (y[i] - y[j]) / (X[i, 0] - X[j, 0])
    offsets = np.sort(y - slopes[:, None] * X[:, 0], axis=1)
    min_half_width = (offsets[:, 20:] - offsets[:, :21]).min() / 2
    assert_close(fr.fit(X, y, method="lms").objective, min_half_width**2, rtol=1e-8)


@pytest.mark.parametrize("kind", ["mallows", "schweppe"])
def test_gm_bounds_the_influence_of_leverage_points(kind):
    X, y = make_contaminated_data(outlier_fraction=0)
    X[:10, 0] += 50
    fit = fr.fit(X, y, method=fr.GM(kind=kind))
    assert abs(fr.fit(X, y, method="huber").coef[1]) < 0.1
    assert_close(fit.coef, 1, 0.3)
    scores = fit.robust_weights * fit.residuals
    assert_close(np.column_stack([np.ones(100), X]).T @ scores, 0, 1e-5)
    assert fit.scale == fr.fit(X, y, method="s").scale


def test_only_schweppe_keeps_good_leverage_points():
    X, y = make_contaminated_data(outlier_fraction=0)
    X[0] = 8, 0, 0
    y[0] = fr.fit(X[1:], y[1:], method=fr.GM(kind="schweppe")).predict(X[:1])[0]
    assert fr.fit(X, y, method=fr.GM(kind="schweppe")).robust_weights[0] == 1
    assert fr.fit(X, y, method="gm").robust_weights[0] < 0.2


def test_gm_takes_leverage_from_continuous_columns_only():
    X, y = make_contaminated_data(outlier_fraction=0)
    rare = np.arange(100) < 8
    fit = fr.fit(np.column_stack([X, rare]), y, method="gm")
    assert np.median(fit.robust_weights[rare]) == 1
    assert fr.fit(*load_dataset("hbk"), method="gm").robust_weights[:14].max() < 0.05


def test_gm_leverage_weights_solve_their_definition():
    X, y = make_contaminated_data(n=700)
    X[:30, 0] += 8
    X[-5:, 1] *= 6
    fit = fr.fit(X, y, method="gm")
    weights = fit.robust_weights / fr.Huber().weight(fit.residuals / fit.scale)
    combined = weights * fr.Bisquare(4.685).weight(fit.initial.residuals / fit.scale)
    centred = X - np.average(X, axis=0, weights=combined)
    squared_distances = np.sum(
        centred @ np.linalg.inv(np.cov(X.T, aweights=combined, ddof=0)) * centred, axis=1
    )
    is_downweighted = weights < 1 - 1e-9
    cutoffs = (weights * squared_distances)[is_downweighted]
    assert_close(cutoffs, cutoffs[0], rtol=1e-5)
    assert_close(cutoffs[0], stats.chi2.ppf(0.95, 3), rtol=0.01)
    assert squared_distances[~is_downweighted].max() <= cutoffs[0] * (1 + 1e-5)


@pytest.mark.parametrize("kind", ["mallows", "schweppe"])
@pytest.mark.parametrize("basis", ["fourier", "polynomial", "spline"])
def test_gm_is_accurate_on_columns_that_lie_on_a_curve(basis, kind):
    rng = np.random.default_rng(0)
    x = np.arange(520) % 52 / 52 if basis == "fourier" else rng.uniform(size=520)
    if basis == "fourier":
        X = np.exp(2j * np.pi * np.outer(x, np.arange(1, 7))).view(float)
    elif basis == "polynomial":
        X = np.vander(x, 6)[:, :-1]
    else:
        X = BSpline.design_matrix(x, np.clip(np.arange(-3, 10) / 6, 0, 1), 3).toarray()[:, 1:]
    fit = fr.fit(X, rng.normal(size=520), method=fr.GM(kind=kind))
    # Least squares has a mean squared error of p / n.
    assert np.mean(fit.fitted**2) < 3 * (X.shape[1] + 1) / 520


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("degrees", [0.7, 1])
def test_chebyshev_fit_is_optimal_on_heavy_tailed_x(degrees, seed):
    rng = np.random.default_rng(seed)
    X, errors = rng.standard_t(degrees, (1000, 3)), rng.normal(size=1000)
    fit = fr.fit(X, X.sum(axis=1) + errors, method=fr.Lp(np.inf))
    A = np.column_stack([np.ones(1000), X / abs(X).max(axis=0)])
    constraints = np.column_stack([np.vstack([A, -A]), -np.ones(2000)])
    optimum = linprog(np.eye(5)[4], constraints, np.r_[errors, -errors], bounds=(None, None))
    assert fit.converged
    assert_close(fit.objective, optimum.fun, rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "n"),
    list(itertools.product(["plain", "grid", "decimals", "zeros", "codes"], [3, 20, 121, 1500])),
)
@ignore_exact_fits
def test_theil_sen_equals_scipy(kind, n):
    rng = np.random.default_rng(n)
    x = rng.normal(size=n)
    y = x + rng.standard_t(2, n)
    if kind == "grid":
        x, y = (3 * x).round(), y.round()
    elif kind == "decimals":
        x, y = x.round(1), y.round(1)
    elif kind == "zeros":
        y[rng.random(n) < 0.75] = 0
    elif kind == "codes":
        y[: n // 5] = 1e20
    line = stats.theilslopes(y, x, method="joint")
    assert_close(fr.fit(x, y, method="theil-sen").coef, [line.intercept, line.slope], 1e-12)


def test_theil_sen_between_two_large_groups_of_equal_slopes():
    x = np.repeat([0, 1, 1], 400)
    y = np.repeat([0, 1, 2], 400)
    assert fr.fit(x, y, method="theil-sen").coef[1] == 1.5


@ignore_exact_fits
def test_theil_sen_on_hard_inputs():
    X, y = make_contaminated_data(k=1)
    x = np.arange(100.0)
    counts = np.arange(100) % 3

    def slope(x, y, **options):
        return fr.fit(x, y, method="theil-sen", **options).coef[-1]

    assert_close(slope(1e-12 * X, 1e12 * y), 1e24 * slope(X, y), rtol=1e-12)
    assert_close(slope(x + 1.7e9, y + 1e9), slope(x, y), 1e-7)
    assert_close(
        slope(np.column_stack([np.full(100, 2), X]), y, intercept=False), slope(X, y), 1e-14
    )
    assert_close(slope(X, y, freq_weights=counts), slope(X.repeat(counts), y.repeat(counts)), 1e-14)
    assert_close(slope(X, np.where(x == 50, 1e300, y)), slope(X, np.where(x == 50, 1e9, y)), 1e-14)
    assert_close(slope(np.where(x == 50, 1e300, x), y), slope(np.where(x == 50, 1e12, x), y), 1e-9)
    assert fr.fit(x, np.where(x < 20, y, 0.1 * x), method="theil-sen").exact_fit
    for options in {"intercept": False}, {"weights": 1 + x}:
        with pytest.raises(ValueError, match=f"Theil-Sen .*{next(iter(options))}"):
            slope(X, y, **options)
    with pytest.raises(ValueError, match="1 column; got 3"):
        slope(*make_contaminated_data())
    with pytest.raises(ValueError, match="constant"):
        slope(np.ones(100), y)


@ignore_exact_fits
def test_lms_ends_on_a_few_rows_that_it_fits_exactly():
    assert fr.fit(
        [0.3, 1.1, -0.7], [1e20, 2, 0.1], method="lms", freq_weights=[2, 50, 50]
    ).exact_fit


@pytest.mark.parametrize("kind", ["mallows", "schweppe"])
def test_standard_errors_do_not_depend_on_how_extreme_a_predictor_is(kind):
    X, y = make_contaminated_data(n=200)
    stderrs = []
    for value in 1e12, 1e100, 1e300:
        X[50, 1] = value
        stderrs.append(fr.fit(X, y, method=fr.GM(kind=kind)).stderr)
    assert_close(stderrs[1:], [stderrs[0]] * 2, rtol=1e-5)
