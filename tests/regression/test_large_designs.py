"""The paths that only many rows take, checked against each estimator's definition."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import ALL, assert_close, make_contaminated_data, parametrize_methods

import fastrobust as fr

ROW_COUNT = 30_001
CASES = ["outliers", "skewed", "tied", "leverage", "rare level", "sorted"]
CASES += ["weights", "extreme weights", "counts", "extreme weights and counts"]


def make_case(case, column_count):
    rng = np.random.default_rng(column_count)
    X, errors, options = rng.normal(size=(ROW_COUNT, column_count)), rng.normal(size=ROW_COUNT), {}
    errors[::10] += 10
    if case == "skewed":
        errors = np.exp(rng.normal(size=ROW_COUNT))
    elif case == "tied":
        X, errors = X.round(), (2 * errors).round()
    elif case == "leverage":
        X = rng.standard_cauchy(X.shape)
    elif case == "rare level":
        X[:, 0] = np.arange(ROW_COUNT) % 5000 == 7
    elif case == "sorted":
        errors.sort()
    elif case == "weights":
        options["weights"] = rng.lognormal(size=ROW_COUNT)
    elif "extreme weights" in case:
        options["weights"] = 10 ** rng.uniform(-6, 6, ROW_COUNT)
    if "counts" in case:
        options["freq_weights"] = rng.integers(0, 4, ROW_COUNT)
    return X, 1 + X.sum(axis=1) + errors, options


def compute_weighted_rows(X, y, fit, options):
    """The design and the residuals, times sqrt(weights) and repeated by their counts."""
    design = np.column_stack([np.ones(len(y)), X])
    rows = np.column_stack([design, y - design @ fit.coef])
    rows *= np.sqrt(options.get("weights", np.ones(len(y))))[:, None]
    rows = rows.repeat(options.get("freq_weights", 1), axis=0)
    return rows[:, :-1], rows[:, -1]


def measure_step(design, scores):
    """The root mean square change of the fitted values in a least-squares step."""
    return np.sqrt(np.mean((design @ np.linalg.lstsq(design, scores)[0]) ** 2))


@pytest.mark.parametrize("column_count", [1, 9])
@pytest.mark.parametrize("case", CASES)
def test_huber_solves_its_equations(case, column_count):
    X, y, options = make_case(case, column_count)
    fit = fr.fit(X, y, method="huber", **options)
    design, residuals = compute_weighted_rows(X, y, fit, options)
    tuning = 1.345
    assert_close(fit.scale, np.median(np.abs(residuals)) / 0.6745, rtol=1e-4)
    assert measure_step(design, np.clip(residuals / fit.scale, -tuning, tuning)) < 1e-8


@pytest.mark.parametrize("scale", ["mad", 1.0])
@pytest.mark.parametrize("case", ["outliers", "extreme weights"])
def test_the_refined_start_leaves_few_reweighting_steps(case, scale):
    X, y, options = make_case(case, 9)
    assert fr.fit(X, y, method=fr.M(scale=scale), **options).n_iter <= 4


@pytest.mark.parametrize("tau", [0.5, 0.9])
@pytest.mark.parametrize("case", ["outliers", "skewed", "leverage", "sorted", "weights"])
def test_a_quantile_fit_has_feasible_dual_variables(case, tau):
    X, y, options = make_case(case, 4)
    fit = fr.fit(X, y, method=fr.Quantile(tau), **options)
    design, residuals = compute_weighted_rows(X, y, fit, options)
    basis, others = np.split(np.argsort(np.abs(residuals)), [5])
    gradient = (tau - (residuals[others] < 0)) @ design[others]
    duals = np.linalg.solve(design[basis].T, -gradient)
    assert np.abs(residuals[basis]).max() < 1e-9
    assert np.all((tau - 1 <= duals) & (duals <= tau))


@pytest.mark.parametrize("case", CASES)
def test_least_squares_residuals_are_orthogonal_to_the_design(case):
    X, y, options = make_case(case, 4)
    fit = fr.fit(X, y, method="ls", **options)
    design, residuals = compute_weighted_rows(X, y, fit, options)
    assert measure_step(design, residuals) < 1e-12 * fit.scale
    assert_close(fit.scale**2, residuals @ residuals / (len(residuals) - 5), rtol=1e-12)


@parametrize_methods(ALL)
@pytest.mark.parametrize("has_options", [False, True])
def test_float32_is_read_as_its_float64_value(method, has_options):
    X, y = make_contaminated_data(n=700, k=3)
    X = X.astype(np.float32)
    options = {"freq_weights": np.arange(700) % 3} if has_options else {}
    expected = fr.fit(X.astype(float), y, method=method, **options)
    fit = fr.fit(X, y, method=method, **options)
    assert np.array_equal(fit.coef, expected.coef)
    assert np.array_equal(fit.fitted, expected.fitted)
    assert np.array_equal(fit.predict(), expected.predict())


@pytest.mark.parametrize(
    "arrange",
    [np.asfortranarray, lambda X: X[::-1].copy()[::-1], pd.DataFrame, pl.DataFrame],
    ids=["column-major", "reversed", "pandas", "polars"],
)
def test_float32_layouts_give_one_fit(arrange):
    X, y = make_contaminated_data(n=700, k=3)
    X = np.column_stack([X, np.ones(700)]).astype(np.float32)
    options = {"method": "huber", "intercept": False}
    fit, expected = fr.fit(arrange(X), y, **options), fr.fit(X.astype(float), y, **options)
    assert np.array_equal(fit.coef, expected.coef)
    assert np.array_equal(fit.stderr, expected.stderr)


def test_float32_errors_name_the_row():
    X, y = make_contaminated_data(n=700, k=3)
    X = X.astype(np.float32)
    X[650, 1] = np.inf
    with pytest.raises(ValueError, match="infinite at row 650, column 1"):
        fr.fit(X, y)
