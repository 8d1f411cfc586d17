import numpy as np
import pytest
from helpers import (
    ALL,
    ROBUST,
    START,
    assert_close,
    ignore_exact_fits,
    load_dataset,
    logistic,
    make_contaminated_data,
    parametrize_methods,
)
from oracles.cases import curves
from scipy import stats

import fastrobust as fr


@pytest.mark.filterwarnings("ignore:.*fitted exactly")
def test_pairs_have_the_exact_distribution_of_a_small_mean():
    draws = fr.bootstrap(
        fr.fit(np.empty((3, 0)), [0, 1, 10], method="ls"), n_resamples=27_000, rng=0
    )
    values, counts = np.unique((3 * draws.distribution).round(), return_counts=True)
    assert values.tolist() == [0, 1, 2, 3, 10, 11, 12, 20, 21, 30]
    assert stats.chisquare(counts, 1000 * np.array([1, 3, 3, 1, 3, 6, 3, 3, 3, 1])).pvalue > 0.01


@pytest.mark.parametrize(
    ("kind", "cov", "options"),
    [
        ("residual", "model", {"weights": 1 + np.arange(400) % 5}),
        ("wild", "sandwich", {}),
        ("pairs", "sandwich", {"weights": np.arange(400) % 5}),
        ("pairs", "sandwich", {"freq_weights": np.arange(400) % 5 * 10**9}),
        ("wild", "sandwich", {"freq_weights": np.arange(400) % 5}),
        ("pairs", "cluster", {"clusters": np.arange(400) % 100}),
        ("wild", "cluster", {"clusters": np.arange(400) % 100}),
    ],
)
def test_least_squares_agrees_with_its_formulas(kind, cov, options):
    X, y = make_contaminated_data(n=400, outlier_fraction=0)
    y += np.random.default_rng(1).normal(size=100)[np.arange(400) % 100] * (1 + abs(X[:, 0]))
    fit = fr.fit(X, y, method="ls", **options)
    boot = fr.bootstrap(fit, kind=kind, n_resamples=8000, rng=0)
    assert_close(boot.stderr, np.sqrt(np.diag(fit.cov(cov))), rtol=0.04)


@parametrize_methods(ALL | {"theil-sen": fr.TheilSen()})
@pytest.mark.parametrize("kind", ["auto", "pairs", "residual", "wild"])
def test_every_method_and_kind_is_equivariant(method, kind):
    X, y = make_contaminated_data(n=60, k=1, outlier_fraction=0)
    options = {"kind": kind, "n_resamples": 30, "rng": 0}
    boot = fr.bootstrap(fr.fit(X, y, method=method), **options)
    moved = fr.bootstrap(fr.fit(1e-12 * (X + 1e6), 1e12 * y, method=method), **options)
    assert boot.distribution.shape == (30, 2)
    assert_close(np.median(abs(moved.distribution[:, 1] / 1e24 - boot.distribution[:, 1])), 0, 1e-6)
    for interval in "percentile", "basic", "bca":
        assert (np.diff(boot.conf_int(0.8, interval)) > 0).all()


@parametrize_methods(ROBUST)
@pytest.mark.parametrize("kind", ["auto", "wild", "residual"])
def test_a_missing_value_code_changes_nothing(method, kind):
    X, y = make_contaminated_data(outlier_fraction=0)
    fits = [fr.fit(X, np.r_[code, y[1:]], method=method) for code in (1e7, 1e300)]
    mild, wild = (fr.bootstrap(fit, kind=kind, n_resamples=30, rng=0) for fit in fits)
    assert_close(np.median(abs(wild.distribution - mild.distribution)), 0, 1e-6)
    assert np.isfinite(wild.conf_int(method="bca")).all()


@pytest.mark.parametrize("name", ["phones", "stackloss"])
def test_the_default_for_mm_does_not_break_down(name):
    fit = fr.fit(*load_dataset(name))
    boot = fr.bootstrap(fit, rng=0)
    assert boot.kind == "fast"
    assert_close(np.log(boot.stderr / np.sqrt(np.diag(fit.cov("model")))), 0, np.log(1.5))


@pytest.mark.parametrize("method", ["s", "mm"])
def test_fast_agrees_with_pairs_in_large_samples(method):
    X, y = make_contaminated_data(n=3000, k=1, outlier_fraction=0)
    y += np.random.default_rng(1).exponential(2, 3000)
    fit = fr.fit(X, y, method=method)
    fast, pairs = (
        fr.bootstrap(fit, kind=k, n_resamples=200, rng=0).distribution for k in ("fast", "pairs")
    )
    assert_close(
        ((fast - pairs).std(axis=0) / pairs.std(axis=0)), 0, 0.3 if method == "s" else 0.08
    )


def test_new_errors_do_not_revive_bad_leverage_points():
    X, y = make_contaminated_data(k=1)
    X[:10] -= 50
    fit = fr.fit(X, y)
    for kind in "residual", "wild":
        assert_close(
            fr.bootstrap(fit, kind=kind, n_resamples=300, rng=0).stderr, fit.stderr, rtol=0.25
        )


@ignore_exact_fits
def test_exact_resamples_are_counted():
    with pytest.warns(fr.RobustWarning, match="fitted exactly"):
        boot = fr.bootstrap(fr.fit(*load_dataset("stackloss")), kind="pairs", rng=0)
    X, y = load_dataset("stackloss")
    resamples = np.random.default_rng(0).integers(21, size=(2000, 21))
    assert_close(boot.n_exact, fr.fit_batch(X[resamples], y[resamples]).exact_fit.sum(), 40)


@pytest.mark.filterwarnings("ignore::fastrobust.WeakSupportWarning")
@pytest.mark.parametrize("method", ["ls", "huber", "mm", "lad", "lts"])
def test_rare_levels_leave_the_bootstrap_useful(method):
    X, y = make_contaminated_data(outlier_fraction=0)
    levels = np.zeros((100, 10))
    levels[-20:] = np.repeat(np.eye(10), 2, axis=0)
    options = {"n_resamples": 300, "rng": 0}
    boot = fr.bootstrap(
        fr.fit(np.column_stack([X, levels]), y + levels.sum(axis=1) * 50, method=method), **options
    )
    assert boot.n_failed == 0
    rows_drawn = 136 if method == "lad" else 100
    assert_close(boot.n_singular / 300, 1 - (1 - 0.98**rows_drawn) ** 10, 0.08)
    if method != "lts":  # whose bootstrap errors vary too much from sample to sample
        without_levels = fr.bootstrap(fr.fit(X, y, method=method), **options)
        assert_close(np.log(boot.stderr[1:4] / without_levels.stderr[1:]), 0, 0.5)
    assert_close(boot.distribution[:, 4:], 50, 12)


def test_bca_equals_scipy_for_a_mean():
    y = np.random.default_rng(0).exponential(size=30)
    boot = fr.bootstrap(fr.fit(np.empty((30, 0)), y, method="ls"), n_resamples=200_000, rng=0)
    for method in "bca", "basic", "percentile":
        theirs = stats.bootstrap((y,), np.mean, n_resamples=200_000, method=method, random_state=0)
        assert_close(boot.conf_int(method=method)[0], theirs.confidence_interval, 0.008)


def test_functions_of_the_coefficients_and_the_recorded_seed():
    fit = fr.fit(*make_contaminated_data())
    boot = fr.bootstrap(fit)
    assert not np.array_equal(boot.distribution, fr.bootstrap(fit).distribution)
    drawn = fr.bootstrap(fit, rng=np.random.default_rng(5))
    assert np.array_equal(drawn.distribution, fr.bootstrap(fit, rng=drawn.seed).distribution)
    mapped = fr.bootstrap(fit, statistic=lambda coef: np.exp(coef[1]), rng=boot.seed)
    assert_close(mapped.distribution[:, 0], np.exp(boot.distribution[:, 1]), 1e-14)
    assert_close(mapped.conf_int(method="bca"), np.exp(boot.conf_int(method="bca")[1:2]), 1e-4)
    assert "statistic[0]" in mapped.summary()


@pytest.mark.parametrize("kind", ["pairs", "residual", "wild"])
def test_nonlinear_fits(kind):
    fit = fr.fit_nonlinear(logistic, *curves()["logistic-1000"], START)
    assert_close(fr.bootstrap(fit, kind=kind, n_resamples=100, rng=0).stderr, fit.stderr, rtol=0.3)


@pytest.mark.simulation
@pytest.mark.parametrize(
    ("method", "kind", "unequal"),
    [(m, "auto", False) for m in ("huber", "mm", "lad")]
    + [(m, k, True) for m in ("huber", "lad") for k in ("pairs", "wild")]
    + [("mm", "auto", True)],
)
@pytest.mark.parametrize("slopes", [1, 3])
def test_intervals_cover(method, kind, unequal, slopes):
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(2000 // slopes):
        X = rng.normal(size=(100, slopes))
        y = X.sum(axis=1) + rng.normal(size=100) * (0.5 + 0.5 * abs(X[:, 0]) if unequal else 1)
        boot = fr.bootstrap(fr.fit(X, y, method=method), kind=kind, n_resamples=999, rng=rng)
        lower, upper = boot.conf_int()[1:].T
        covered.append((lower < 1) & (upper > 1))
    assert 0.93 <= np.mean(covered) <= 0.97


@pytest.mark.simulation
@pytest.mark.parametrize(("n", "slopes", "tau"), [(50, 3, 0.5), (100, 9, 0.5), (200, 3, 0.9)])
def test_errors_of_a_quantile_fit_are_unbiased(n, slopes, tau):
    rng, method = np.random.default_rng(0), fr.Quantile(tau)
    X, Y = rng.normal(size=(4000, n, slopes)), rng.normal(size=(4000, n))
    fits = fr.fit_batch(X, Y, method=method)
    errors = [fr.bootstrap(fits[b], n_resamples=100, rng=b).stderr[1:] for b in range(300)]
    assert_close(np.mean(errors), fits.coef[:, 1:].std(), rtol=0.05)


@pytest.mark.parametrize("kind", ["pairs", "residual", "wild"])
def test_lad_is_resampled_alike_under_either_name(kind):
    fits = (
        fr.fit(*make_contaminated_data(), method="lad"),
        fr.fit(*make_contaminated_data(), method=fr.Lp(1)),
    )
    assert_close(*(fr.bootstrap(f, kind=kind, n_resamples=50, rng=0).distribution for f in fits))


def test_kinds_that_do_not_apply():
    X, y = make_contaminated_data()
    with pytest.raises(ValueError, match="S and MM"):
        fr.bootstrap(fr.fit(X, y, method="lad"), kind="fast")
    with pytest.raises(ValueError, match="ignore the clusters"):
        fr.bootstrap(fr.fit(X, y, clusters=np.arange(100) // 5), kind="residual")


@pytest.mark.parametrize("tau", [0.2, 0.5, 0.8])
def test_wild_quantile_draws_ignore_the_rounding_of_zero_residuals(tau):
    X, y = make_contaminated_data(n=61, k=4)

    def draws(unit):
        fit = fr.fit(X, unit * y, method=fr.Quantile(tau))
        return fr.bootstrap(fit, kind="wild", n_resamples=20, rng=0).distribution / unit

    for unit in 0.3, 7, 1e9 / 3:
        assert_close(draws(unit), draws(1), 1e-9)
