"""Designs with many columns or many factor levels, which take paths of their own."""

import re
import warnings

import numpy as np
import pytest
from helpers import assert_close, ignore_exact_fits
from scipy.optimize import linprog

import fastrobust as fr


def wide(n=1100, k=70, correlation=0.0, levels=0):
    rng = np.random.default_rng(k)
    X = rng.normal(size=(n, k)) + correlation * rng.normal(size=(n, 1))
    indicators = rng.permutation(n)[:, None] % (levels or 1) == np.arange(1, levels)
    X = np.column_stack([X[:, : k // 2], indicators, X[:, k // 2 :]])
    return X, X.sum(axis=1) + rng.standard_t(3, n)


DESIGNS = pytest.mark.parametrize(
    "options",
    [
        *({"k": k} for k in (31, 32, 33)),
        *({"correlation": c} for c in (10, 90, 1e4)),
        {"k": 0, "levels": 100},
        {"k": 5, "levels": 61, "n": 517},
    ],
    ids=str,
)


@DESIGNS
@pytest.mark.parametrize("weighted", [False, True])
def test_least_squares_keeps_double_precision(options, weighted):
    X, y = wide(**options)
    w = np.linspace(1, 9, len(y)) if weighted else np.ones(len(y))
    basis = np.linalg.qr(np.column_stack([np.ones_like(y), X]) * w[:, None] ** 0.5)[0]
    fit = fr.fit(X, y, method="ls", weights=w if weighted else None)
    assert_close(fit.fitted * w**0.5, basis @ (basis.T @ (y * w**0.5)), 1e-13 * abs(y).max())


@DESIGNS
@pytest.mark.filterwarnings("ignore::fastrobust.WeakSupportWarning")
@pytest.mark.parametrize("loss", [fr.Huber(), fr.Bisquare()], ids=str)
def test_m_fits_solve_their_equations(options, loss):
    X, y = wide(**options)
    fit = fr.fit(X, y, method=fr.M(loss=loss))
    basis = np.linalg.qr(np.column_stack([np.ones_like(y), X]))[0]
    assert np.linalg.norm(basis.T @ loss.psi(fit.residuals / fit.scale)) < 2e-8 * len(y) ** 0.5


@pytest.mark.filterwarnings("ignore::fastrobust.WeakSupportWarning")
@pytest.mark.parametrize("tau", [0.5, 0.2])
@pytest.mark.parametrize("k", [0, 1, 12])
def test_quantile_fits_with_many_levels_are_optimal(k, tau):
    X, y = wide(n=480, k=k, levels=60)
    A = np.column_stack([np.ones_like(y), X])
    dual = linprog(-y, A_eq=A.T, b_eq=np.zeros(A.shape[1]), bounds=(tau - 1, tau))
    assert_close(fr.fit(X, y, method=fr.Quantile(tau)).objective, -dual.fun, rtol=1e-9)


@pytest.mark.parametrize("k", [40, 600])
def test_a_dependence_among_all_columns_is_found(k):
    X, y = wide(n=2 * k, k=k)
    with pytest.raises(ValueError, match="collinear"):
        fr.fit(X - X.mean(axis=1, keepdims=True), y, method="huber")


@pytest.mark.parametrize("value", [1e9, 1e25, 1e300])
def test_a_value_beyond_single_precision(value):
    X, y = wide(n=300, k=33)
    clean = fr.fit(X[1:], y[1:])
    X[0, 7] = value
    assert_close(fr.fit(X, y).coef, clean.coef, 0.05)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("column", [0, 30])
@pytest.mark.parametrize("weight", [None, 1e-30, 1e-300])
def test_values_that_are_not_finite_are_found(value, column, weight):
    X, y = wide(k=5, levels=50)
    X[1033, column] = value
    weights = weight and np.where(np.arange(len(y)) == 1033, weight, 1)
    with pytest.raises(ValueError, match=f"row 1033, column {column}"):
        fr.fit(X, y, method="huber", weights=weights)


@pytest.mark.parametrize("seed", range(20))
def test_weak_levels_are_those_that_a_plain_count_finds(seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(5), rng.permutation([2, 3, 4, 6, 300])))
    X, counts = 1.0 * (groups[:, None] == np.arange(1, 5)), np.ones(len(groups))
    counts[np.flatnonzero(groups == np.bincount(groups).argmax())[:5]] = 0
    y = rng.normal(size=len(groups)) * np.where(rng.random(len(groups)) < 0.35, 1000, 1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = fr.fit(X, y, method="lad", freq_weights=counts)
    rows, outliers = np.bincount(groups, counts), np.bincount(groups[fit.outliers], minlength=5)
    weak = (outliers > 0) & ((rows - outliers <= 1) | (2 * outliers > rows))
    told = re.findall(r"(\d+) of (\d+) rows", " ".join(str(each.message) for each in caught))
    assert sorted((int(a), int(b)) for a, b in told) == sorted(
        zip(outliers[weak], rows[weak], strict=True)
    )


def awkward(kind, n=900, k=36):
    rng = np.random.default_rng(1)
    X, y = wide(n=n, k=k)
    if kind == "ties":
        X, y = X.round(), y.round()
    elif kind == "rare levels":
        X[:, :12] = rng.permutation(n)[:, None] // 7 == np.arange(12)
        X[:, 12:], y = np.exp(X[:, 12:]), y * rng.standard_cauchy(n)
    elif kind == "mostly on a plane":
        y = np.where(rng.random(n) < 0.6, X.sum(axis=1), y)
    return X, y


@pytest.mark.filterwarnings("ignore::fastrobust.WeakSupportWarning")
@pytest.mark.parametrize("tau", [0.5, 0.95])
@pytest.mark.parametrize("counted", [False, True])
@pytest.mark.parametrize("kind", ["plain", "ties", "rare levels", "mostly on a plane"])
@ignore_exact_fits
def test_quantile_fits_from_a_smoothed_start_are_optimal(kind, counted, tau):
    X, y = awkward(kind)
    counts = 1 + counted * (np.arange(len(y)) % 3) ** 2
    A = np.column_stack([np.ones_like(y), X])
    bounds = counts[:, None] * [tau - 1, tau]
    dual = linprog(-y, A_eq=A.T, b_eq=np.zeros(A.shape[1]), bounds=bounds)
    fit = fr.fit(X, y, method=fr.Quantile(tau), freq_weights=counts)
    assert_close(fit.objective, -dual.fun, rtol=1e-9)
