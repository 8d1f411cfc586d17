"""Ordinary data on which robust software tends to go wrong, against every method."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    ALL,
    HIGH_BREAKDOWN,
    ROBUST,
    assert_close,
    ignore_exact_fits,
    make_contaminated_data,
    parametrize_methods,
)
from oracles import HERE

import fastrobust as fr
from fastrobust.regression.methods.base import NoFormulaError

CODES = [1e9, 9.99e20, -1e300]
ignore_weak_support = pytest.mark.filterwarnings("ignore::fastrobust.WeakSupportWarning")


def assert_same_fit(fit, other, atol=1e-6):
    assert_close(fit.coef, other.coef, atol)
    assert_close(fit.scale, other.scale, atol)


def get_stderr(fit):
    """The standard errors. Only the methods listed here may lack them, and those give zeros."""
    if fit.method in (fr.LMS(), fr.LTS(), fr.Lp(np.inf)):
        with pytest.raises(NoFormulaError):
            _ = fit.stderr
        return np.zeros_like(fit.coef)
    assert fit.exact_fit or (fit.stderr > 0).all()
    return fit.stderr


@parametrize_methods(ALL)
@pytest.mark.parametrize(
    ("x_unit", "y_unit"),
    [(1, 1e-12), (1, 1e12), (1e-12, 1), (1e12, 1), ([1e-12, 1, 1e12], 1), (1e-140, 1e140)],
)
def test_units(method, x_unit, y_unit):
    X, y = make_contaminated_data()
    plain, scaled = fr.fit(X, y, method=method), fr.fit(X * x_unit, y * y_unit, method=method)
    inverse_units = np.r_[1, np.broadcast_to(x_unit, 3)] / y_unit
    assert_close(scaled.coef * inverse_units, plain.coef, 1e-6)
    assert_close(scaled.scale / y_unit, plain.scale, 1e-6)
    assert_close(get_stderr(scaled) * inverse_units, get_stderr(plain), 1e-6)


@parametrize_methods(ALL)
@pytest.mark.parametrize("own_ones", [False, True])
@pytest.mark.parametrize("epoch", [1.7e9, 1.7e15])
def test_timestamps_and_a_large_offset(method, own_ones, epoch):
    X, y = make_contaminated_data()
    X[:, 0], y = np.arange(100), np.round(y + 0.01 * np.arange(100) - X[:, 0], 6)
    plain = fr.fit(X, y, method=method)
    X[:, 0] += epoch
    if own_ones:
        X = np.column_stack([np.ones(100), X])
    fit = fr.fit(X, y + 1e9, method=method, intercept=not own_ones)
    assert_close(fit.coef[1:], plain.coef[1:], 1e-5)
    assert_close(fit.residuals, plain.residuals, 1e-4)
    assert_close(get_stderr(fit)[1:], get_stderr(plain)[1:], rtol=1e-4)


@parametrize_methods(ROBUST)
@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize("rows", [[0], [50], [99], list(range(20, 29))])
def test_a_missing_value_code_in_y(method, code, rows):
    X, y = make_contaminated_data()
    y[rows] = np.sign(code) * 1e8
    expected = fr.fit(X, y, method=method)
    y[rows] = code
    fit = fr.fit(X, y, method=method)
    assert_same_fit(fit, expected)
    assert_close(fit.fitted, expected.fitted, 1e-5)
    assert_close(get_stderr(fit), get_stderr(expected), 1e-6)
    assert_close(fit.r_squared, expected.r_squared, 1e-6)
    assert set(rows) <= set(fit.outliers)


@parametrize_methods(HIGH_BREAKDOWN)
@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize("index", [np.s_[50, 1], np.s_[50], np.s_[40:70, 0]])
def test_a_missing_value_code_in_x(method, code, index):
    X, y = make_contaminated_data()
    y += 10 * X[:, 0]  # or else thirty rows would rightly outweigh the slope
    X[index] = np.sign(code) * 1000
    expected = fr.fit(X, y, method=method)
    X[index] = code
    fit = fr.fit(X, y, method=method)
    assert_same_fit(fit, expected)
    assert_close(get_stderr(fit), get_stderr(expected), 1e-6)
    assert np.array_equal(fit.outliers, expected.outliers)
    assert_close(fit.fitted, fit.predict(), 1e-9, rtol=1e-9)


@parametrize_methods(HIGH_BREAKDOWN)
def test_a_fit_that_passes_through_a_code_is_consistent(method):
    X, y = make_contaminated_data(outlier_fraction=0)
    y -= X[:, 0]
    X[:30, 0] = 1e300
    fit = fr.fit(X, y, method=method)
    assert abs(fit.coef[1]) < 1e-299
    assert_close(fit.predict(), fit.fitted, 1e-9)


@pytest.mark.parametrize("method", ["ls", "huber"])
def test_a_code_that_the_method_cannot_ignore(method):
    X, y = make_contaminated_data()
    X[50, 1] = 9.99e20
    assert abs(fr.fit(X, y, method=method).residuals[50]) < 1e-6
    X[50, 1] = 1e300
    with pytest.raises(ValueError, match="code for a missing value"):
        fr.fit(X, y, method=method)


@parametrize_methods(ALL)
@pytest.mark.parametrize(("low", "high", "degree"), [(0, 20, 5), (-9, -3, 10), (1947, 1962, 3)])
def test_ill_conditioned_polynomials(method, low, high, degree):
    centred = np.sort(np.random.default_rng(0).integers(-1024, 1025, 100)) / 1024
    x = low + (high - low) * (centred + 1) / 2
    y = (
        np.sin(3 * centred)
        + 0.01 * make_contaminated_data(k=0)[1][np.random.default_rng(0).permutation(100)]
    )
    orthogonal = np.polynomial.legendre.legvander(centred, degree)[:, 1:]
    fit = fr.fit(x[:, None] ** np.arange(1, degree + 1), y, method=method)
    expected = fr.fit(orthogonal, y, method=method)
    if isinstance(method, fr.LTS | fr.LMS):  # two searches may end at different optima
        fit, expected = fit.initial or fit, expected.initial or expected
        assert isinstance(method, fr.LMS) or fit.objective < 1.1 * expected.objective
        kept = fit.robust_weights > 0
        refit = fr.LS() if isinstance(method, fr.LTS) else fr.Lp(np.inf)
        expected = fr.fit(orthogonal, y, method=refit, weights=kept)
    assert_close(fit.fitted, expected.fitted, 1e-3 * fit.scale)


def test_longley():
    """Against the values that NIST certifies."""
    table = np.loadtxt(HERE / "longley.csv", delimiter=",")
    fit = fr.fit(
        np.column_stack([table[:, 1:], range(1947, 1963)]), table[:, 0], method="ls", cov="model"
    )
    assert_close(fit.coef[:2], [-3482258.63459582, 15.0618722713733], rtol=1e-10)
    assert_close(fit.stderr[:2], [890420.383607373, 84.9149257747669], rtol=1e-9)


def assert_exact(fit, coef, off_plane):
    assert fit.exact_fit
    assert fit.converged
    assert fit.scale == 0
    assert_close(fit.coef, coef, 1e-8, rtol=1e-12)
    assert fit.outliers.tolist() == list(range(off_plane))
    assert np.isfinite([*fit.robust_weights, fit.objective]).all()
    expected = [np.nan] * (len(coef) + 1) if off_plane else [0] * len(coef) + [1]
    np.testing.assert_array_equal([*fit.stderr, fit.r_squared], expected)
    assert "Exact fit" in fit.summary()


@pytest.mark.parametrize(
    ("method", "off_plane"),
    [(method, 0) for method in ALL.values()]
    + [(method, 20) for method in ROBUST.values()]
    + [(method, 45) for method in HIGH_BREAKDOWN.values()],
    ids=str,
)
@pytest.mark.parametrize("n", [100, 5000])
@ignore_exact_fits
def test_rows_on_a_plane(method, off_plane, n):
    X, y = make_contaminated_data(n=n)
    off_plane = off_plane * n // 100
    y[off_plane:] = 0.1 + X[off_plane:] @ [0.3, -2, 1]
    assert_exact(fr.fit(X, y, method=method), [0.1, 0.3, -2, 1], off_plane)


@parametrize_methods(ALL)
def test_other_exact_fits(method):
    X, _ = make_contaminated_data()
    assert_exact(fr.fit(X, np.full(100, 0.1), method=method), [0.1, 0, 0, 0], 0)
    assert_exact(fr.fit(X, np.zeros(100), method=method), [0, 0, 0, 0], 0)
    powers = np.arange(21.0)[:, None] ** np.arange(1, 6)
    assert_exact(fr.fit(powers, 1 + powers.sum(axis=1), method=method), np.ones(6), 0)
    assert fr.fit(X, 1e9 + X @ [0.3, -2, 1], method=method).exact_fit


@parametrize_methods(ALL)
def test_tiny_errors_are_not_an_exact_fit(method):
    X, y = make_contaminated_data(outlier_fraction=0)
    errors = y - X.sum(axis=1)
    fit = fr.fit(X, X.sum(axis=1) + 1e-11 * errors, method=method)
    assert_close(fit.scale, 1e-11 * fr.fit(X, errors, method=method).scale, rtol=1e-3)


@parametrize_methods(HIGH_BREAKDOWN)
@ignore_exact_fits
def test_mostly_zeros(method):
    X, y = make_contaminated_data()
    y[30:] = 0
    assert_exact(fr.fit(X, y, method=method), [0, 0, 0, 0], 30)


def make_zero_inflated_data(n, zero_fraction):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    y = np.exp(0.3 * X[:, 0] + rng.normal(size=n))
    y[: int(zero_fraction * n)] = 0
    return X, y


@parametrize_methods({name: m for name, m in ALL.items() if isinstance(m, fr.M | fr.Rank)})
@pytest.mark.parametrize(("n", "zero_fraction"), [(200, 0.52), (200, 0.45), (8000, 0.55)])
@pytest.mark.filterwarnings("ignore:The fit is exact:fastrobust.RobustWarning")
def test_zero_inflated_fits_do_not_depend_on_row_order(method, n, zero_fraction):
    X, y = make_zero_inflated_data(n, zero_fraction)
    expected, rng = fr.fit(X, y, method=method), np.random.default_rng(0)
    for _ in range(100 if n == 200 else 5):
        order = rng.permutation(n)
        assert_same_fit(fr.fit(X[order], y[order], method=method), expected)


def test_theil_sen_treats_x_that_differ_by_rounding_as_tied():
    rng = np.random.default_rng(0)
    x = np.cos(2 * np.pi * np.arange(150) / 52)
    y = x + rng.normal(size=150)
    i, j = np.nonzero(x[:, None] - x > 1e-9)
    expected = np.median((y[i] - y[j]) / (x[i] - x[j]))
    for order in (rng.permutation(150) for _ in range(10)):
        assert_close(fr.fit(x[order], y[order], method="theil-sen").coef[1], expected, 1e-10)


@pytest.mark.parametrize("zero_fraction", [0.55, 0.62])
def test_huber_finds_the_solution_with_a_positive_scale(zero_fraction):
    X, y = make_zero_inflated_data(8000, zero_fraction)
    fit = fr.fit(X, y, method="huber")
    assert fit.scale > 0.1
    assert_close(fit.scale, np.median(abs(fit.residuals)) / 0.6745, rtol=1e-6)
    psi = np.clip(fit.residuals / fit.scale, -1.345, 1.345)
    assert_close([psi.mean(), *psi @ X / 8000], 0, 1e-7)


@parametrize_methods(ALL)
def test_collinear_columns_are_named(method):
    X, y = make_contaminated_data()
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    for column, message in [
        (frame.b, "Columns 'b', 'd' are collinear"),
        (0.1 * frame.a - frame.c + 3, "Columns 'Intercept', 'a', 'c', 'd' are collinear"),
        (frame.b + 1e9, "'b', 'd' are collinear"),
        (2.5, "'d' of X is constant.*intercept=False"),
        (0, "'d' of X is constant"),
    ]:
        with pytest.raises(ValueError, match=message):
            fr.fit(frame.assign(d=column), y, method=method)


@ignore_weak_support
@parametrize_methods(ALL)
@pytest.mark.parametrize("n", [100, 6000])
def test_rare_factor_levels_are_all_fitted(method, n):
    X, y = make_contaminated_data(n=n, outlier_fraction=0.1 if method in ROBUST.values() else 0)
    levels = np.zeros((n, 10))
    levels[-20:] = np.repeat(np.eye(10), 2, axis=0)
    effects = 50 * np.arange(1, 11)
    fit = fr.fit(np.column_stack([X, levels]), y + levels @ effects, method=method)
    assert_close(fit.coef[4:], effects, 8)


@parametrize_methods(ROBUST)
@pytest.mark.parametrize("size", [100, 1e20])
def test_a_level_of_outliers_is_named_and_harmless(method, size):
    X, y = make_contaminated_data()
    level = np.arange(100) >= 96
    y[96:] += size * np.array([1, -2, 3, -5])
    with pytest.warns(fr.WeakSupportWarning, match="'x4'"):
        fit = fr.fit(np.column_stack([X, level]), y, method=method)
    assert not fit.exact_fit
    if isinstance(method, fr.LMS):  # too unstable for any two of its fits to be close
        assert np.median(abs(fit.residuals[:96])) < 1
    else:
        assert_close(fit.coef[:4], fr.fit(X[:96], y[:96], method=method).coef, 0.3)


@parametrize_methods(ALL)
@ignore_exact_fits
def test_too_few_rows(method):
    X, y = make_contaminated_data()
    for n in 0, 1, 3, 4:
        with pytest.raises(ValueError, match=f"more rows than coefficients, but there are {n}"):
            fr.fit(X[:n], y[:n], method=method)
    with pytest.raises(ValueError, match="0 rows with weight"):
        fr.fit(X, y, method=method, weights=np.zeros(100))
    with pytest.raises(ValueError, match="X has 100 rows, but y has 99"):
        fr.fit(X, y[1:], method=method)
    fit = fr.fit(X[-5:], y[-5:], method=method)
    assert np.isfinite([*fit.coef, fit.scale]).all()
    assert "5 rows" in fit.summary()


@parametrize_methods(ALL)
@pytest.mark.parametrize("kind", ["weights", "freq_weights"])
def test_rows_of_weight_zero_have_no_effect(method, kind):
    X, y = make_contaminated_data()
    keep = np.arange(100) % 4 > 0
    X[4], y[8] = 1e200, -1e300
    fit, dropped = (
        fr.fit(X, y, method=method, **{kind: keep}),
        fr.fit(X[keep], y[keep], method=method),
    )
    assert_same_fit(fit, dropped, 1e-9)
    assert_close(get_stderr(fit), get_stderr(dropped), 1e-9)
    assert fit.n == 75
    assert_close(fit.fitted[12], dropped.predict(X[12])[0], 1e-9)
    assert keep[fit.outliers].all()


@parametrize_methods(ALL)
def test_frequency_weights_are_repeated_rows(method):
    X, y = make_contaminated_data(n=30, k=2)
    counts = np.random.default_rng(0).integers(0, 5, 30)
    fit = fr.fit(X, y, method=method, freq_weights=counts)
    repeated = fr.fit(np.repeat(X, counts, axis=0), np.repeat(y, counts), method=method)
    assert_same_fit(fit, repeated)
    assert_close(fit.objective, repeated.objective, rtol=1e-6)
    assert_close(get_stderr(fit), get_stderr(repeated), rtol=2e-3 if fit.initial else 1e-6)
    assert_close(fit.r_squared, repeated.r_squared, 1e-6)
    assert fit.df_residual == repeated.df_residual


@parametrize_methods(ALL)
def test_frequency_weights_on_many_rows(method):
    X, y = make_contaminated_data(n=3000)
    counts = np.random.default_rng(0).integers(0, 5, 3000)
    fit = fr.fit(X, y, method=method, freq_weights=counts)
    if isinstance(method, fr.LMS):
        squares = np.sort(np.repeat(fit.residuals, counts) ** 2)
        assert_close(fit.objective, squares[(counts.sum() - 1) // 2], rtol=1e-10)
    elif isinstance(
        method, fr.LTS
    ):  # the same objective function, though a search may end elsewhere
        fit, h = fit.initial or fit, counts.sum() // 2 + 2
        squares = np.sort(np.repeat(fit.residuals, counts) ** 2)
        assert_close(fit.objective, squares[:h].sum(), rtol=1e-10)
    else:
        X, y = np.repeat(X, counts, axis=0), np.repeat(y, counts)
        assert_same_fit(fit, fr.fit(X, y, method=method))


@parametrize_methods(ROBUST)
def test_huge_frequencies_cost_nothing(method):
    X, y = make_contaminated_data(outlier_fraction=0.6)
    fit = fr.fit(X, y, method=method, freq_weights=np.where(np.arange(100) < 60, 1, 10**12))
    assert_close(fit.coef, 1, 1.2)


@parametrize_methods(ALL)
def test_precision_weights_rescale_the_rows(method):
    X, y = make_contaminated_data(n=40)
    sqrt_weights = np.random.default_rng(0).uniform(0.3, 3, 40)
    fit = fr.fit(X, y, method=method, weights=sqrt_weights**2)
    A = np.column_stack([np.ones(40), X]) * sqrt_weights[:, None]
    rescaled = fr.fit(A, y * sqrt_weights, method=method, intercept=False)
    assert_same_fit(fit, rescaled)
    assert_close(fit.residuals * sqrt_weights, rescaled.residuals, 1e-5)
    assert_close(get_stderr(fit), get_stderr(rescaled), 1e-6)
    assert np.array_equal(fit.outliers, rescaled.outliers)


@parametrize_methods(ALL)
@pytest.mark.parametrize("row", [0, 37, 99])
def test_missing_and_infinite_values(method, row):
    X, y = make_contaminated_data()
    is_missing = np.zeros_like(X, bool)
    is_missing[row, 2] = True
    dropped = fr.fit(np.delete(X, row, 0), np.delete(y, row), method=method)
    for incomplete in [
        np.where(is_missing, np.nan, X),
        np.ma.array(X, mask=is_missing),
        np.where(is_missing, None, X).tolist(),
        pd.DataFrame(X, dtype="Float64").mask(is_missing),
        pd.DataFrame(np.where(is_missing, pd.NA, X)),
    ]:
        with pytest.raises(ValueError, match=f"X has a missing value .* row {row}, column 2"):
            fr.fit(incomplete, y, method=method)
        fit = fr.fit(incomplete, y, method=method, missing="drop")
        assert_same_fit(fit, dropped, 1e-12)
        assert_close(get_stderr(fit), get_stderr(dropped), 1e-12)
        assert np.flatnonzero(np.isnan(fit.residuals)).tolist() == [row]
        assert "1 more dropped" in fit.summary()
    for missing in "raise", "drop":
        with pytest.raises(ValueError, match=f"X is infinite at row {row}, column 2"):
            fr.fit(np.where(is_missing, np.inf, X), y, method=method, missing=missing)
    for value, message in (np.nan, "has a missing value"), (-np.inf, "is infinite"):
        with pytest.raises(ValueError, match=f"y {message}.* at row {row}"):
            fr.fit(X, np.where(is_missing[:, 2], value, y), method=method)


@parametrize_methods(ALL)
def test_any_array_gives_the_same_fit_and_is_not_modified(method):
    X, y = (np.round(8 * values) for values in make_contaminated_data())
    expected = fr.fit(X, y, method=method).coef
    unaligned = np.zeros(X.size * 8 + 1, np.uint8)[1:].view(float).reshape(X.shape)
    unaligned[:] = X
    X.flags.writeable = y.flags.writeable = False
    for x_form, y_form in [
        (X.astype(np.int16), y.astype(int)),
        (X.astype(np.float32), y.astype(">f8")),
        (X.tolist(), tuple(y)),
        (np.asfortranarray(X), y[:, None]),
        (np.repeat(X, 2, axis=1)[:, ::2], np.repeat(y, 2)[::2]),
        (X[::-1].copy()[::-1], y[::-1].copy()[::-1]),
        (unaligned, y),
        (pd.DataFrame(X).astype({0: int}), pd.Series(y)),
    ]:
        before = np.array(x_form), np.array(y_form)
        assert np.array_equal(fr.fit(x_form, y_form, method=method).coef, expected)
        assert np.array_equal(x_form, before[0])
        assert np.array_equal(y_form, before[1])
    assert_same_fit(fr.fit(X[:, 0], y, method=method), fr.fit(X[:, :1], y, method=method), 0)
    assert_same_fit(fr.fit(X > 0, y, method=method), fr.fit(1.0 * (X > 0), y, method=method), 0)


@parametrize_methods(HIGH_BREAKDOWN)
@pytest.mark.parametrize("bad", [np.s_[:7000], np.s_[-7000:], np.s_[::3]])
def test_outliers_in_a_block_or_a_pattern(method, bad):
    X, y = make_contaminated_data(n=20_000, outlier_fraction=0)
    order = np.argsort(X[:, 0])
    X, y = X[order], y[order]
    y[bad] += 30
    assert_close(fr.fit(X, y, method=method).coef, 1, 0.15)


@pytest.mark.parametrize("method", [fr.M(max_iter=2), fr.S(max_iter=1), fr.MM(max_iter=1)])
def test_the_iteration_limit_warns(method):
    with pytest.warns(fr.ConvergenceWarning) as caught:
        fit = fr.fit(*make_contaminated_data(), method=method)
    assert [warning.filename for warning in caught] == [__file__]
    assert not fit.converged
    assert "NOT converge" in fit.summary()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"q": 0.9}, TypeError, "unexpected keyword"),
        ({"method": "hubr"}, ValueError, "'huber'"),
        ({"method": fr.MM}, TypeError, r"fr.MM\(\)"),
        ({"method": fr.LTS(h=30)}, ValueError, "h must be from 50 to 100"),
        ({"method": fr.LTS(h=101)}, ValueError, "h must be from 50 to 100"),
        ({"missing": "ignore"}, ValueError, "missing"),
        ({"intercept": "no"}, TypeError, "intercept"),
        ({"workers": 0}, ValueError, "workers"),
        ({"weights": -np.ones(100)}, ValueError, "negative at row 0"),
        ({"weights": np.full(100, np.inf)}, ValueError, "weights is infinite at row 0"),
        ({"weights": np.ones(99)}, ValueError, "99 rows"),
        ({"freq_weights": np.full(100, 1.5)}, ValueError, "whole numbers"),
        ({"clusters": [1, 2]}, ValueError, "one label for each"),
        ({"clusters": ["a"] * 99 + [None]}, ValueError, "missing value at row 99"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        fr.fit(*make_contaminated_data(), **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda: fr.M(loss="huber"),
        lambda: fr.M(scale="proposal2", mad_constant=1.5),
        lambda: fr.M(scale=-1),
        lambda: fr.MM(efficiency=0.2),
        lambda: fr.S(breakdown=0.7),
        lambda: fr.LTS(h=10, fraction=0.6),
        lambda: fr.LTS(h=0.75),
    ],
)
def test_bad_methods(make):
    with pytest.raises((ValueError, TypeError), match=r"must|only|not both"):
        make()


def test_data_that_are_not_numbers():
    X, y = make_contaminated_data()
    frame = pd.DataFrame(X)
    for bad, message in [
        (X.astype(str), "holds text"),
        (X + 1j, "real numbers"),
        (frame.assign(city="Ghent"), "column 'city' of X holds"),
        (frame.assign(day=pd.date_range("2020", periods=100)), "column 'day' of X holds dates"),
        (frame.assign(kind=pd.Categorical(np.arange(100) % 3)), "column 'kind' of X holds"),
    ]:
        with pytest.raises(TypeError, match=message):
            fr.fit(bad, y)
    with pytest.raises(ValueError, match="different pandas indexes"):
        fr.fit(frame, pd.Series(y).sort_values())


@pytest.mark.filterwarnings("ignore::fastrobust.RobustWarning")
@parametrize_methods(ALL)
def test_combined_hard_inputs_give_a_fit_or_an_error(method):
    """Sizes on both sides of each change of algorithm, which also checks the workspaces."""
    rng = np.random.default_rng(0)
    for n in 5, 9, 33, 257, 449, 601, 1300, 2300:
        X, y = make_contaminated_data(n, n, k=rng.choice([0, 1, 3, min(7, n - 2)]))
        X, y = (X.round(), y.round()) if rng.random() < 0.5 else (np.exp(3 * X), y)
        options = {
            "weights": rng.choice([0, 1e-6, 1, 1e6], n),
            "freq_weights": rng.choice([0, 1, 50], n),
            "clusters": rng.integers(5, size=n),
        }
        options = {name: values for name, values in options.items() if rng.random() < 0.4}
        counts = options.get("freq_weights", np.ones(n)) * (options.get("weights", 1) > 0)
        design = np.column_stack([np.ones(n), X])[counts > 0]
        too_few_rows = counts.sum() <= design.shape[1]
        if too_few_rows or np.linalg.matrix_rank(design) < design.shape[1]:
            with pytest.raises(ValueError, match="rows" if too_few_rows else r"collinear|constant"):
                fr.fit(X, y, method=method, **options)
            continue
        fit = fr.fit(X, y, method=method, **options)
        assert np.isfinite([*fit.coef, fit.scale]).all()
        if n > 9:
            boot = fr.bootstrap(fit, kind="pairs", n_resamples=4, rng=0)
            assert np.isfinite(boot.distribution).all()


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("method", ["ls", "huber", "lad", "mm"])
def test_radial_basis_columns_are_not_extreme(method, intercept):
    x = np.linspace(-90, 90, 901)
    X = np.exp(-0.5 * (x / 1.5) ** 2)[:, None] * np.vander(x, 2)
    y = X @ [20, 100] + np.random.default_rng(0).normal(size=901)
    assert_close(fr.fit(X, y, method=method, intercept=intercept).coef[-2:], [20, 100], 1.5)
