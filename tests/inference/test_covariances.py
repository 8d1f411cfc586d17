"""The default covariances, against R's sandwich package, closed forms and simulated coverage."""

import numpy as np
import pandas as pd
import pytest
from helpers import ROBUST, assert_close, make_contaminated_data, parametrize_methods
from oracles import answers
from oracles.cases import make_clustered_cases
from scipy import stats

import fastrobust as fr

WITH_FORMULA = {name: m for name, m in ROBUST.items() if name not in ("lts", "lms")}
MAIN = ["ls", "huber", "mm", "modal", "gm", "rank", "lad"]


def measure_coverage(batch, index=1, truth=0.0, **options):
    lower, upper = batch.conf_int(**options)[:, index].T
    return np.mean((lower < truth) & (truth < upper))


@pytest.mark.parametrize("case", make_clustered_cases())
def test_least_squares_equals_the_sandwich_package(case):
    (columns, y), expected = make_clustered_cases()[case], answers("covariances")[case]
    X, clusters = columns[:, :2], columns[:, 2:]
    one_way, two_way = (fr.fit(X, y, method="ls", clusters=c) for c in (clusters[:, 0], clusters))
    for kind in "hc2", "hc3", "cluster", "cr2":
        assert_close(one_way.cov(kind), expected[kind], rtol=1e-9)
    assert_close(one_way.cov(fr.HAC(4)), expected["hac"], rtol=1e-9)
    assert_close(one_way.cov(), expected["cr2"], rtol=1e-9)
    assert_close(fr.fit(X, y, method="ls").cov(), expected["hc2"], rtol=1e-9)
    for kind in "cluster", "cr2":
        assert_close(two_way.cov(kind), expected[f"two_way_{kind}"], rtol=1e-9)


def test_a_group_mean_has_students_interval():
    y, groups = np.random.default_rng(0).normal(size=23), np.arange(3).repeat([3, 8, 12])
    fit = fr.fit(np.eye(3)[groups], y, method="ls", intercept=False)
    for index in range(3):
        test = stats.ttest_1samp(y[groups == index], 0)
        assert_close(fit.conf_int()[index], test.confidence_interval(), 1e-10)
        assert_close(fit.pvalues[index], test.pvalue, 1e-10)
        assert_close(fr.wald_test(fit, drop=index).pvalue, test.pvalue, 1e-10)


def test_equal_clusters_give_students_interval_for_their_means():
    y = np.random.default_rng(0).normal(size=(6, 5))
    fit = fr.fit(np.empty((30, 0)), y.ravel(), method="ls", clusters=np.arange(6).repeat(5))
    assert_close(
        fit.conf_int()[0], stats.ttest_1samp(y.mean(axis=1), 0).confidence_interval(), 1e-10
    )


@parametrize_methods(WITH_FORMULA)
@pytest.mark.parametrize("cov", ["hc2", "hc3", "cr2", fr.HAC(3)], ids=str)
def test_every_driver_and_encoding_gives_the_same_intervals(method, cov):
    X, y = make_contaminated_data(n=60, k=2)
    clusters, counts = np.arange(60) % 9, np.random.default_rng(0).integers(0, 3, 60)
    fit = fr.fit(X, y, method=method, clusters=clusters, cov=cov)
    batch = fr.fit_batch(X, [y, y], method=method, clusters=clusters, cov=cov)
    assert_close(batch.conf_int()[1], fit.conf_int(), 1e-7)
    shifted = fr.fit(X * 1e3 + [1.7e9, 0], y, method=method, clusters=clusters)
    assert_close(shifted.conf_int(cov=cov)[1:] * 1e3, fit.conf_int()[1:], 1e-5)
    if method in (fr.M(), fr.Rank()):
        rows = np.arange(60).repeat(counts)
        weighted = fr.fit(X, y, method=method, clusters=clusters, cov=cov, freq_weights=counts)
        repeated = fr.fit(X[rows], y[rows], method=method, clusters=clusters[rows], cov=cov)
        assert_close(weighted.conf_int(), repeated.conf_int(), 1e-6)


def test_cov_is_read_everywhere():
    X, y = make_contaminated_data()
    default, model = fr.fit(X, y), fr.fit(X, y, cov="model")
    assert "hc2" in default.summary()
    assert default.summary(cov="model") == model.summary()
    assert default.to_frame(cov="model").equals(model.to_frame())
    assert_close(model.pvalues, model.to_frame()["pvalue"])
    bands = [fit.predict(X[:3], interval="confidence") for fit in (default, model)]
    assert_close(default.predict(X[:3], interval="confidence", cov="model"), bands[1])
    assert not np.allclose(*bands)
    assert "equal variances" in repr(fr.drop_test(default, drop=1))
    for cov, message in ("hc9", "cov must be"), ("cr2", "clusters"), (fr.HAC(100), "lags"):
        with pytest.raises(ValueError, match=message):
            fr.fit(X, y, cov=cov)


@pytest.mark.simulation
@pytest.mark.parametrize("method", [*MAIN, "s", fr.LTS(reweight=True)], ids=str)
def test_coverage_under_equal_and_unequal_variances(method):
    rng = np.random.default_rng(0)
    X, errors = rng.normal(size=(1500, 100, 2)), rng.normal(size=(1500, 100))
    margin = 0 if method in MAIN else 0.025
    equal = measure_coverage(fr.fit_batch(X, errors, method=method))
    assert 0.935 - margin < equal < 0.97 + margin
    unequal = fr.fit_batch(X, errors * (0.5 + abs(X[..., 0])), method=method)
    assert measure_coverage(unequal) > 0.92 - margin


@pytest.mark.parametrize("method", ["ls", "huber", "mm", "lad"])
@pytest.mark.parametrize("row_count", [1, 2, 4])
@pytest.mark.filterwarnings("ignore::fastrobust.WeakSupportWarning")
def test_a_rare_level_is_covered_by_a_moderate_interval(method, row_count):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(80) < row_count, rng.normal(size=80)])
    batch = fr.fit_batch(X, rng.normal(size=(600, 80)), method=method)
    assert measure_coverage(batch) > 0.91
    assert np.median(np.ptp(batch.conf_int()[:, 1], axis=1)) < 2.5 * 3.92 / np.sqrt(row_count)


@pytest.mark.parametrize("method", ["ls", "huber", "mm", "lad"])
@pytest.mark.parametrize("cluster_count", [6, 30])
def test_coverage_with_unequal_clusters(method, cluster_count):
    rng = np.random.default_rng(0)
    clusters = np.arange(cluster_count).repeat(
        np.linspace(2, 240 / cluster_count, cluster_count, dtype=int)
    )
    x, y = rng.normal(size=(2, 800, cluster_count))[..., clusters] + rng.normal(
        size=(2, 800, len(clusters))
    )
    assert measure_coverage(fr.fit_batch(x[..., None], y, method=method, clusters=clusters)) > 0.92


@pytest.mark.parametrize(
    ("tau", "n"), [(0.05, 200), (0.5, 100), (0.9, 100), (0.99, 1000), (0.99, 100)]
)
def test_quantile_coverage_under_unequal_spread(tau, n):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 10, n)
    batch = fr.fit_batch(x, x * rng.normal(size=(800, n)), method=fr.Quantile(tau))
    assert measure_coverage(batch, truth=stats.norm.ppf(tau)) > 0.91


def test_a_quantile_beyond_the_data_has_no_interval():
    fit = fr.fit(*make_contaminated_data(), method=fr.Quantile(0.001))
    with pytest.raises(ValueError, match="at least 1000 rows"):
        fit.conf_int()


def test_hac_covers_autocorrelated_errors():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 600, 200))
    for series in x, y:
        for t in range(1, 200):
            series[:, t] += 0.6 * series[:, t - 1]
    batch = fr.fit_batch(x[..., None], y, method="huber")
    assert measure_coverage(batch) < 0.88 < 0.92 < measure_coverage(batch, cov=fr.HAC())


@pytest.mark.parametrize("clusters", [None, np.arange(80) // 4], ids=["rows", "clusters"])
@pytest.mark.parametrize("method", ["ls", "mm"])
def test_a_joint_test_holds_its_size(method, clusters):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 80, 5))
    y = rng.normal(size=(1500, 80)) * (1 + abs(X[..., 0]) / 2)
    test = fr.wald_test(fr.fit_batch(X, y, method=method, clusters=clusters), drop=range(1, 6))
    assert 0.02 < np.mean(test.pvalue < 0.05) < 0.07


def test_the_rank_intercept_allows_for_skewed_errors():
    rng = np.random.default_rng(0)
    batch = fr.fit_batch(rng.normal(size=200), rng.exponential(size=(400, 200)), method="rank")
    assert_close(batch.stderr.mean(axis=0), batch.coef.std(axis=0), rtol=0.15)


def test_a_quantile_has_the_scale_and_the_prediction_band_of_the_errors():
    x, errors = np.random.default_rng(0).normal(size=(2, 4000))
    fit = fr.fit(x, x + errors, method=fr.Quantile(0.9))
    assert_close(fit.scale, 1, 0.05)
    assert_close(fit.predict([0], interval="prediction"), [[1.28, -1.96, 1.96]], 0.1)
    assert_close(len(fit.outliers) / 4000, 0.0124, 0.005)


def test_a_main_effect_is_not_tested_inside_an_interaction():
    frame = pd.DataFrame({"a": list("uv") * 30, "b": list("pqr") * 20, "y": np.sin(range(60))})
    fit = fr.fit("y ~ a * b", frame, method="ls")
    for run_test in fr.wald_test, fr.drop_test, fr.resampling_test:
        with pytest.raises(ValueError, match="reference level of 'b'"):
            run_test(fit, drop="a")
    assert fr.drop_test(fit, drop=["a", "b:a"]).df == (3, 54)


@pytest.mark.parametrize("method", ["ls", "huber", "mm", "lad"])
@pytest.mark.parametrize("distance", [1e5, 1e9, 1e13])
def test_an_extreme_row_on_the_plane_leaves_the_other_errors_alone(method, distance):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 3)) @ [[1, 1, 1], [0, 0.1, 0], [0, 0, 1]]
    y, errors = rng.normal(size=80), []
    for X[0, 0] in 1e3, distance:
        errors.append(fr.fit(X, y, method=method).stderr[[0, 2, 3]])
    assert_close(errors[1], errors[0], rtol=0.05)
