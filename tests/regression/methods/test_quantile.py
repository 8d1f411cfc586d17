"""Quantile and Lp regression."""

import itertools

import numpy as np
import pytest
from helpers import assert_close, ignore_exact_fits, load_dataset, make_contaminated_data
from oracles import answers
from oracles.cases import regressions
from scipy import optimize

import fastrobust as fr

pytestmark = pytest.mark.filterwarnings("ignore::fastrobust.WeakSupportWarning")
KINDS = ["continuous", "rounded", "binary", "zeros", "skewed", "rare levels"]


def awkward(kind, n, k, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, k))
    y = X.sum(axis=1) + rng.standard_t(2, n)
    if kind == "rounded":
        X, y = X.round(), y.round()
    elif kind == "binary":
        X, y = 1.0 * (X > 0), rng.integers(0, 3, n)
    elif kind == "zeros":
        y[rng.random(n) < 0.7] = 0
    elif kind == "skewed":
        X = np.exp(2 * X)
        y = X.sum(axis=1) * rng.normal(1, 1, n)
    elif kind == "rare levels":
        X[:, 0] = np.arange(n) < 3
        y[:3] += 100
    return X, y, np.column_stack([np.ones(n), X])


def check_loss(r, tau):
    return np.sum(r * (tau - (r < 0)), axis=-1)


def test_stack_loss():
    fit = fr.fit(*load_dataset("stackloss"), method="lad")
    assert_close(fit.coef, [-39.689855, 0.831884, 0.573913, -0.060870], 1e-6)
    assert not fit.non_unique


@pytest.mark.parametrize("case", regressions())
def test_objective_equals_quantreg(case):
    fits = fr.fit_quantiles(*regressions()[case], [0.001, 0.1, 0.5, 0.75, 0.999])
    objectives = [check_loss(fit.residuals, tau) for tau, fit in fits.items()]
    assert_close(objectives, answers("classical")[case]["quantile_objectives"], rtol=1e-10)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("tau", [0.001, 0.3, 0.5, 0.999])
@pytest.mark.parametrize(("n", "k"), [(20, 1), (200, 8), (6000, 3)])
@ignore_exact_fits
def test_objective_equals_the_dual_programme(kind, tau, n, k):
    X, y, A = awkward(kind, n, k)
    fit = fr.fit(X, y, method=fr.Quantile(tau))
    dual = optimize.linprog(-y, A_eq=A.T, b_eq=np.zeros(k + 1), bounds=(tau - 1, tau))
    assert_close([fit.objective, check_loss(y - A @ fit.coef, tau)], -dual.fun, rtol=1e-10)
    assert np.linalg.matrix_rank(A[abs(fit.residuals) < 1e-10]) == k + 1


@pytest.mark.parametrize("tau", [0.001, 0.5, 0.9])
def test_a_large_fit_meets_the_dual_conditions(tau):
    X, y, A = awkward("continuous", 300_000, 5)
    r = fr.fit(X, y, method=fr.Quantile(tau)).residuals
    basis = abs(r) < 1e-12
    duals = np.linalg.solve(A[basis].T, -A[~basis].T @ (tau - (r[~basis] < 0)))
    assert ((tau - 1 <= duals) & (duals <= tau)).all()


@ignore_exact_fits
def test_non_uniqueness_equals_brute_force():
    seen = set()
    for seed, tau in itertools.product(range(150), [0.25, 0.5]):
        X, y, A = awkward("rounded", 12, 1 + seed % 2, seed)
        bases = [list(b) for b in itertools.combinations(range(12), A.shape[1])]
        bases = np.array(bases)[abs(np.linalg.det(A[bases])) > 0.5]
        vertices = np.linalg.solve(A[bases], y[bases][..., None])[..., 0]
        objectives = check_loss(y - vertices @ A.T, tau)
        several = np.ptp(vertices[objectives < objectives.min() + 1e-9], axis=0).max() > 1e-9
        assert fr.fit(X, y, method=fr.Quantile(tau)).non_unique == several, seed
        seen.add(several)
    assert seen == {True, False}


def test_a_warm_start_saves_pivots():
    X, y, _ = awkward("continuous", 500, 8)
    X[:, 0] += 1e6
    cold = fr.fit(X, y, method=fr.Quantile(0.9))
    warm = fr.fit(X, y, method=fr.Quantile(0.9), start=cold.coef)
    assert_close(warm.residuals, cold.residuals, 1e-9)
    assert warm.n_iter < cold.n_iter / 2
    far = fr.fit(X, y, method=fr.Quantile(0.9), start=np.full(9, 1e30))
    assert_close(far.residuals, cold.residuals, 1e-9)
    with pytest.raises(ValueError, match="only to quantile"):
        fr.fit(X, y, start=cold.coef)


@pytest.mark.simulation
@pytest.mark.parametrize("kind", ["model", "sandwich", "cluster"])
@pytest.mark.parametrize(("n", "tau"), [(100, 0.5), (400, 0.2), (2000, 0.9)])
def test_intervals_cover(kind, n, tau):
    rng = np.random.default_rng(0)
    groups = np.arange(n) // 2
    covered = []
    for _ in range(1000):
        x, errors = rng.uniform(-1, 1, n), rng.normal(size=n)
        if kind == "cluster":
            x, errors = x[groups], 0.6 * errors + 0.8 * rng.normal(size=n)[groups]
        if kind == "sandwich":
            errors *= 0.5 + abs(x)
        fit = fr.fit(x, errors, method=fr.Quantile(tau), clusters=groups)
        lower, upper = fit.conf_int(cov=kind)[1]
        covered.append(lower < 0 < upper)
    assert 0.92 <= np.mean(covered) <= 0.975


@pytest.mark.parametrize("kind", KINDS)
def test_chebyshev_fit_equals_the_linear_programme(kind):
    X, y, A = awkward(kind, 300, 4)
    constraints = np.column_stack([np.vstack([A, -A]), -np.ones(600)])
    best = optimize.linprog(np.eye(6)[5], constraints, np.r_[y, -y], bounds=(None, None))
    fit = fr.fit(X, y, method=fr.Lp(np.inf))
    assert_close([fit.objective, abs(fit.residuals).max()], best.fun, rtol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("power", [1, 1.01, 1.2, 1.5, 2, 3, 10, 100, 1e4])
@ignore_exact_fits
def test_no_optimiser_improves_an_lp_fit(kind, power):
    X, y, A = awkward(kind, 80, 2)

    def norm(coef):
        r = abs(y - A @ coef)
        return r.max() * np.linalg.norm(r / r.max(), power)

    fit = fr.fit(X, y, method=fr.Lp(power))
    assert_close(fit.objective, norm(fit.coef), rtol=1e-10)
    polished = optimize.minimize(norm, fit.coef, method="Nelder-Mead", tol=1e-12)
    assert fit.objective <= polished.fun * (1 + 1e-9)


def test_lp_standard_errors_at_the_familiar_powers():
    X, y = make_contaminated_data()
    for power, name in (1, "lad"), (2, "ls"):
        assert_close(
            fr.fit(X, y, method=fr.Lp(power)).stderr, fr.fit(X, y, method=name).stderr, 1e-12
        )
