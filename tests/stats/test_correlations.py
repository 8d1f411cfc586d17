import itertools

import numpy as np
import pytest
from helpers import assert_close
from scipy import stats

import fastrobust as fr
from fastrobust.stats import correlation

METHODS = ["percentage-bend", "winsorized", "mcd"]


def test_published_example(load_example):
    chile = load_example("chile")
    for method, expected in (
        ("percentage-bend", [-0.37847202, 0.00035494]),
        ("winsorized", [-0.31473314, 0.00399773]),
    ):
        test = correlation(chile.length, chile.heat, method=method, kind="formula")
        assert_close([test.estimate, test.pvalue], expected, 1e-8)


def test_equals_wrs2(wrs2_case):
    x, y, expected = wrs2_case
    for method, key in ("percentage-bend", "bend"), ("winsorized", "winsorized"):
        test = correlation(x, y, method=method, kind="formula")
        assert_close([test.estimate, test.statistic, test.pvalue], expected[key], 1e-10)
    interval = correlation(x, y, n_resamples=10_000, rng=0).interval
    assert_close(interval, expected["bend_interval"], 0.05 * np.ptp(interval))


def test_no_trimming_gives_pearsons_correlation():
    x, y = np.random.default_rng(0).normal(size=(2, 7))
    actual = correlation(x, y, method="winsorized", trim=0, kind="formula")
    assert_close([actual.estimate, actual.pvalue], stats.pearsonr(x, y), 1e-12)
    actual = correlation(
        x, y, method="winsorized", trim=0, kind="permutation", n_resamples=20_000, rng=0
    )
    permuted = np.array(list(itertools.permutations(y)))
    exact = np.mean(abs(stats.pearsonr(x, permuted, axis=1)[0]) >= abs(actual.estimate) - 1e-12)
    assert_close(actual.pvalue, exact, 0.01)


def test_mcd_resists_points_that_are_outlying_only_jointly():
    x, noise = np.random.default_rng(0).normal(size=(2, 60))
    y = np.where(np.arange(60) < 15, -x, x) + 0.1 * noise
    test = correlation(x, y, method="mcd", n_resamples=99, rng=0)
    assert_close(test.estimate, fr.covariance.mcd(np.c_[x, y]).correlation[0, 1], 1e-12)
    assert test.interval[0] > 0.9 > correlation(x, y).estimate


@pytest.mark.parametrize("method", METHODS)
def test_invariance(method):
    def run(x, y, **options):
        test = correlation(x, y, method=method, n_resamples=30, rng=0, **options)
        return [test.estimate, test.pvalue]

    x, y = np.random.default_rng(0).standard_t(3, (2, 60))
    x[0] = 1000
    expected = run(x, y)
    assert_close(run(1e-12 * x, y + 1e9), expected, 1e-6)
    assert_close(run(np.r_[1e300, x[1:]], y), expected, 1e-9)
    assert run(np.r_[x, 1], np.r_[y, np.nan], missing="drop", workers=2) == expected
    for invalid, message in (np.full(60, 0.1), "tied"), (y[1:], "equal lengths"):
        with pytest.raises(ValueError, match=message):
            run(x, invalid)


@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize("kind", ["formula", "percentile", "permutation"])
def test_tied_decimals_give_the_result_of_integers(method, kind):
    for x, y in np.random.default_rng(0).integers(0, 8, (20, 2, 25)):
        actual, expected = (
            correlation(*pair, method=method, kind=kind, n_resamples=50, rng=0)
            for pair in ((0.1 * x + 0.7, y / 10), (x, y))
        )
        assert_close([actual.estimate, actual.pvalue], [expected.estimate, expected.pvalue], 1e-9)


@pytest.mark.simulation
def test_size_under_heteroscedasticity():
    rng = np.random.default_rng(0)
    pvalues = [
        correlation(x, (1 + abs(x)) * noise, n_resamples=299, rng=rng).pvalue
        for x, noise in rng.standard_t(3, (1500, 2, 40))
    ]
    assert_close(np.mean(np.less_equal(pvalues, 0.05)), 0.05, 0.015)
