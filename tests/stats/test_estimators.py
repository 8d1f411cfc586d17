import numpy as np
import pytest
from helpers import assert_close
from oracles import answers
from oracles.cases import regressions
from scipy import stats

import fastrobust as fr

SCALES = [fr.stats.mad, fr.stats.qn, fr.stats.sn, fr.stats.m_scale]
LOCATIONS = [
    fr.stats.m_location,
    fr.stats.hodges_lehmann,
    fr.stats.harrell_davis,
    fr.stats.trimmed_mean,
]


@pytest.mark.parametrize("case", regressions())
def test_equals_r(case):
    y, r = regressions()[case][1], answers("classical")[case]
    assert_close([fr.stats.sn(y), fr.stats.mad(y)], [r["sn"], r["mad"]], rtol=1e-12)
    assert_close([fr.stats.sn(y[:n]) for n in range(2, 13)], r["short_sn"], rtol=1e-12)
    # robustbase rounds Qn's distances to single precision.
    assert_close(fr.stats.qn(y), r["qn"], rtol=1e-7)
    assert_close([fr.stats.qn(y[:n]) for n in range(2, 13)], r["short_qn"], rtol=1e-7)
    assert_close(fr.stats.m_location(y), r["huber"], 1e-9 * r["mad"])


@pytest.mark.parametrize("n", [13, 60, 61, 1501])
@pytest.mark.parametrize("decimals", [0, 1, 15])
def test_pairwise_statistics_equal_brute_force(n, decimals):
    x = (5 * np.random.default_rng(n).standard_t(2, n)).round(decimals)
    i, j = np.triu_indices(n)
    assert fr.stats.hodges_lehmann(x) == np.median((x[i] + x[j]) / 2)

    def compute_raw_qn(x):
        return np.sort(abs(x[i] - x[j])[i < j])[(n // 2 + 1) * (n // 2) // 2 - 1]

    grid = np.arange(n)
    assert_close(
        fr.stats.qn(x) / fr.stats.qn(grid), compute_raw_qn(x) / compute_raw_qn(grid), rtol=1e-14
    )


def test_harrell_davis_equals_scipy():
    x = np.random.default_rng(0).normal(size=57)
    actual = [fr.stats.harrell_davis(x, quantile=q) for q in (0.1, 0.5)]
    assert_close(actual, stats.mstats.hdquantiles(x, [0.1, 0.5]), 1e-12)


def test_m_estimators_solve_their_equations():
    x = np.random.default_rng(0).exponential(size=200)
    for loss in fr.Bisquare(), fr.Hampel(1, 2, 4), fr.Cauchy():
        assert_close(
            loss.psi((x - fr.stats.m_location(x, loss=loss)) / fr.stats.mad(x)).sum(), 0, 1e-8
        )
    rho = fr.Bisquare.from_breakdown(0.3).rho
    assert_close(
        rho((x - np.median(x)) / fr.stats.m_scale(x, breakdown=0.3)).mean(), 0.3 * rho(99), 1e-10
    )


@pytest.mark.parametrize("estimator", SCALES + LOCATIONS)
def test_consistency_equivariance_and_breakdown(estimator):
    x = np.random.default_rng(0).normal(size=100_000)
    is_scale = estimator in SCALES
    assert_close(estimator(x), is_scale, 0.01)
    for unit in 1e-200, 1e200:
        assert_close(estimator(unit * (x + 3)) / unit, estimator(x) + 3 * (not is_scale), 1e-9)
    x[:20_000] = 1e300
    assert abs(estimator(x)) < 2
    assert_close(estimator([7] * 9), 0 if is_scale else 7, 1e-14)
    assert estimator([7]) == (0 if is_scale else 7)


@pytest.mark.parametrize("estimator", [*SCALES, *LOCATIONS, fr.stats.winsorized_variance])
def test_axis_and_missing_values(estimator):
    x = np.random.default_rng(0).normal(size=(4, 15, 3))
    before = x.copy()
    for axis in 0, 1, -1:
        assert_close(estimator(x, axis=axis), np.apply_along_axis(estimator, axis, x), 1e-15)
    assert estimator(x, axis=None) == estimator(x.ravel())
    expected = [estimator(x[:, j].ravel()) for j in range(15)]
    assert_close(estimator(x, axis=(0, -1)), expected, 1e-14)
    assert_close(estimator(x, axis=(2, 0, 1)), estimator(x.ravel()), 1e-14)
    for axis in (0, 0), (0, 3):
        with pytest.raises(ValueError, match="axis"):
            estimator(x, axis=axis)
    assert np.array_equal(x, before)
    x[0, 3, 0] = x[1, :, 0] = np.nan
    dropped = estimator(x, axis=1, missing="drop")
    assert_close(dropped[0, 0], estimator(np.delete(x[0, :, 0], 3)), 1e-15)
    assert np.isnan(dropped[1, 0])
    for invalid, message in (x, "missing value"), ([1, np.inf], "infinite"), ([], "from 1 to"):
        with pytest.raises(ValueError, match=message):
            estimator(invalid)


@pytest.mark.parametrize("n", [2, 5, 9, 10, 57, 1000])
@pytest.mark.parametrize("trim", [0, 0.1, 0.2, 0.49])
@pytest.mark.parametrize("decimals", [0, 15])
def test_trimmed_statistics_equal_scipy(n, trim, decimals):
    x = np.random.default_rng(n).standard_t(2, n).round(decimals)
    assert_close(fr.stats.trimmed_mean(x, trim=trim), stats.trim_mean(x, trim), 1e-13)
    expected = stats.mstats.winsorize(x, (trim, trim)).var(ddof=1)
    assert_close(fr.stats.winsorized_variance(x, trim=trim), expected, 1e-13, 1e-12)


def test_trimmed_statistics_of_tied_decimals_are_exact():
    x = [0.1] * 7 + [0, 1e300]
    assert (fr.stats.trimmed_mean(x), fr.stats.winsorized_variance(x)) == (0.1, 0)
    with pytest.raises(ValueError, match="trim"):
        fr.stats.trimmed_mean(x, trim=0.5)


@pytest.mark.parametrize("loss", [fr.Huber(), fr.Huber(0.3), fr.Cauchy(), fr.Bisquare()])
@pytest.mark.parametrize("n_extra", [0, 1, 20])
def test_m_location_converges_on_two_distant_groups(loss, n_extra):
    x = np.random.default_rng(0).normal(size=2000 + n_extra)
    x[:1000] += 1000
    residuals = (x - fr.stats.m_location(x, loss=loss)) / fr.stats.mad(x)
    assert_close(loss.psi(residuals).sum(), 0, 1e-8)
