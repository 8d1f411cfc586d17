"""One fit for each window."""

import tracemalloc

import numpy as np
import pytest
from helpers import (
    ALL,
    assert_close,
    ignore_exact_fits,
    make_contaminated_data,
    parametrize_methods,
)
from numpy.lib.stride_tricks import sliding_window_view

import fastrobust as fr


@parametrize_methods(ALL | {"theil-sen": fr.TheilSen(), "l1": fr.Lp(1)})
def test_each_window_equals_the_single_fit(method):
    X, y = make_contaminated_data(n=62, k=1 if method == fr.TheilSen() else 2)
    y[20] = np.nan
    name = "freq_weights" if method == fr.TheilSen() else "weights"
    weights, options = np.arange(62) % 5, {"method": method, "missing": "drop", "rng": 3}
    fits = fr.fit_rolling(X, y, window=40, step=4, **options, **{name: weights})
    assert fits.end_index.tolist() == [39, 43, 47, 51, 55, 59]
    for index, end in enumerate(fits.end_index):
        rows = slice(end - 39, end + 1)
        fit = fr.fit(X[rows], y[rows], **options, **{name: weights[rows]})
        expected = fit.to_frame()
        expected = expected if "stderr" in expected else expected[["coef"]]
        assert_close(fits.to_frame().loc[end][expected.columns], expected, 1e-10, 1e-10)
        assert_close(fits.scale[index], fit.scale, 1e-12)
        assert fits.n[index] == fit.n


@ignore_exact_fits
@pytest.mark.parametrize("method", ["lad", fr.Quantile(0.25), "huber"])
@pytest.mark.parametrize("window", [12, 40])
@pytest.mark.parametrize("is_tied", [False, True])
def test_the_previous_window_does_not_select_among_optima(method, window, is_tied):
    rng = np.random.default_rng(0)
    x, y = np.arange(1000.0), rng.normal(size=1000) + rng.normal(0, 10, 25).repeat(40)
    if is_tied:
        x, y = x % 5, y.round()
    fits = fr.fit_rolling(x, y, window=window, method=method)
    windows = sliding_window_view(x, window)[..., None], sliding_window_view(y, window)
    batch = fr.fit_batch(*windows, method=method)
    assert np.array_equal(fits.non_unique, batch.non_unique)
    assert_close(fits.coef, batch.coef, 1e-9)
    np.testing.assert_allclose(fits.stderr, batch.stderr, 1e-7)


def test_a_warm_start_saves_pivots_and_does_not_depend_on_the_workers():
    X, y = make_contaminated_data(n=3000)
    serial, parallel = (fr.fit_rolling(X, y, window=99, method="lad", workers=k) for k in (1, 3))
    assert np.array_equal(serial.coef, parallel.coef)
    assert np.array_equal(serial.n_iter, parallel.n_iter)
    cold = fr.fit_rolling(X, y, window=99, step=50, method="lad")
    assert serial.n_iter.mean() < 0.8 * cold.n_iter.mean()


def test_a_formula_with_a_gap_and_an_absent_level():
    X, y = make_contaminated_data(n=90, k=1)
    y[30:60] = np.nan
    data = {"x": X[:, 0], "y": y, "era": ["a"] * 75 + ["b"] * 15}
    with pytest.warns(fr.RobustWarning, match="1 TOO_FEW_ROWS"):
        fits = fr.fit_rolling("y ~ era + x", data, window=30, step=30, method="huber", cov=fr.HAC())
    assert fits.n.tolist() == [30, 0, 30]
    first = fr.fit(X[:30], y[:30], method="huber", cov=fr.HAC())
    np.testing.assert_allclose(fits.stderr[0], np.insert(first.stderr, 1, np.nan))
    assert np.isfinite(fits.stderr[2]).all()


def test_float32_rank_is_decided_in_each_window():
    X, y = make_contaminated_data(n=60)
    X = X.astype(np.float32)
    X[:30, 2] = X[:30, 0] / 3 + X[:30, 1]
    with pytest.warns(fr.RobustWarning, match="2 COLLINEAR"):
        fits = fr.fit_rolling(X, y, window=20, step=10, method="ls")
    assert np.isnan(fits.coef).any(axis=1).tolist() == [True, True, False, False, False]


def test_invalid_arguments_raise():
    X, y = make_contaminated_data()
    for changes, message in [
        ({"window": 101}, "at most the 100 rows"),
        ({"window": 4}, "exceed the 4 coefficients"),
        ({"step": 0}, "step must be"),
        ({"y": np.append(y[1:], np.nan)}, "missing value .* row 99"),
        ({"weights": np.full(100, np.inf)}, "weights is infinite"),
        ({"method": fr.LTS(h=50)}, "h must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            fr.fit_rolling(**{"X": X, "y": y, "window": 20} | changes)


def test_the_windows_are_not_copied():
    X, y = make_contaminated_data(n=4000)
    tracemalloc.start()
    try:
        fr.fit_rolling(X, y, window=500, method="ls", workers=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20 * (X.nbytes + y.nbytes)
