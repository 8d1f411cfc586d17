"""The estimators against R, published values, brute force and their own definitions."""

import itertools

import numpy as np
import pytest
from helpers import (
    ALL,
    HIGH_BREAKDOWN,
    ROBUST,
    assert_close,
    load_dataset,
    make_contaminated_data,
    parametrize_methods,
)
from oracles import answers
from oracles.cases import regressions

import fastrobust as fr

parametrize_cases = pytest.mark.parametrize("case", regressions())


def test_stack_loss():
    X, y = load_dataset("stackloss")
    huber = fr.fit(X, y, method="huber", cov="model")
    assert_close(huber.coef, [-41.026485, 0.829386, 0.926059, -0.127846], 1e-6)
    assert_close(huber.scale, 2.440489, 1e-6)
    assert_close(huber.stderr, [9.806872, 0.111175, 0.303393, 0.128846], 1e-6)
    mm = fr.fit(X, y)
    assert_close(mm.coef, [-41.52462, 0.938845, 0.579553, -0.112922], rtol=1e-5)
    assert_close(mm.scale, 1.91235, rtol=1e-5)
    assert_close(fr.fit(X, y, method=fr.LTS(h=13)).objective, 2.9323912, 1e-7)
    textbook = fr.fit(X, y, method=fr.M(loss=fr.Huber(1.5), mad_constant=1.483))
    assert_close(textbook.coef, [-41.172054, 0.813284, 0.999529, -0.132411], 1e-6)


def test_stars_and_hbk():
    stars = fr.fit(*load_dataset("stars"))
    assert_close(stars.coef, [-4.96939, 2.25316], rtol=1e-5)
    assert stars.outliers.tolist() == [10, 19, 29, 33]
    assert fr.fit(*load_dataset("hbk")).outliers.tolist() == list(range(10))


@parametrize_cases
@pytest.mark.parametrize("name", ["huber", "proposal2", "bisquare"])
def test_m_equals_rlm(case, name):
    X, y = regressions()[case]
    fit, rlm = fr.fit(X, y, method=ROBUST[name]), answers("regression")[case][name]
    assert_close(fit.fitted, rlm["coef"][0] + X @ rlm["coef"][1:], 1e-6 * rlm["scale"])
    assert_close(fit.scale, rlm["scale"], rtol=1e-6)
    assert_close(np.sqrt(np.diag(fit.cov("huber"))), rlm["stderr"], rtol=1e-5)


@parametrize_cases
def test_mm_equals_the_best_run_of_lmrob(case):
    X, y = regressions()[case]
    fit, r = fr.fit(X, y), answers("regression")[case]
    assert_close(fit.scale, min(r["s_scales"]), rtol=1e-5)
    assert_close(fit.fitted, r["mm"][0] + X @ r["mm"][1:], 2e-4 * fit.scale)


def test_lts_is_no_worse_than_ltsreg():
    log_ratios = []
    for case, (X, y) in regressions().items():
        r = answers("regression")[case]
        objective = fr.fit(X, y, method=fr.LTS(h=r["h"])).objective
        assert objective <= max(r["lts_objectives"]) * (1 + 1e-9), case
        log_ratios.append(np.log(objective / np.median(r["lts_objectives"])))
    assert np.mean(log_ratios) < 0


@pytest.mark.parametrize("seed", range(60))
def test_lts_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(8, 14), rng.integers(1, 5)
    h = rng.integers(n // 2 + (p + 1) // 2 + n % 2, n + 1)
    A = np.column_stack([np.ones(n), rng.standard_t(3, (n, p - 1))])
    y = A.sum(axis=1) + rng.standard_t(2, n)
    subsets = np.array(list(itertools.combinations(range(n), h)))
    triangles = np.linalg.qr(np.column_stack([A, y])[subsets], mode="r")
    best = (triangles[:, -1, -1] ** 2).min()
    assert_close(fr.fit(A[:, 1:], y, method=fr.LTS(h=h)).objective, best, rtol=1e-9)


def test_lts_on_many_rows_is_no_worse_than_concentration_from_good_starts():
    X, y = make_contaminated_data(n=12_000, k=5)
    A, h = np.column_stack([np.ones(12_000), X]), 6003
    objectives = []
    for coef in np.random.default_rng(0).normal(1, 0.03, (3, 6)):
        for _ in range(60):
            kept = np.argpartition(abs(y - A @ coef), h - 1)[:h]
            coef = np.linalg.solve(A[kept].T @ A[kept], A[kept].T @ y[kept])
        objectives.append(np.sum((y - A @ coef)[kept] ** 2))
    assert fr.fit(X, y, method="lts").objective <= min(objectives) * (1 + 1e-9)


@pytest.mark.parametrize("is_tied", [False, True])
def test_lts_with_many_counted_rows_is_a_fixed_point_of_concentration(is_tied):
    X, y = make_contaminated_data(n=12_000, k=5)
    X, y = (X.round(), y.round(1)) if is_tied else (X, y)
    counts = np.random.default_rng(0).integers(1, 4, 12_000)
    fit = fr.fit(X, y, method="lts", freq_weights=counts)
    A, b = np.column_stack([np.ones(12_000), X]).repeat(counts, axis=0), y.repeat(counts)
    kept = np.argsort(abs(b - A @ fit.coef))[: len(b) // 2 + 3]
    assert_close(fit.objective, np.linalg.lstsq(A[kept], b[kept])[1][0], rtol=1e-9)


def test_mm_solves_its_equations_where_reweighting_is_slow():
    X, y = make_contaminated_data(n=3000, k=6)
    weights = np.random.default_rng(0).lognormal(0, 3, 3000)
    fit, loss = fr.fit(X, y, weights=weights), fr.Bisquare(4.685061)
    A = np.column_stack([np.ones(3000), X]) * np.sqrt(weights)[:, None]
    u, start = (each.residuals * np.sqrt(weights) / fit.scale for each in (fit, fit.initial))
    assert fit.converged and 14 < fit.n_iter < 60
    assert_close(np.linalg.qr(A).Q.T @ (fit.robust_weights * u), 0, 1e-5)
    assert loss.rho(u).sum() < loss.rho(start).sum()


@pytest.mark.parametrize("has_weights", [False, True])
def test_s_converges_quickly_where_its_objective_is_flat(has_weights):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 9))
    errors = rng.normal(size=5000) if has_weights else np.sin(np.arange(5000))
    sqrt_weights = rng.lognormal(0, has_weights, 5000)
    fit = fr.fit(X, X.sum(axis=1) + errors, method=fr.S(max_iter=30), weights=sqrt_weights**2)
    scores = sqrt_weights * fit.method.loss.psi(sqrt_weights * fit.residuals / fit.scale)
    assert_close(np.column_stack([np.ones(5000), X]).T @ scores / 5000, 0, 1e-7)
    assert fit.converged


@pytest.mark.parametrize("n", [5, 100, 5001])
def test_weighted_least_squares(n):
    X, y = make_contaminated_data(n=n)
    root = np.sqrt(np.random.default_rng(1).uniform(0.1, 9, n))
    A = np.column_stack([np.ones(n), X]) * root[:, None]
    coef, squares, *_ = np.linalg.lstsq(A, y * root)
    fit = fr.fit(X, y, method="ls", weights=root**2)
    assert_close(fit.coef, coef, 1e-11)
    assert_close(fit.objective, squares[0], rtol=1e-10)
    assert_close(fit.cov("model"), squares[0] / (n - 4) * np.linalg.inv(A.T @ A), rtol=1e-8)


@pytest.mark.parametrize("scale", ["mad", "proposal2", 0.7, 0.01])
@pytest.mark.parametrize("family", [fr.Huber, fr.Bisquare, fr.Hampel, fr.Welsch, fr.Cauchy])
def test_m_solves_its_equations(family, scale):
    X, y = make_contaminated_data(n=300)
    loss = family()
    fit = fr.fit(X, y, method=fr.M(loss=loss, scale=scale))
    u = fit.residuals / fit.scale
    assert_close(np.column_stack([np.ones(300), X]).T @ loss.psi(u) / 300, 0, 1e-7)
    assert_close(fit.objective, loss.rho(u).sum(), rtol=1e-10)
    assert_close(fit.robust_weights, loss.weight(u), 1e-10)
    if scale == "mad":
        assert_close(np.median(abs(u)), 0.6745, 1e-12)
    elif scale == "proposal2":
        assert_close(np.minimum(u * u, 1.345**2).sum() / 296, 0.7101645, 1e-7)
    else:
        assert_close(fit.scale, scale, rtol=1e-14)


@pytest.mark.parametrize("breakdown", [0.5, 0.25])
def test_mm_has_two_stages(breakdown):
    X, y = make_contaminated_data()
    fit = fr.fit(X, y, method=fr.MM(efficiency=0.85, breakdown=breakdown))
    first = fit.initial
    assert first.method == fr.S(breakdown=breakdown)
    assert_close(first.coef, fr.fit(X, y, method=first.method).coef)
    rho = first.method.loss.rho
    assert_close(rho(first.residuals / first.scale).sum() / rho(1e9) / 96, breakdown, 1e-9)
    assert fit.scale == first.scale == first.objective
    assert fit.objective < fit.method.loss.rho(first.residuals / first.scale).sum()


def test_lts_keeps_h_rows_and_reweighting_refits():
    X, y = make_contaminated_data(n=101)
    for method, h in (fr.LTS(), 52), (fr.LTS(fraction=0.75), 75), (fr.LTS(h=101), 101):
        fit = fr.fit(X, y, method=method)
        assert fit.robust_weights.sum() == h
        assert_close(fit.objective, np.sort(fit.residuals**2)[:h].sum(), rtol=1e-12)
    fit = fr.fit(X, y, method=fr.LTS(reweight=True))
    kept = abs(fit.initial.residuals) <= 2.2414 * fit.initial.scale
    assert_close(fit.robust_weights, kept)
    assert_close(fit.coef, fr.fit(X[kept], y[kept], method="ls").coef, 1e-12)


@pytest.mark.parametrize(("n", "k"), [(25, 2), (60, 6), (400, 3)])
def test_lts_scales_are_nearly_unbiased(n, k):
    method = fr.LTS(reweight=True)
    fits = [
        fr.fit(*make_contaminated_data(seed, n, k, outlier_fraction=0), method=method)
        for seed in range(200)
    ]
    assert_close(np.mean([fit.initial.scale for fit in fits]), 1, 0.05)
    assert_close(np.mean([fit.scale for fit in fits]), 1, 0.07)


@parametrize_methods(ALL)
@pytest.mark.parametrize("seed", range(3))
def test_equivariance(method, seed):
    X, y = make_contaminated_data(seed, n=30, k=2)
    rng = np.random.default_rng(seed)
    transform, shift, order = rng.normal(size=(2, 2)), rng.normal(size=2), rng.permutation(30)
    fit = fr.fit(X, y, method=method)
    mirrored = fr.Quantile(1 - method.tau) if isinstance(method, fr.Quantile) else method
    transformed = fr.fit(
        (X @ transform + 5)[order], (-3 * y + X @ shift + 7)[order], method=mirrored
    )
    assert_close(transformed.residuals, -3 * fit.residuals[order], 2e-6 * fit.scale)
    assert_close(transformed.scale, 3 * fit.scale, rtol=1e-6)


@parametrize_methods(HIGH_BREAKDOWN)
@pytest.mark.parametrize("n", [60, 700, 3000, 50_000])
def test_resists_forty_percent_contamination(method, n):
    X, y = make_contaminated_data(n=n, outlier_fraction=0.4)
    X[: int(0.4 * n), 0] -= 20
    y[: int(0.4 * n)] *= 10
    assert_close(fr.fit(X, y, method=method).coef, 1, 8 / np.sqrt(n) + 0.1)


@pytest.mark.parametrize("method", ["lts", "mm"])
@pytest.mark.parametrize(("rotated", "min_success_rate"), [(False, 0.95), (True, 0.9)])
def test_finds_the_clean_fit_among_clustered_leverage_points(method, rotated, min_success_rate):
    rng = np.random.default_rng(0)
    found = []
    for fraction, k, _ in itertools.product([0.2, 0.3, 0.45], [4, 9, 19, 29], range(4)):
        X = rng.normal(0, 10, (400, k))
        y = 1 + X.sum(axis=1) + rng.normal(size=400)
        is_outlier = rng.permutation(400) < fraction * 400
        X[is_outlier, 0] += 100
        if rotated:
            correlation = 0.7 ** abs(np.subtract.outer(range(k), range(k)))
            X = X @ np.linalg.qr(rng.normal(size=(k, k)))[0] @ np.linalg.cholesky(correlation).T
        found.append(fr.fit(X, y, method=method).residuals[~is_outlier].std() < 2)
    assert np.mean(found) >= min_success_rate


def test_bisquare_recovers_from_a_contaminated_least_squares_start():
    assert_close(
        fr.fit(*make_contaminated_data(n=200, outlier_fraction=0.4), method="bisquare").coef, 1, 0.3
    )


@parametrize_methods(HIGH_BREAKDOWN)
def test_result_depends_on_the_seed_alone(method):
    X, y = make_contaminated_data(n=3000, k=15)
    fits = [fr.fit(X, y, method=method, workers=workers) for workers in (1, 2, 5, None)]
    assert all(np.array_equal(fit.coef, fits[0].coef) for fit in fits)
    seeded = [fr.fit(X, y, method=method, rng=rng).coef for rng in (7, np.random.default_rng(7))]
    assert np.array_equal(*seeded)
