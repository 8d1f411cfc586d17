"""Wald, drop and resampling tests."""

import numpy as np
import pytest
from helpers import ALL, assert_close, load_dataset, make_contaminated_data, parametrize_methods
from scipy import stats

import fastrobust as fr
from fastrobust.simulation import DropTest, LinearWorld, WaldTest

BOOK = fr.M(loss=fr.Huber(1.5), mad_constant=1.483)


def test_worked_numbers():
    X, y = load_dataset("stackloss")
    fit = fr.fit(X, y, method=BOOK)
    for drop, statistic, pvalue in ([3], 1.05698, 0.31831), (["x2", "x3"], 4.44723, 0.02796):
        test = fr.drop_test(fit, drop=drop)
        assert_close([test.statistic, test.pvalue], [statistic, pvalue], 1e-5)
        assert test.df == (len(drop), 17)
    assert_close(np.sqrt(fit.cov("huber") / fit.cov("plain")), 1.033333, 1e-6)
    assert_close(fr.drop_test(fr.fit(X, y, method="bisquare"), drop=3).statistic, 1.13209, 1e-5)
    # Birkes and Dodge (1993)
    X, y = [[4, 22], [6, 24], [6, 18], [9, 20], [11, 15], [12, 9]], [37, 40, 48, 44, 50, 51]
    fit = fr.fit(X, y, method=BOOK)
    test = fr.drop_test(fit, drop=[1, 2])
    assert_close([*fit.coef, fit.scale], [47.224954, 0.828537, -0.508040, 2.133131], 1e-6)
    assert_close([test.statistic, test.pvalue], [5.49681, 0.09926], 1e-5)


@pytest.mark.parametrize("drop", [[1], [0, 2], [1, 2, 3], [0, 1, 2, 3]])
def test_least_squares_gives_the_classical_f(drop):
    X, y = make_contaminated_data(n=30, outlier_fraction=0)
    A = np.column_stack([np.ones(30), X])
    full, reduced = (
        np.sum((y - B @ np.linalg.lstsq(B, y)[0]) ** 2) for B in (A, np.delete(A, drop, 1))
    )
    f = (reduced - full) / len(drop) / (full / 26)
    for method in "ls", fr.M(loss=fr.Huber(1e4)):
        for test in fr.drop_test, fr.wald_test:
            result = test(fr.fit(X, y, method=method, cov="model"), drop=drop)
            assert_close(
                [result.statistic, result.pvalue], [f, stats.f.sf(f, len(drop), 26)], rtol=1e-8
            )


def test_general_constraints():
    fit = fr.fit(*make_contaminated_data())
    L, values = np.array([[0, 1, -1, 0], [1, 0, 0, 1]]), np.array([0, 2])
    gaps = L @ fit.coef - values
    chi2 = gaps @ np.linalg.solve(L @ fit.cov("sandwich") @ L.T, gaps)
    test = fr.wald_test(fit, constraints=(L, values), cov="sandwich", reference="normal")
    assert_close([test.statistic, test.pvalue], [chi2 / 2, stats.chi2.sf(chi2, 2)], rtol=1e-10)
    assert fr.wald_test(fit, constraints=[0, 1, 0, 0]).pvalue == fr.wald_test(fit, drop="x1").pvalue


@pytest.mark.parametrize("name", ["ls", "huber", "bisquare", "mm", "lad"])
def test_a_batch_equals_its_fits(name):
    X, y = make_contaminated_data(n=50)
    Y = np.array([y - X[:, 0], y, X.sum(axis=1)])
    batch = fr.fit_batch(X, Y, method=name)
    for test in fr.wald_test, fr.drop_test:
        pvalues = test(batch, drop=1).pvalue
        assert_close(pvalues[:2], [test(batch[b], drop=1).pvalue for b in (0, 1)], rtol=1e-7)
        assert np.isnan(pvalues[2])
        with pytest.raises(ValueError, match="exact"):
            test(batch[2], drop=1)
    pvalues = fr.resampling_test(batch, drop=1, n_resamples=99, rng=0).pvalue
    assert pvalues[0] == fr.resampling_test(batch[0], drop=1, n_resamples=99, rng=0).pvalue
    assert np.isnan(pvalues[2])


@pytest.mark.parametrize("name", ["huber", "bisquare", "mm", "lad"])
def test_drop_test_on_hard_inputs(name):
    X, y = make_contaminated_data()
    y -= 0.8 * X[:, 2]
    counts = np.arange(100) % 3

    def statistic(X, y, **options):
        return fr.drop_test(fr.fit(X, y, method=name, **options), drop=3).statistic

    y[50] = 1e4
    expected = statistic(X, y)
    assert_close(statistic(X * 1e-12, y * 1e12), expected, rtol=1e-6)
    assert_close(statistic(X + 1.7e9, y), expected, rtol=1e-4)
    assert_close(statistic(X, np.where(y == 1e4, 1e300, y)), expected, rtol=1e-6)
    repeated = statistic(X.repeat(counts, axis=0), y.repeat(counts))
    assert_close(statistic(X, y, freq_weights=counts), repeated, rtol=1e-6)
    holed = np.where(np.arange(100)[:, None] * [0, 0, 1] == 77, np.nan, X)
    assert_close(
        statistic(holed, y, missing="drop"),
        statistic(np.delete(X, 77, 0), np.delete(y, 77)),
        rtol=1e-6,
    )


SIZES = {
    20: [
        [7.4, 5.8, 6.8, 5.3, 5.6, 9.9],
        [7.1, 5.4, 6.6, 5.1, 5.2, 9.4],
        [7.9, 6.1, 6.9, 5.4, 5.8, 10],
    ],
    100: [
        [5.6, 5.2, 5.5, 5, 5.3, 6.5],
        [5.6, 5.3, 5.5, 5.1, 5.3, 6.5],
        [5.5, 5.2, 5.4, 5.1, 5.2, 6.3],
    ],
}


@pytest.mark.simulation
@pytest.mark.parametrize("n", SIZES)
def test_sizes_of_the_slope_tests(n):
    """Against an independent simulation of the same tests."""
    tests = []
    for method in fr.M(), fr.M(scale="proposal2"), "bisquare":
        for cov in "plain", "huber":
            tests += [WaldTest(method, drop=1, cov=cov, reference=r) for r in ("normal", "t")]
        tests += [DropTest(method, drop=1), WaldTest(method, drop=1, cov="sandwich")]
    world = LinearWorld(design=stats.norm.ppf((np.arange(n) + 0.5) / n), coef=(0, 0))
    table = fr.simulate(world, tests, n_replicates=40_000, rng=0).tests
    assert_close(100 * table["rate"].reshape(3, 6), SIZES[n], 0.7)


@pytest.mark.simulation
@pytest.mark.parametrize(
    ("method", "leverage"), [("mm", 0), ("mm", 0.1), ("lad", 0), (fr.Quantile(0.25), 0)]
)
def test_size_of_other_drop_tests(method, leverage):
    world = LinearWorld(n=100, coef=(1, 3, 0), errors="t3", leverage=leverage)
    rate = fr.simulate(world, [DropTest(method, drop=2)], n_replicates=3000, rng=0).tests["rate"]
    assert_close(rate, 0.05, 0.02)


@parametrize_methods(ALL | {"theil-sen": fr.TheilSen()})
@pytest.mark.parametrize("kind", ["bootstrap", "permutation", "monte-carlo"])
def test_resampling_finds_a_clear_effect(method, kind):
    X, y = make_contaminated_data(n=40, k=1, outlier_fraction=0)
    fit = fr.fit(X, y + 5 * X[:, 0], method=method)
    assert fr.resampling_test(fit, drop=1, kind=kind, n_resamples=19, rng=0).pvalue == 1 / 20


def test_monte_carlo_reproduces_the_exact_t_test():
    X, y = make_contaminated_data(n=12, outlier_fraction=0)
    fit = fr.fit(X, y - 0.5 * X[:, 1], method="ls", cov="model")
    test = fr.resampling_test(fit, drop=2, kind="monte-carlo", n_resamples=19_999, rng=0)
    assert_close(test.pvalue, fr.wald_test(fit, drop=2).pvalue, 0.012)


@pytest.mark.simulation
@pytest.mark.parametrize(
    ("method", "kind", "clustered"),
    [("huber", "bootstrap", False), ("lad", "permutation", False), ("huber", "bootstrap", True)],
)
def test_size_of_resampling_tests(method, kind, clustered):
    rng, groups = np.random.default_rng(0), np.arange(40) // (4 if clustered else 1)
    X = rng.normal(size=(40, 2))[groups] + 0.3 * rng.normal(size=(40, 2))
    Y = X[:, 0] + rng.standard_t(3, (800, 40))[:, groups] + 0.5 * rng.normal(size=(800, 40))
    batch = fr.fit_batch(X, Y, method=method, clusters=groups if clustered else None)
    pvalues = fr.resampling_test(batch, drop=2, kind=kind, n_resamples=39, rng=0).pvalue
    assert_close(np.mean(pvalues <= 0.1), 0.1, 0.03)


def test_clear_errors():
    X, y = make_contaminated_data()
    fit = fr.fit(X, y)
    for call, message in [
        (lambda: fr.wald_test(fit), "either drop or constraints"),
        (lambda: fr.wald_test(fit, drop="x9"), "no term 'x9'"),
        (lambda: fr.wald_test(fit, drop=4), "outside"),
        (lambda: fr.wald_test(fit, drop=[]), "empty"),
        (lambda: fr.wald_test(fit, constraints=[1, 0]), "4 columns"),
        (lambda: fr.wald_test(fit, constraints=[[0, 1, 0, 0], [0, 2, 0, 0]]), "independent"),
        (lambda: fr.drop_test(fr.fit(X, y, method="lts"), drop=1), "resampling_test"),
        (lambda: fr.drop_test(fr.fit(X, y, clusters=np.arange(100) // 5), drop=1), "clusters"),
        (lambda: fr.resampling_test(fit, drop=1, errors="t3"), "only to"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
