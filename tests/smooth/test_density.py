import math

import numpy as np
import pytest
from helpers import assert_close
from oracles import answers
from oracles.cases import waves
from scipy import optimize, stats
from smooth.helpers import (
    make_wave,
)

import fastrobust as fr
from fastrobust.smooth import kde


@pytest.mark.parametrize("n", [1, 5, 400, 30_000])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_grid", [16, 512])
def test_density_follows_its_formula(n, weighted, n_grid):
    x, y = make_wave(n)
    fit = kde(y, weights=x if weighted else None, bandwidth="nrd0" if n > 1 else 0.3, n_grid=n_grid)
    grid = fit.grid[:: n_grid // 16]
    expected = np.average(
        stats.norm.pdf(grid[:, None], y, fit.bandwidth), axis=1, weights=x if weighted else None
    )
    assert_close(fit.predict(grid), expected, rtol=1e-8)
    assert_close(fit.density[:: n_grid // 16], expected, 5e-4 * fit.density.max())
    if n > 1 and not weighted:
        spread = min(y.std(ddof=1), stats.iqr(y) / 1.34)
        assert_close(fit.bandwidth, 0.9 * spread * n**-0.2, rtol=1e-12)
        assert_close(kde(y, weights=np.full(n, 3)).bandwidth, fit.bandwidth, rtol=1e-9)


@pytest.mark.parametrize("code", [1e6, -1e300])
@pytest.mark.parametrize("rule", ["nrd0", "sj"])
def test_a_distant_outlier_keeps_the_grid_resolution(code, rule):
    y = np.random.default_rng(0).normal(size=1000)
    with pytest.warns(fr.RobustWarning, match="1 of 1001 values"):
        fit = kde(np.append(y, code), bandwidth=rule)
    assert_close(fit.density, kde(y, bandwidth=rule).predict(fit.grid), 0.01)
    assert_close(np.trapezoid(fit.density, fit.grid), 1000 / 1001, 1e-4)
    assert fit.predict(code) > 0


def test_density_on_other_hard_inputs():
    y = make_wave()[1]
    for unit in 1e-200, 1e200:
        assert_close(kde(y * unit).density * unit, kde(y).density, 1e-12)
    assert kde([2, 2, 2]).bandwidth == pytest.approx(0.9 * 2 * 3**-0.2)
    for values, options, message in [
        ([1, np.nan, 2], {}, "missing value"),
        ([1, np.inf, 2], {}, "infinite"),
        ([], {}, "no values"),
        ([1], {}, "two values"),
        ([0] * 9 + [1], {"bandwidth": "nrd"}, "tied"),
    ]:
        with pytest.raises(ValueError, match=message):
            kde(values, **options)


def test_rules_equal_those_of_r():
    for case, (_, y) in waves().items():
        for rule, atol, rtol in ("nrd0", 1e-13, 0), ("nrd", 1e-13, 0), ("sj", 0, 1e-3):
            assert_close(
                kde(y, bandwidth=rule).bandwidth, answers("smoothing")[case][rule], atol, rtol
            )


def solve_sheather_jones_directly(x):
    n, distances = len(x), np.subtract.outer(x, x).ravel()
    scale = min(x.std(ddof=1), stats.iqr(x) / 1.349)

    def compute_roughness(order, g):
        u = distances[np.abs(distances) < 10 * g] / g
        total = np.polynomial.hermite_e.hermeval(u, [0] * 2 * order + [1]) @ stats.norm.pdf(u)
        return abs(total) / (n * (n - 1) * g ** (2 * order + 1))

    ratio = compute_roughness(2, 1.24 * scale * n ** (-1 / 7)) / compute_roughness(
        3, 1.23 * scale * n ** (-1 / 9)
    )

    def compute_excess(h):
        roughness = compute_roughness(2, 1.357 * ratio ** (1 / 7) * h ** (5 / 7))
        return (2 * math.sqrt(math.pi) * n * roughness) ** -0.2 - h

    return optimize.brentq(compute_excess, 1e-6 * scale, scale, rtol=1e-5)


@pytest.mark.parametrize("distance", [30, 300, 1e7])
def test_sheather_jones_on_two_distant_groups(distance):
    x = np.random.default_rng(0).normal(size=400) + distance * (np.arange(400) % 2)
    fit = kde(x, bandwidth="sj", limits=(-5, 5))
    assert_close(fit.bandwidth, solve_sheather_jones_directly(x), rtol=0.01)


def test_sheather_jones_refuses_a_few_tied_values():
    with pytest.raises(ValueError, match="5 distinct values in 50000"):
        kde(np.arange(50_000) % 5, bandwidth="sj")


@pytest.mark.parametrize("spread", [0.5, 5])
def test_weighted_rule_on_large_data_follows_its_formula(spread):
    rng = np.random.default_rng(0)
    x, weights = np.sort(rng.standard_t(5, 50_000)), rng.lognormal(0, spread, 50_000)
    midpoints = np.cumsum(weights) - weights / 2
    quartiles = np.interp([0.25, 0.75], (midpoints - midpoints[0]) / np.ptp(midpoints), x)
    scale = min(np.cov(x, aweights=weights) ** 0.5, np.ptp(quartiles) / 1.34)
    expected = 0.9 * scale * (weights.sum() ** 2 / np.sum(weights**2)) ** -0.2
    order = rng.permutation(50_000)
    assert_close(
        kde(x[order], weights=1e200 * weights[order], limits=(0, 1)).bandwidth, expected, rtol=1e-9
    )


def test_the_grid_of_large_heavy_tailed_data_omits_the_values_that_it_reports():
    x = np.random.default_rng(0).standard_cauchy(100_000)
    with pytest.warns(fr.RobustWarning, match="outside the grid") as caught:
        fit = kde(x, bandwidth=0.1)
    inside = np.count_nonzero((x > fit.grid[0] + 0.3 - 1e-9) & (x < fit.grid[-1] - 0.3 + 1e-9))
    assert str(caught[0].message).startswith(f"{100_000 - inside} of 100000")
    assert inside > 94_000
    assert_close(fit.density, fit.predict(fit.grid), 1e-4)


def test_rows_with_zero_weight_or_a_missing_value_are_dropped():
    weights, x = make_wave()
    expected = kde(x[50:], weights=weights[50:])
    weights[:50], x[0] = 0, 1e9
    fit = kde(x, weights=weights)
    assert_close([fit.grid, fit.density], [expected.grid, expected.density], 1e-12)
    assert x[0] == 1e9
    weights[1:3], x[2] = [np.nan, 5], np.nan
    assert_close(kde(x, weights=weights, missing="drop").density, expected.density, 1e-12)
    with pytest.raises(ValueError, match="no values with positive weight"):
        kde([1, 2], weights=[0, 0])


@pytest.mark.parametrize("decimals", [0, 1, 15])
def test_rule_on_large_tied_data_follows_its_formula(decimals):
    x = np.random.default_rng(0).laplace(size=50_000).round(decimals)
    expected = 0.9 * min(x.std(ddof=1), stats.iqr(x) / 1.34) * 50_000**-0.2
    for weights in None, np.ones(50_000):
        assert_close(kde(x, weights=weights).bandwidth, expected, rtol=1e-9)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_many_predictions_equal_the_direct_sums(offset):
    rng = np.random.default_rng(0)
    x, weights = offset + rng.standard_t(3, 1000), rng.exponential(size=1000)
    estimate = fr.smooth.kde(x, weights=weights, bandwidth=0.3, limits=(offset - 9, offset + 9))
    tail = x.max() + np.linspace(0, 4, 2000)
    points = rng.permutation(np.r_[offset + rng.normal(size=4000), tail, np.nan])
    actual = estimate.predict(points)
    assert np.array_equal(np.isnan(actual), np.isnan(points))
    rows = np.flatnonzero(~np.isnan(points))[::10]
    terms = np.exp(-0.5 * ((points[rows, None] - x) / 0.3) ** 2) / (0.3 * np.sqrt(2 * np.pi))
    assert_close(actual[rows], np.average(terms, axis=1, weights=weights), rtol=1e-8)
