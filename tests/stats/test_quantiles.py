import numpy as np
import pytest
from helpers import assert_close
from matplotlib.figure import Figure
from scipy import stats

from fastrobust.stats import compare_quantiles, shift_function, two_sample


def test_equals_wrs2(wrs2_case):
    x, y, expected = wrs2_case
    table, expected = compare_quantiles(x, y, n_resamples=10_000, rng=0), expected["quantiles"]
    assert_close([table["x"], table["y"]], np.transpose(expected)[:2], 1e-12)
    errors = [table["lower"], table["upper"]] - np.transpose(expected)[2:]
    assert_close(errors / (table["upper"] - table["lower"]), 0, 0.07)


@pytest.mark.parametrize("paired", [False, True])
def test_median_equals_two_sample(paired):
    x, y = np.random.default_rng(0).normal(size=(2, 40))
    expected = two_sample(x, x + y, estimator="harrell-davis", paired=paired, rng=1)
    table = compare_quantiles(x, x + y, quantiles=0.5, paired=paired, rng=1)
    actual = [table[name][0] for name in ("estimate", "lower", "upper", "pvalue")]
    assert_close(actual, [expected.estimate, *expected.interval, expected.pvalue], 1e-12)


def test_band_is_wider_than_pointwise_intervals_and_agrees_with_its_pvalues():
    rng = np.random.default_rng(0)
    for x, y in rng.normal([[0], [0.4]], [[1], [2]], (20, 2, 60)):
        band = shift_function(x, y, n_resamples=999, rng=1)
        pointwise = compare_quantiles(
            x, y, quantiles=band["quantile"], adjust="none", n_resamples=999, rng=1
        )
        assert np.all((band["lower"] < pointwise["lower"]) & (band["upper"] > pointwise["upper"]))
        assert np.array_equal(band["lower"] * band["upper"] > 0, band["pvalue"] <= 0.05)


@pytest.mark.parametrize("compare", [compare_quantiles, shift_function])
def test_ties_and_invalid_input(compare):
    assert_close(compare([0.3] * 20, [0.1 + 0.2] * 30, rng=0)["pvalue"], 1)
    for quantiles in [], [0.5, 1], [np.nan]:
        with pytest.raises(ValueError, match="quantiles"):
            compare([1, 2, 3], [1, 2, 3], quantiles=quantiles)


def test_recorded_seed_repeats_the_result():
    x, y = np.random.default_rng(0).normal(size=(2, 500))
    expected = shift_function(x, y, workers=1)
    assert_close(shift_function(x, y, rng=expected.seed, workers=2)["lower"], expected["lower"])


def test_plot():
    shift = shift_function(np.arange(30), np.arange(40), rng=0)
    ax = shift.plot(Figure().subplots(), label="shift")
    assert_close(ax.lines[-1].get_xydata().T, [shift["x"], shift["estimate"]])


@pytest.mark.simulation
def test_band_covers_the_true_shift_function():
    rng = np.random.default_rng(0)
    truth = -stats.t.ppf(np.arange(1, 10) / 10, 5)
    bands = [
        shift_function(x, 2 * y, n_resamples=799, rng=rng)
        for x, y in rng.standard_t(5, (400, 2, 80))
    ]
    coverage = np.mean([np.all((b["lower"] < truth) & (truth < b["upper"])) for b in bands])
    assert_close(coverage, 0.95, 0.03)
