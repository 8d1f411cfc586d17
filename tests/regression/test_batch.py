"""Batches of fits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import ALL, assert_close, make_contaminated_data, parametrize_methods

import fastrobust as fr


def make_stacked_data(count=6, n=40, k=2):
    X, Y = zip(*(make_contaminated_data(seed, n, k) for seed in range(count)), strict=True)
    return np.array(X), np.array(Y)


@parametrize_methods(ALL | {"theil-sen": fr.TheilSen()})
@pytest.mark.parametrize("shared", [True, False])
def test_each_row_equals_the_single_fit(method, shared):
    X, Y = make_stacked_data(k=1 if method == fr.TheilSen() else 2)
    options = {"method": method, "freq_weights": np.arange(40) % 3, "rng": 5}
    batch = pickle.loads(pickle.dumps(fr.fit_batch(X[0] if shared else X, Y, **options)))
    for b, y in enumerate(Y):
        fit = fr.fit(X[0 if shared else b], y, **options)
        assert np.array_equal(batch[b].coef, fit.coef)
        for name in [
            "coef",
            "scale",
            "objective",
            "converged",
            "n_iter",
            "exact_fit",
            "non_unique",
        ]:
            assert np.array_equal(getattr(batch, name)[b], getattr(fit, name)), name
        for name in "fitted", "residuals", "robust_weights":
            assert np.array_equal(getattr(batch, name)[b], getattr(fit, name)), name
        if fit.initial is not None:
            assert np.array_equal(batch.initial.coef[b], fit.initial.coef)
        if "std. error" in fit.summary():
            assert_close(batch.conf_int()[b], fit.conf_int(), 1e-10)


@parametrize_methods(ALL)
def test_a_bad_replicate_gets_a_status(method):
    X, Y = make_stacked_data()
    Y[1, 3], X[2, :, 1], Y[3], X[4, 0, 0] = np.nan, X[2, :, 0], 2, np.inf
    with pytest.warns(fr.RobustWarning, match="2 NOT_FINITE, 1 COLLINEAR"):
        batch = fr.fit_batch(X, Y, method=method)
    assert batch.status.tolist() == [0, 2, 5, 0, 2, 0]
    assert batch.exact_fit.tolist() == [False, False, False, True, False, False]
    assert np.isnan(batch.residuals).all(axis=1).tolist() == (batch.status > 0).tolist()
    assert np.array_equal(batch.coef[5], fr.fit(X[5], Y[5], method=method).coef)
    if "std. error" in batch[5].summary():
        assert np.isnan(batch.stderr).any(axis=1).tolist() == (batch.status > 0).tolist()


def test_errors_that_all_replicates_share_raise():
    X, Y = make_stacked_data()
    for arguments, message in [
        ((X[0][:, [0, 0]], Y), "collinear"),
        ((X[0] * np.nan, Y), "row 0, column 0"),
        ((X[0], Y.T), r"shape \(n, k\)"),
        ((X[:3], Y), r"shape \(n, k\)"),
        ((X[0], Y[0]), "a row for each fit"),
    ]:
        with pytest.raises(ValueError, match=message):
            fr.fit_batch(*arguments)


def test_inference_on_a_large_batch_goes_in_parts():
    X, y = make_contaminated_data(n=2000, k=9)
    Y = y + np.random.default_rng(0).normal(size=(250, 2000))
    batch, last = fr.fit_batch(X, Y, method="huber"), fr.fit(X, Y[-1], method="huber")
    assert_close(batch.stderr[-1], last.stderr, 1e-12)
    assert_close(
        fr.drop_test(batch, drop=1).statistic[-1], fr.drop_test(last, drop=1).statistic, 1e-6
    )


def make_unbalanced_batch(method, shared=True, **options):
    """A batch with its own missing rows and weights in each replicate, and the single fits."""
    X, Y = make_stacked_data(count=4, n=60, k=1 if method == fr.TheilSen() else 2)
    rng = np.random.default_rng(0)
    X[:, 9, 0], Y[0, 20:45], Y[1, ::7] = np.nan, np.nan, np.nan
    name = "freq_weights" if method == fr.TheilSen() else "weights"
    weights = rng.integers(0, 6, Y.shape).astype(float)
    weights[2, 11] = np.nan
    options |= {"method": method, "missing": "drop", "rng": 2}
    batch = fr.fit_batch(X[0] if shared else X, Y, **options, **{name: weights})
    return batch, [
        fr.fit(X[0 if shared else b], Y[b], **options, **{name: weights[b]}) for b in range(4)
    ]


@parametrize_methods(ALL | {"theil-sen": fr.TheilSen()})
@pytest.mark.parametrize("shared", [True, False])
def test_missing_rows_and_weights_for_each_replicate(method, shared):
    batch, fits = make_unbalanced_batch(method, shared)
    batch = pickle.loads(pickle.dumps(batch))
    for b, fit in enumerate(fits):
        for name in "coef", "scale", "n", "df_residual", "fitted", "residuals", "robust_weights":
            np.testing.assert_array_equal(getattr(batch, name)[b], getattr(fit, name), name)
            np.testing.assert_array_equal(getattr(batch[b], name), getattr(fit, name), name)
        np.testing.assert_allclose(batch.predict()[b], fit.predict(), atol=1e-12)
        expected = fit.to_frame()
        expected = expected if "stderr" in expected else expected[["coef"]]
        assert_close(batch.to_frame().loc[b][expected.columns], expected, 1e-9, 1e-9)


@pytest.mark.parametrize("method", ["ls", "huber", "mm", "lad", "rank"])
def test_hypothesis_tests_use_the_rows_of_each_replicate(method):
    batch, fits = make_unbalanced_batch(method)
    for test in fr.wald_test, fr.drop_test:
        actual = test(batch, drop=[1, 2])
        assert_close(actual.pvalue, [test(fit, drop=[1, 2]).pvalue for fit in fits], rtol=1e-5)
    options = {"drop": 1, "n_resamples": 3, "rng": 0}
    expected = [fr.resampling_test(fit, **options).statistic for fit in fits]
    assert_close(fr.resampling_test(batch, **options).statistic, expected, rtol=1e-9)


@pytest.mark.parametrize(
    "options", [{"clusters": np.arange(60) // 5}, {"cov": fr.HAC()}, {"cov": "model"}]
)
def test_covariances_use_the_rows_of_each_replicate(options):
    batch, fits = make_unbalanced_batch("huber", **options)
    assert_close(batch.conf_int(), [fit.conf_int() for fit in fits], 1e-9)
    expected = [fr.wald_test(fit, drop=[1, 2]).pvalue for fit in fits]
    assert_close(fr.wald_test(batch, drop=[1, 2]).pvalue, expected, rtol=1e-7)


def test_a_replicate_with_too_few_rows_or_clusters_gets_nan():
    X, Y = make_stacked_data(count=3)
    Y[0], Y[1, 10:] = np.nan, np.nan
    with pytest.warns(fr.RobustWarning, match="1 TOO_FEW_ROWS"):
        batch = fr.fit_batch(X, Y, method="ls", missing="drop", clusters=np.arange(40) // 10)
    assert batch.n.tolist() == [0, 10, 40]
    assert np.isnan(batch.stderr).any(axis=1).tolist() == [True, True, False]


def test_invalid_rows_raise():
    X, Y = make_stacked_data()
    is_marked = np.arange(Y.size).reshape(Y.shape) == 85
    for options, message in [
        ({"weights": np.ones((3, 40))}, r"\(40,\) or \(6, 40\)"),
        ({"weights": 1.0 - 2 * is_marked}, "replicate 2: weights is negative at row 5"),
        ({"freq_weights": 1 + is_marked / 2}, "replicate 2: freq_weights must be whole"),
        ({"Y": np.where(is_marked, np.inf, Y), "missing": "drop"}, "Y is infinite"),
        ({"Y": np.where(is_marked, np.nan, Y), "missing": "raise"}, "Y has a missing value"),
        ({"missing": "omit"}, "missing must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            fr.fit_batch(**{"X": X, "Y": Y} | options)


def test_predictions_at_new_rows():
    X, Y = make_stacked_data()
    frame = pd.DataFrame(X[0], columns=["a", "b"])
    batch = fr.fit_batch(frame, Y, method="huber")
    assert_close(batch.predict(frame[["b", "a"]]), batch.fitted, 1e-12)
    assert_close(batch.predict(X[:, :3])[4], batch[4].predict(X[4, :3]), 1e-12)
    assert_close(batch.predict([1, 2])[4], batch[4].predict([1, 2]), 1e-12)
    with pytest.raises(ValueError, match=r"shape \(m, 2\) or \(6, m, 2\)"):
        batch.predict(X[:2])


def test_float32_rank_is_decided_for_each_replicate():
    X, Y = make_stacked_data(k=3)
    X = X.astype(np.float32)
    X[1, :, 2] = X[1, :, 0] / 3 + X[1, :, 1]
    with pytest.warns(fr.RobustWarning, match="1 COLLINEAR"):
        batch = fr.fit_batch(X, Y, method="huber")
    for values in batch.coef, batch.stderr, batch.residuals:
        assert np.flatnonzero(np.isnan(values).any(axis=1)).tolist() == [1]
    with pytest.raises(ValueError, match="float32"):
        fr.fit_batch(X[1], Y)
