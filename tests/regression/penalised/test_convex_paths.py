"""Least squares, M and quantile paths, against general solvers and their optimality conditions."""

import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.linear_model import ElasticNet

import fastrobust as fr

FORMULA = "loss ~ air + temp + acid"
SHAPES = [(40, 6, 0.0), (30, 80, 0.3), (90, 25, 0.98)]


def make_data(n, k, correlation=0.0, seed=0):
    rng = np.random.default_rng([seed, n, k])
    X = np.sqrt(1 - correlation) * rng.normal(size=(n, k))
    X += np.sqrt(correlation) * rng.normal(size=(n, 1))
    return X, 2 + X[:, :3] @ [3, -2, 1] + rng.standard_t(2, n)


def compute_kkt_violation(X, scores, coef, alpha, l1_ratio):
    slopes = coef[1:]
    gradient = scores @ X / len(X) - alpha * (1 - l1_ratio) * slopes
    bound = alpha * l1_ratio
    violations = np.where(slopes, abs(gradient - bound * np.sign(slopes)), abs(gradient) - bound)
    return max(violations.max(), abs(scores.mean()))


def solve_quantile_programme(X, y, tau, alpha):
    n, k = X.shape
    costs = np.repeat([0, alpha, tau / n, (1 - tau) / n], [2, 2 * k, n, n])
    ones, identity = np.ones((n, 1)), np.eye(n)
    result = optimize.linprog(
        costs, A_eq=np.hstack([ones, -ones, X, -X, identity, -identity]), b_eq=y
    )
    return result.fun


@pytest.mark.parametrize("l1_ratio", [1, 0.4])
@pytest.mark.parametrize("shape", SHAPES[:2])
def test_least_squares_path_equals_scikit_learn(shape, l1_ratio):
    X, y = make_data(*shape)
    path = fr.fit_path(X, y, method="ls", l1_ratio=l1_ratio, standardize=False)
    for alpha, coef in zip(path.alphas[::12], path.coef[::12], strict=True):
        model = ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-14, max_iter=10**6).fit(X, y)
        np.testing.assert_allclose(coef, [model.intercept_, *model.coef_], atol=1e-8)


@pytest.mark.parametrize("shape", SHAPES)
def test_ridge_equals_its_closed_form(shape):
    X, y = make_data(*shape)
    weights = np.random.default_rng(0).exponential(5, len(y))
    path = fr.fit_path(X, y, method="ls", l1_ratio=0, alphas=[0.01, 3, 0.2], weights=weights)
    design = np.column_stack([np.ones(len(y)), X])
    for alpha, coef in zip([0.01, 3, 0.2], path.coef, strict=True):
        ridge = np.diag([0, *(len(y) * alpha * (1.482602218505602 * compute_raw_mad(X)) ** 2)])
        expected = np.linalg.solve(design.T * weights @ design + ridge, design.T * weights @ y)
        np.testing.assert_allclose(coef, expected, atol=1e-8)


def compute_raw_mad(X):
    return np.median(abs(X - np.median(X, axis=0)), axis=0)


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "method",
    [fr.M(), fr.M(scale=0.3), fr.M(loss=fr.Bisquare()), fr.M(loss=fr.Cauchy(), scale=2)],
    ids=["huber", "fixed", "bisquare", "cauchy"],
)
def test_m_path_meets_its_optimality_conditions(method, shape, l1_ratio):
    X, y = make_data(*shape)
    path = fr.fit_path(X, y, method=method, l1_ratio=l1_ratio, standardize=False)
    assert path.converged.all() and (l1_ratio == 0 or path.n_nonzero[0] == 0)
    for alpha, coef, scale, fitted in zip(
        path.alphas, path.coef, path.scale, path.predict(X), strict=True
    ):
        scores = scale * method.loss.psi((y - fitted) / scale)
        assert compute_kkt_violation(X, scores, coef, alpha, l1_ratio) < 1e-8
        if method == fr.M():
            assert scale == pytest.approx(np.median(abs(y - fitted)) / 0.6745, rel=1e-7)


@pytest.mark.parametrize("method", ["ls", fr.M(scale=1), fr.Quantile(0.3)], ids=str)
@pytest.mark.parametrize("l1_ratio", [1, 0.2])
def test_largest_default_alpha_is_where_the_first_slope_enters(method, l1_ratio):
    X, y = make_data(41, 60)
    largest = fr.fit_path(X, y, method=method, l1_ratio=l1_ratio).alphas[0]
    path = fr.fit_path(X, y, method=method, l1_ratio=l1_ratio, alphas=[largest, 0.9999 * largest])
    assert path.n_nonzero.tolist() == [0, 1]


@pytest.mark.parametrize("tau", [0.5, 0.1, 0.001])
@pytest.mark.parametrize("is_tied", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_quantile_path_reaches_the_optimum_of_the_linear_programme(shape, is_tied, tau):
    X, y = make_data(*shape)
    X, y = (X.round(), y.round()) if is_tied else (X, y)
    alphas = tau * np.array([0.4, 0.1, 0.01])
    path = fr.fit_path(X, y, method=fr.Quantile(tau), alphas=alphas, standardize=False)
    for alpha, coef, r in zip(alphas, path.coef, y - path.predict(X), strict=True):
        objective = np.mean(r * (tau - (r < 0))) + alpha * abs(coef[1:]).sum()
        assert objective == pytest.approx(solve_quantile_programme(X, y, tau, alpha), abs=1e-9)


def test_lad_lasso_equals_quantreg():
    # rq.fit.lasso(X, y, 0.5, lambda = c(0, 20, 20, 20)), which halves its penalty.
    plant = fr.datasets.load("stackloss")
    fit = fr.fit_regularized(FORMULA, plant, method="lad", alpha=10 / 21, standardize=False)
    np.testing.assert_allclose(fit.coef, [-41.609709, 0.863107, 0.442718, -0.027184], atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0.5, 0])
@pytest.mark.parametrize("shape", SHAPES)
def test_quantile_elastic_net_has_a_dual_certificate(shape, l1_ratio):
    X, y = make_data(*shape)
    tau, alpha = 0.7, 0.05
    fit = fr.fit_regularized(
        X, y, method=fr.Quantile(tau), alpha=alpha, l1_ratio=l1_ratio, standardize=False
    )
    is_interpolated, is_selected = abs(fit.residuals) < 1e-8, fit.coef != 0
    scores = np.where(is_interpolated, 0, tau - (fit.residuals < 0))
    design = np.column_stack([np.ones(len(y)), X])[:, is_selected]
    penalty_slopes = alpha * (l1_ratio * np.sign(fit.coef) + (1 - l1_ratio) * fit.coef)
    penalty_slopes[0] = 0
    target = len(y) * penalty_slopes[is_selected] - scores @ design
    scores[is_interpolated] = np.linalg.lstsq(design[is_interpolated].T, target)[0]
    assert tau - 1 - 1e-8 < scores.min() and scores.max() < tau + 1e-8
    assert compute_kkt_violation(X, scores, fit.coef, alpha, l1_ratio) < 1e-8


@pytest.mark.parametrize("method", ["ls", "huber", fr.M(scale="proposal2"), "lad"], ids=str)
@pytest.mark.parametrize("intercept", [True, False])
def test_zero_alpha_gives_the_unpenalised_fit(method, intercept):
    X, y = make_data(61, 4)
    fit = fr.fit_regularized(X, y, method=method, alpha=0, intercept=intercept)
    expected = fr.fit(X, y, method=method, intercept=intercept)
    np.testing.assert_allclose(fit.coef, expected.coef, atol=1e-6)


@pytest.mark.parametrize("method", ["ls", "huber", fr.Quantile(0.41)], ids=str)
@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_design_gives_the_dense_path(method, container):
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(70, 90)) * (rng.random((70, 90)) < np.linspace(1, 0, 90) ** 4)
    X[:, 5], X[:, 6] = 1.7e9 + np.arange(70), 3
    y = X[:, [0, 20, 40]] @ [2, -2, 3] + rng.standard_t(3, 70)
    options = {"weights": rng.uniform(0.5, 2, 70), "freq_weights": rng.integers(0, 3, 70)}
    expected = fr.fit_path(X, y, method=method, l1_ratio=0.9, **options)
    path = fr.fit_path(container(X), y, method=method, l1_ratio=0.9, **options)
    np.testing.assert_allclose(path.alphas, expected.alphas, rtol=1e-7)
    np.testing.assert_allclose(path.coef[:, 1:], expected.coef[:, 1:], atol=1e-6)
    np.testing.assert_allclose(path.predict(container(X)), expected.predict(X), atol=1e-5)


def test_sparse_design_too_large_to_densify():
    rng = np.random.default_rng(0)
    X = sparse.random_array((20_000, 300_000), density=1e-5, rng=rng)
    X = sparse.hstack([sparse.random_array((20_000, 2), density=0.2, rng=rng), X]).tocsr()
    y = X[:, :2] @ np.array([8, -8]) + rng.standard_t(3, 20_000)
    fit = fr.fit_regularized(X, y, method="huber", alpha=0.2)
    assert fit.selected == ("x1", "x2") and fit.converged
