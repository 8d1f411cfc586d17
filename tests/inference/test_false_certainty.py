"""Ties, few clusters and rough estimators, on which intervals tend to have the wrong width."""

import numpy as np
import pytest
from helpers import assert_close, ignore_exact_fits
from scipy import stats

import fastrobust as fr


@pytest.mark.parametrize("method", ["lad", "huber", "mm", "theil-sen"])
def test_an_exact_fit_to_a_discrete_response_has_no_inference(method):
    x = np.random.default_rng(0).normal(size=200)
    y = np.arange(200) % 10 < 2
    with pytest.warns(fr.RobustWarning, match="80% of the rows are tied"):
        fit = fr.fit(x, y, method=method)
    assert np.isnan([*fit.stderr, *fit.pvalues, *fit.conf_int().ravel(), fit.r_squared]).all()
    assert "R-squared" not in fit.summary()
    with pytest.raises(ValueError, match="80% of the rows are tied"):
        fr.bootstrap(fit)
    with pytest.warns(fr.RobustWarning, match="2 are exact"):
        assert np.isnan(fr.fit_batch(x, [y, y], method=method).stderr).all()


@ignore_exact_fits
@pytest.mark.parametrize("mean", [0.7, 1.7, 8.7, 50])
def test_lad_holds_its_size_on_counts(mean):
    counts = np.random.default_rng(0).poisson(mean, (500, 300))
    batch = fr.fit_batch(np.arange(300) % 3 == 0, counts, method="lad")
    assert np.mean(batch.pvalues[:, 1] < 0.05) < 0.07
    assert np.mean(fr.drop_test(batch, drop=1).pvalue < 0.05) < 0.07


def test_a_term_nested_in_the_clusters_has_no_test():
    x, y = np.random.default_rng(0).normal(size=(2, 200))
    fit = fr.fit("y ~ x + g", {"x": x, "y": y, "g": list("abcdefghij") * 20}, clusters="g")
    is_nested = np.array(fit.names) != "x"
    for cov in "cr2", "cluster":
        assert np.array_equal(fit.to_frame(cov=cov)["pvalue"].isna(), is_nested)
    assert np.array_equal(np.isnan(fr.bootstrap(fit, rng=0).conf_int()[:, 0]), is_nested)
    assert "nested in the clusters" in fit.summary()
    with pytest.raises(ValueError, match="nested in the clusters"):
        fr.wald_test(fit, drop="g")


def measure_bootstrap_coverage(fits, index=1, truth=0.0):
    limits = np.array(
        [fr.bootstrap(fit, n_resamples=99, rng=k).conf_int()[index] for k, fit in enumerate(fits)]
    )
    return np.mean((limits[:, 0] <= truth) & (truth <= limits[:, 1]))


@pytest.mark.simulation
@pytest.mark.parametrize("cluster_count", [2, 5, 12])
def test_the_cluster_bootstrap_covers_with_few_clusters(cluster_count):
    samples = np.random.default_rng(0).normal(size=(300, 2, 60))
    clusters = np.arange(60) % cluster_count
    fits = (fr.fit(x, y, method="huber", clusters=clusters) for x, y in samples)
    assert 0.9 < measure_bootstrap_coverage(fits) < 0.99


@pytest.mark.simulation
def test_the_bootstrap_of_raw_lts_is_not_too_wide():
    samples = np.random.default_rng(0).normal(size=(150, 50, 4))
    fits = (fr.fit(rows[:, 1:], rows[:, 0], method="lts") for rows in samples)
    assert 0.9 < measure_bootstrap_coverage(fits) < 0.99


@pytest.mark.parametrize("decimals", [1, 8])
def test_sens_interval_equals_scipy(decimals):
    x, errors = np.random.default_rng(0).normal(size=(2, 150)).round(decimals)
    y = (x + errors).round(decimals)
    fit, expected = fr.fit(x, y, method="theil-sen"), stats.theilslopes(y, x)
    assert_close(fit.conf_int(cov="model")[1], [expected.low_slope, expected.high_slope], 1e-10)
    assert "lower 95%" in fit.summary()


def test_theil_sen_covers_under_unequal_spread():
    rng, covered = np.random.default_rng(0), []
    for x, errors in rng.normal(size=(300, 2, 80)):
        limits = fr.fit(x + 1, errors * (0.5 + abs(x)), method="theil-sen").conf_int()
        covered.append(limits.prod(axis=1) < 0)
    assert_close(np.mean(covered, axis=0), 0.95, 0.035)


@ignore_exact_fits
def test_theil_sen_on_rounded_data_has_intervals_of_positive_width():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 10, 400)
    fit = fr.fit(x, np.round(0.03 * x + 1.5 * rng.normal(size=400)), method="theil-sen")
    resamples = fr.bootstrap(fit, n_resamples=200, rng=0)
    assert np.median(resamples.distribution[:, 1]) == fit.coef[1] == 0
    for lower, upper in fit.conf_int()[1], resamples.conf_int()[1]:
        assert lower < 0.03 < upper < 0.15
    assert resamples.stderr[1] > 0.01
