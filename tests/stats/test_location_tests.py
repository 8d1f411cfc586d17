from functools import partial

import numpy as np
import pytest
from helpers import assert_close
from oracles import answers
from oracles.cases import samples
from scipy import stats

from fastrobust.stats import one_sample, two_sample, yuen


@pytest.mark.parametrize("case", samples())
def test_equals_wrs2(case):
    (x, y), r = samples()[case], answers("groups")[case]
    for name, test in ("yuen", yuen(x, y)), ("paired", yuen(x, y, paired=True)):
        assert_close(
            [*test.interval, test.pvalue], [*r[name]["interval"], r[name]["pvalue"]], 1e-12
        )
    for name, options in (
        ("bootstrap_t", {"kind": "bootstrap-t"}),
        ("median", {"estimator": "median"}),
    ):
        test = two_sample(x, y, n_resamples=20_000, rng=0, **options)
        assert_close(test.interval, r[name]["interval"], 0.04 * np.ptp(test.interval))
        assert_close(test.pvalue, r[name]["pvalue"], 0.025)


def test_equals_scipy():
    x, y = samples()["pairs-25"]
    assert_close(
        yuen(x, y[:17]).pvalue, stats.ttest_ind(x, y[:17], equal_var=False, trim=0.2).pvalue, 1e-12
    )
    assert_close(one_sample(x, trim=0, null=1).pvalue, stats.ttest_1samp(x, 1).pvalue, 1e-12)
    assert_close(one_sample(x).estimate, stats.trim_mean(x, 0.2), 1e-14)
    assert_close(
        one_sample(x, estimator="median").pvalue, stats.binomtest(sum(x > 0), 25).pvalue, 1e-12
    )


@pytest.mark.simulation
@pytest.mark.parametrize(
    "test",
    [
        lambda x, y, rng: yuen(x, y[:20]),
        lambda x, y, rng: yuen(x, x + y, paired=True),
        lambda x, y, rng: one_sample(x),
        lambda x, y, rng: one_sample(x, estimator="huber"),
        lambda x, y, rng: one_sample(x, estimator="median"),
        lambda x, y, rng: one_sample(x, kind="bootstrap-t", n_resamples=399, rng=rng),
        lambda x, y, rng: two_sample(x, y, n_resamples=399, rng=rng),
        lambda x, y, rng: two_sample(x, y, kind="bootstrap-t", n_resamples=399, rng=rng),
        lambda x, y, rng: two_sample(x, y, estimator="huber", n_resamples=199, rng=rng),
        lambda x, y, rng: two_sample(x, x + y / 9, paired=True, n_resamples=399, rng=rng),
    ],
)
def test_size(test):
    rng = np.random.default_rng(0)
    results = [test(rng.standard_t(3, 30), 3 * rng.standard_t(3, 30), rng) for _ in range(2500)]
    assert_close(np.mean([result.pvalue <= 0.05 for result in results]), 0.05, 0.017)
    assert_close(
        np.mean([result.interval[0] < 0 < result.interval[1] for result in results]), 0.95, 0.017
    )


def test_hard_inputs():
    x, y = samples()["pairs-25"]
    for test in (
        yuen,
        lambda x, y, **options: two_sample(x, y, kind="bootstrap-t", rng=0, **options),
    ):
        expected = test(x, y).pvalue
        assert_close(test(1e-12 * (x + 1e4), 1e-12 * (y + 1e4)).pvalue, expected, 1e-9)
        assert test(np.append(x, np.nan), y, missing="drop").pvalue == expected
        for arguments, message in (
            (([1] * 9, [2] * 9), "tied"),
            ((x, [1]), "y must have at least 2 values"),
            ((x * np.nan, y), "missing"),
        ):
            with pytest.raises(ValueError, match=message):
                test(*arguments)
    assert yuen(np.where(x == x.max(), 1e300, x), y) == yuen(x, y)


@pytest.mark.parametrize("n", [2, 5, 6, 7, 20, 33, 1001])
@pytest.mark.parametrize("level", [0.5, 0.9, 0.95])
def test_sign_test_equals_scipy(n, level):
    x = np.random.default_rng(n).normal(size=n).round(1)
    for null in -0.3, 0.0, 0.25:
        actual = one_sample(x, estimator="median", null=null, level=level)
        expected = stats.quantile_test(x, q=null)
        assert_close([actual.pvalue, actual.estimate], [expected.pvalue, np.median(x)], 1e-12)
        assert actual.statistic == expected.statistic or actual.pvalue == 1
    low, high = expected.confidence_interval(level)
    assert actual.interval == ((-np.inf, np.inf) if np.isnan(low) else (low, high))


def get_pvalue_or_error(test, x, y):
    try:
        return test(x, y).pvalue
    except ValueError:
        return -1


@pytest.mark.parametrize(
    "test",
    [
        yuen,
        partial(yuen, paired=True),
        lambda x, y: one_sample(x + y, null=2 * y[0]),
        lambda x, y: one_sample(x + y, null=2 * y[0], estimator="huber"),
        lambda x, y: one_sample(x + y, null=2 * y[0], estimator="median"),
        lambda x, y: one_sample(x + y, null=2 * y[0], kind="bootstrap-t", n_resamples=99, rng=0),
        partial(two_sample, kind="bootstrap-t", n_resamples=99, rng=0),
        *(
            partial(two_sample, estimator=name, paired=paired, n_resamples=99, rng=0)
            for name in ("trimmed", "median", "huber", "hodges-lehmann")
            for paired in (False, True)
        ),
    ],
)
def test_tied_decimals_give_the_result_of_integers(test):
    rng = np.random.default_rng(0)
    ramp = np.arange(11.0, 22)
    cases = [(np.r_[[1.0] * 9, 0, 5], np.r_[[3.0] * 9, 0, 10]), (ramp, ramp + 1), (ramp, ramp)]
    cases += [rng.binomial(4, 0.3, (2, 11)) + 1.0 for _ in range(20)]
    for x, y in cases:
        # 0.1 * 3 and 3 / 10 differ in their last digit.
        actual = get_pvalue_or_error(test, 0.1 * x, y / 10)
        assert_close(actual, get_pvalue_or_error(test, x, y), 1e-9)


@pytest.mark.parametrize("options", [{}, {"estimator": "huber"}, {"kind": "bootstrap-t"}])
def test_constant_differences_of_decimals_are_tied(options):
    before = np.arange(11, 40) / 10
    with pytest.raises(ValueError, match="tied"):
        one_sample((before + 0.1) - before, **options)


def test_large_offsets_are_not_taken_for_ties():
    x, y = samples()["pairs-81"]
    for test in yuen, partial(two_sample, rng=0):
        assert_close(test(1.7e9 + x / 100, 1.7e9 + y / 100).pvalue, test(x, y).pvalue, 1e-3)


def test_report_states_the_method_and_the_hypothesis():
    x, y = samples()["pairs-25"]
    report = repr(two_sample(x, y, estimator="median", level=0.9, rng=0))
    for text in "Percentile bootstrap", "x and y have the same median", "90% interval":
        assert text in report
    assert "p <1e-300" in repr(one_sample(1e9 + np.arange(1000)))
