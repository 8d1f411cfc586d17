"""One fit for each group."""

import pickle
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import ALL, assert_close, make_contaminated_data, parametrize_methods

import fastrobust as fr

SCALAR_FIELDS = "coef", "scale", "objective", "n", "converged", "exact_fit", "non_unique"


def make_grouped_data(sizes=(25, 60, 14, 41), k=2):
    X, y = make_contaminated_data(n=sum(sizes), k=k)
    labels = np.repeat(10 * np.arange(len(sizes))[::-1], sizes)
    return X, y, np.random.default_rng(1).permutation(labels)


def make_factor_frame():
    X, y, by = make_grouped_data((45, 45, 45, 45), k=1)
    data = pd.DataFrame({"x": X[:, 0], "y": y, "g": by, "site": np.resize(list("abc"), 180)})
    data.loc[(data.g == 0) & (data.site == "b"), "site"] = "c"
    data.loc[(data.g == 10) & (data.site == "a"), "site"] = "b"
    data.loc[data.g == 20, "site"] = "c"
    return data


@parametrize_methods(ALL | {"theil-sen": fr.TheilSen()})
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.filterwarnings("ignore::fastrobust.WeakSupportWarning")
def test_each_group_equals_the_single_fit(method, is_weighted):
    X, y, by = make_grouped_data(k=1 if method == fr.TheilSen() else 2)
    rows = {"freq_weights": np.arange(140) % 4} if is_weighted else {}
    if is_weighted:
        y[7] = np.nan
        rows |= {} if method == fr.TheilSen() else {"weights": np.linspace(0, 2, 140)}
    options = {"method": method, "rng": 5, "missing": "drop"}
    fits = pickle.loads(pickle.dumps(fr.fit_groups(X, y, by=by, **options, **rows)))
    assert fits.keys.tolist() == [0, 10, 20, 30]
    for index, key in enumerate(fits.keys):
        mask = by == key
        fit = fr.fit(X[mask], y[mask], **options, **{k: v[mask] for k, v in rows.items()})
        for name in SCALAR_FIELDS:
            assert np.array_equal(getattr(fits, name)[index], getattr(fit, name)), name
        for name in "fitted", "residuals", "robust_weights":
            np.testing.assert_array_equal(getattr(fits, name)[mask], getattr(fit, name))
        expected = fit.to_frame()
        expected = expected if "stderr" in expected else expected[["coef"]]
        pd.testing.assert_frame_equal(fits.to_frame().loc[key][expected.columns], expected)
        if "stderr" in expected:
            assert_close(fits.stderr[index], fit.stderr, rtol=1e-12)
            assert_close(fits.pvalues[index], fit.pvalues, rtol=1e-9)
            assert_close(fits.conf_int(0.9)[index], fit.conf_int(0.9), 1e-10)
        else:
            with pytest.raises(ValueError, match="bootstrap"):
                _ = fits.stderr


@pytest.mark.parametrize("cov", ["hc3", "model", "plain", "sandwich", fr.HAC(), fr.HAC(3)])
def test_kinds_of_covariance(cov):
    X, y, by = make_grouped_data()
    fits = fr.fit_groups(X, y, by=by, method="huber", cov=cov)
    for index, key in enumerate(fits.keys):
        fit = fr.fit(X[by == key], y[by == key], method="huber", cov=cov)
        assert_close(fits.conf_int()[index], fit.conf_int(), 1e-10)


@pytest.mark.parametrize("kind", ["robust", "mle"])
def test_generalised_linear_models(kind):
    X, _, by = make_grouped_data((70, 90))
    y = np.random.default_rng(0).poisson(np.exp(1 + X[:, 0] / 2))
    method = fr.GLM("poisson", method=kind)
    fit = fr.fit_glm(X[by == 0], y[by == 0], family="poisson", method=kind)
    groups = fr.fit_groups(X, y, by=by, method=method)
    assert_close(groups.conf_int()[0], fit.conf_int(), 1e-10)
    assert_close(groups.fitted[by == 0], fit.fitted, 1e-10)
    order = np.argsort(-by, kind="stable")
    windows = fr.fit_rolling(X[order], y[order], window=90, step=70, method=method)
    assert_close(windows.conf_int()[1], fit.conf_int(), 1e-10)
    batch = fr.fit_batch(X, [np.where(by == 0, y, np.nan), y], method=method, missing="drop")
    assert_close(batch.conf_int()[0], fit.conf_int(), 1e-6)
    assert_close(batch.predict()[0], fit.predict(X), rtol=1e-6)


def test_a_group_with_fewer_rows_than_lags_has_no_standard_errors():
    X, y, by = make_grouped_data()
    fits = fr.fit_groups(X, y, by=by, method="huber", cov=fr.HAC(20))
    assert np.isnan(fits.stderr).any(axis=1).tolist() == (fits.n <= 20).tolist()


@pytest.mark.parametrize("library", [pd, pl])
def test_a_formula_with_several_key_columns(library):
    X, y, by = make_grouped_data((60, 60), k=1)
    side = np.resize(["right", "left"], 120).tolist()
    side[3] = None
    columns = {"x": X[:, 0], "y": y, "g": by, "side": side, "w": np.linspace(1, 2, 120)}
    options = {"method": "huber", "weights": "w"}
    fits = fr.fit_groups("y ~ x", library.DataFrame(columns), by=["side", "g"], **options)
    assert fits.keys.tolist() == [("left", 0), ("left", 10), ("right", 0), ("right", 10)]
    assert fits.to_frame().index.names == ["side", "g", "term"]
    assert np.flatnonzero(np.isnan(fits.residuals)).tolist() == [3]
    for index, (_, rows) in enumerate(pd.DataFrame(columns).groupby(["side", "g"])):
        assert np.array_equal(fits.coef[index], fr.fit("y ~ x", rows, **options).coef)


def test_sorted_and_shuffled_rows_agree():
    X, y, by = make_grouped_data()
    order = np.argsort(by, kind="stable")
    shuffled = fr.fit_groups(np.asfortranarray(X), y, by=by.astype(str))
    ordered = fr.fit_groups(X[order], y[order], by=by[order])
    assert np.array_equal(shuffled.coef, ordered.coef)
    assert np.array_equal(shuffled.residuals[order], ordered.residuals)


@pytest.mark.parametrize("method", ["ls", "huber", "mm"])
@pytest.mark.filterwarnings("ignore::fastrobust.WeakSupportWarning")
def test_an_absent_level_costs_only_the_coefficients_that_it_defines(method):
    data = make_factor_frame()
    fits = fr.fit_groups("y ~ site + x", data, by="g", method=method)
    assert not fits.status.any()
    expected_missing = [[0, 1, 0, 0], [1, 1, 1, 0], [1, 1, 1, 0], [0, 0, 0, 0]]
    assert np.isnan(fits.coef).tolist() == np.isnan(fits.stderr).tolist() == expected_missing
    for index, (key, rows) in enumerate(data.groupby("g")):
        fit = fr.fit("y ~ x" if key == 20 else "y ~ site + x", rows, method=method)
        actual = fits.to_frame().loc[key].dropna()
        expected = fit.to_frame().loc[actual.index]
        assert_close(actual[expected.columns], expected, 1e-6)
        assert_close(fits.residuals[data.g == key], fit.residuals, 1e-6)
        assert_close(fits.scale[index], fit.scale, 1e-6)


@pytest.mark.parametrize(
    "terms", ["site * x", "0 + site + x", "x + C(site, contr.sum)", "site + t"]
)
def test_exactly_the_estimable_coefficients_are_reported(terms):
    rng = np.random.default_rng(0)
    by = np.repeat(np.arange(150), rng.integers(3, 12, 150))
    n = len(by)
    data = pd.DataFrame({"x": rng.normal(size=n), "y": rng.normal(size=n)})
    data = data.assign(site=rng.choice(list("abcd"), n), t=rng.choice(list("uvw"), n))
    with pytest.warns(fr.RobustWarning, match="TOO_FEW_ROWS"):
        fits = fr.fit_groups(f"y ~ {terms}", data, by=by, method="ls")
    design = fr.fit(f"y ~ {terms}", data, method="ls")._sample.encoding.encode(data)
    for key in fits.keys:
        x, y = design[by == key], data.y[by == key]
        if np.linalg.matrix_rank(x) == len(x):
            assert fits.status[key] > 1
            continue
        inverse = np.linalg.pinv(x, 1e-10)
        is_estimable = np.abs((inverse @ x).diagonal() - 1) < 1e-9
        np.testing.assert_allclose(fits.coef[key], np.where(is_estimable, inverse @ y, np.nan))


@parametrize_methods(ALL)
def test_a_group_that_cannot_be_fitted_gets_a_status(method):
    X, y, by = make_grouped_data((30, 2, 30, 30, 30))
    X[by == 0, 1], y[by == 10], y[by == 20] = 3.0, 2.0, np.nan
    with pytest.warns(fr.RobustWarning, match="2 TOO_FEW_ROWS, 1 COLLINEAR") as record:
        fits = fr.fit_groups(X, y, by=by, method=method, missing="drop")
    assert len(record) == 1
    assert fits.status.tolist() == [5, 0, 4, 4, 0]
    assert fits.exact_fit.tolist() == [False, True, False, False, False]
    assert np.isnan(fits.coef).any(axis=1).tolist() == (fits.status > 0).tolist()
    assert np.array_equal(np.isnan(fits.residuals), np.isin(by, [0, 20, 30]))


@pytest.mark.parametrize("method", ["mm", "huber", fr.Quantile(0.25)])
def test_a_level_of_outliers_is_named(method):
    X, y = make_contaminated_data(n=120, k=1, outlier_fraction=0)
    data = {"x": X[:, 0], "y": y, "site": ["a", "b", "a"] * 38 + ["c"] * 6}
    y[114::2] += [40, -40, 90]
    with pytest.warns(fr.WeakSupportWarning, match=r"trusted: 'site\[T.c\]' in 1 of the fits.$"):
        fr.fit_groups("y ~ x + site", data, by=np.arange(120) % 2, method=method)


def test_extreme_values_stay_within_their_group():
    X, y, by = make_grouped_data((50, 50, 50))
    expected = fr.fit_groups(X, y, by=by).coef
    X[by == 0] += 1.7e9
    y[by == 10] *= 1e-12
    y[np.flatnonzero(by == 20)[0]] = 1e300
    actual = fr.fit_groups(X, y, by=by).coef
    assert_close(actual[:, 1:] * [[1], [1e12], [1]], expected[:, 1:], 1e-5)


def test_an_exact_fit_that_rejects_rows_warns():
    X, y, by = make_grouped_data()
    y[np.flatnonzero(by == 0)[5:]] = 0
    with pytest.warns(fr.RobustWarning, match="1 are exact"):
        fits = fr.fit_groups(X, y, by=by)
    assert np.isnan(fits.stderr).any(axis=1).tolist() == [True, False, False, False]


def test_float32_rank_is_decided_in_each_group():
    X, y, by = make_grouped_data(k=3)
    X = X.astype(np.float32)
    X[by == 10, 2] = X[by == 10, 0] / 3 + X[by == 10, 1]
    with pytest.warns(fr.RobustWarning, match="1 COLLINEAR"):
        fits = fr.fit_groups(X, y, by=by, method="huber")
    assert np.array_equal(np.isnan(fits.residuals), by == 10)
    X[:, 2] = X[:, 0] / 3 + X[:, 1]
    with pytest.raises(ValueError, match="float32"):
        fr.fit_groups(X, y, by=by)


def test_invalid_arguments_raise():
    X, y, by = make_grouped_data()
    indicator = np.arange(140.0) % 2
    for changes, message in [
        ({"by": None}, "by must hold"),
        ({"by": by[1:]}, "each of 140 rows"),
        ({"by": np.where(by, by, np.nan)}, "by has a missing value"),
        ({"y": y * np.inf}, "infinite"),
        ({"X": X[:, [0, 0]]}, "'x1', 'x2' are collinear"),
        ({"X": np.c_[X, indicator, indicator]}, "'x3', 'x4' are collinear"),
        ({"X": X[:0], "y": y[:0], "by": by[:0]}, "no groups"),
        ({"weights": -np.ones(140)}, "negative"),
        ({"method": "theil-sen"}, "1 column"),
        ({"cov": "cr2"}, "clusters"),
        ({"cov": fr.HAC(60)}, "less than the 60 rows"),
        ({"cov": "plain", "method": "gm"}, "do not apply"),
    ]:
        with pytest.raises(ValueError, match=message):
            fr.fit_groups(**{"X": X, "y": y, "by": by} | changes)


class PicklingExecutor(ThreadPoolExecutor):
    def submit(self, task):
        return super().submit(pickle.loads(pickle.dumps(task)))


def test_results_do_not_depend_on_the_schedule():
    X, y, by = make_grouped_data(np.arange(1500) % 50 + 15)
    with warnings.catch_warnings(action="ignore"), PicklingExecutor(2) as executor:
        serial, *others = (
            fr.fit_groups(X, y, by=by, method="huber", **schedule)
            for schedule in ({"workers": 1}, {"workers": 3}, {"executor": executor})
        )
    for other in others:
        for name in "coef", "stderr", "residuals":
            np.testing.assert_array_equal(getattr(other, name), getattr(serial, name))


def test_memory_does_not_depend_on_the_largest_group():
    X, y, by = make_grouped_data([20_000] + [10] * 2000)
    tracemalloc.start()
    try:
        fr.fit_groups(X, y, by=by, method="ls", workers=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 12 * (X.nbytes + y.nbytes)
