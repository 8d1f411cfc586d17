"""Sparse LTS, penalised MM, and the choice of alpha."""

from itertools import combinations

import numpy as np
import pytest

import fastrobust as fr


def make_leverage_data(n, k, seed, shifted_count=1, slope=2.0):
    rng = np.random.default_rng([seed, n, k])
    X = rng.normal(size=(n, k))
    y = slope * X[:, :5].sum(axis=1) + rng.normal(size=n)
    X[: n // 10, :shifted_count] += 10
    return X, y


def test_sparse_lts_equals_robusthd():
    # sparseLTS(x, y, lambda = 0.5, normalize = FALSE), whose objective is 2 h times ours.
    fit = fr.fit_regularized(
        "loss ~ air + temp + acid", fr.datasets.load("stackloss"), method=fr.LTS(h=16), alpha=0.25,
        standardize=False,
    )  # fmt: skip
    np.testing.assert_allclose(fit.coef, [-35.806270, 0.853188, 0.390125, -0.079240], atol=1e-6)
    assert 32 * fit.objective == pytest.approx(23.430535, abs=1e-6)
    assert fit.robust_weights.sum() == 16


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("l1_ratio", [1, 0.3])
def test_sparse_lts_finds_the_best_of_all_subsets(seed, l1_ratio):
    X, y = make_leverage_data(10, 14, seed)
    options = {"alpha": 0.6, "l1_ratio": l1_ratio, "standardize": False}
    expected = min(
        fr.fit_regularized(X[rows], y[rows], method="ls", **options).objective
        for rows in map(list, combinations(range(10), 7))
    )
    fit = fr.fit_regularized(X, y, method=fr.LTS(h=7), **options)
    assert fit.objective == pytest.approx(expected, rel=1e-9)


def test_reweighted_lts_is_the_lasso_of_the_rows_that_it_keeps():
    X, y = make_leverage_data(80, 10, 0, slope=5)
    fit = fr.fit_regularized(X, y, method=fr.LTS(reweight=True), alpha=0.1, standardize=False)
    kept = fit.robust_weights == 1
    expected = fr.fit_regularized(X[kept], y[kept], method="ls", alpha=0.1, standardize=False)
    np.testing.assert_allclose(fit.coef, expected.coef, atol=1e-8)
    assert not kept[:8].any() and kept.sum() > 60


@pytest.mark.parametrize("method", ["mm", fr.MM(efficiency=0.85, breakdown=0.3), "lts"], ids=str)
def test_zero_alpha_gives_the_unpenalised_fit(method):
    X, y = make_leverage_data(50, 3, 0)
    fit, expected = fr.fit_regularized(X, y, method=method, alpha=0), fr.fit(X, y, method=method)
    np.testing.assert_allclose(fit.coef, expected.coef, atol=1e-5)


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
def test_mm_path_is_stationary_at_its_scale(l1_ratio):
    X, y = make_leverage_data(50, 60, 0)
    path = fr.fit_path(
        X, y, method="mm", l1_ratio=l1_ratio, alphas=[1, 0.3, 0.1], standardize=False
    )
    u = (y - path.predict(X)) / path.scale[:, None]
    slopes, alphas = path.coef[:, 1:], path.alphas[:, None]
    gradient = path.scale[:, None] * fr.MM().loss.psi(u) @ X / 50 - alphas * (1 - l1_ratio) * slopes
    excess = abs(gradient - alphas * l1_ratio * np.sign(slopes)) - alphas * l1_ratio * (slopes == 0)
    assert excess.max() < 1e-8 and path.n_nonzero[-1] >= 5


@pytest.mark.parametrize("method", ["mm", "lts"])
def test_search_on_subsamples_rejects_a_block_of_leverage_points(method):
    X, y = make_leverage_data(3000, 8, 0, shifted_count=3)
    fit = fr.fit_regularized(X, y, method=method, alpha=0.005)
    np.testing.assert_allclose(fit.coef[1:], [2] * 5 + [0] * 3, atol=0.25)


@pytest.mark.simulation
@pytest.mark.parametrize(("seed", "shifted_count"), [(0, 1), (1, 5), (2, 500)])
def test_default_fit_of_wide_data_resists_leverage_points(seed, shifted_count):
    X, y = make_leverage_data(100, 500, seed, shifted_count)
    fit = fr.fit_regularized(X, y, workers=1)
    assert fit.coef[1:6].min() > 1.2 and abs(fit.coef[6:]).max() < 0.5


@pytest.mark.parametrize("method", ["huber", fr.Quantile(0.8)], ids=str)
def test_validation_scores_equal_those_of_leave_one_out_refits(method):
    X, y = make_leverage_data(12, 4, 0, shifted_count=0)
    fit = fr.fit_regularized(X, y, method=method, n_folds=12, l1_ratio=0.5, workers=1)
    alphas = fit.validation["alpha"][[2, 12]]
    errors = np.column_stack(
        [
            y[i] - fr.fit_path(
                np.delete(X, i, 0), np.delete(y, i), method=method, alphas=alphas, l1_ratio=0.5
            ).predict(X[i])[:, 0]
            for i in range(12)
        ]
    )  # fmt: skip
    if method == "huber":
        cap = 3 * 1.4826 * np.median(abs(errors), axis=1, keepdims=True)
        expected = np.sqrt(np.mean(np.minimum(abs(errors), cap) ** 2, axis=1) / 0.995007)
    else:
        expected = np.mean(errors * (0.8 - (errors < 0)), axis=1)
    np.testing.assert_allclose(fit.validation["score"][[2, 12]], expected, rtol=1e-3)
    assert fit.alpha == fit.validation["alpha"][np.argmin(fit.validation["score"])]


@pytest.mark.parametrize("method", ["mm", "lts", "huber", "lad"])
@pytest.mark.parametrize("l1_ratio", [1, 0])
def test_validation_reaches_the_small_alphas_that_a_strong_signal_needs(method, l1_ratio):
    X, y = make_leverage_data(40, 5, 0, shifted_count=0, slope=1e4)
    fit = fr.fit_regularized(X, y, method=method, l1_ratio=l1_ratio, workers=1)
    np.testing.assert_allclose(fit.coef[1:], 1e4, atol=3)


def test_result_depends_on_neither_the_workers_nor_how_alpha_was_found():
    X, y = make_leverage_data(40, 15, 0)
    fit = fr.fit_regularized(X, y, rng=3, workers=1)
    np.testing.assert_array_equal(fr.fit_regularized(X, y, rng=3, workers=3).coef, fit.coef)
    np.testing.assert_array_equal(fr.fit_regularized(X, y, rng=3, alpha=fit.alpha).coef, fit.coef)
