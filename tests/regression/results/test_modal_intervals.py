"""Prediction for a conditional mode, in the setting of Yao and Li (2014), section 3.2."""

import numpy as np
import pytest
from helpers import assert_close
from scipy import optimize, stats
from scipy.special import ndtr

import fastrobust as fr

MODE = fr.Modal(target="mode")


def draw_errors(rng, n):
    return np.where(rng.random(n) < 0.5, rng.normal(-1, 2.5, n), rng.normal(1, 0.5, n))


def compute_error_cdf(e):
    return (ndtr((e + 1) / 2.5) + ndtr((e - 1) / 0.5)) / 2


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("ls", [0.030, 0.061, 0.174]),
        ("lad", [0.078, 0.155, 0.360]),
        ("mm", [0.066, 0.132, 0.325]),
        (MODE, [0.095, 0.184, 0.404]),
    ],
    ids=["ls", "lad", "mm", "mode"],
)
def test_bands_cover_as_in_table_2(method, expected):
    rng, grid, coverages = np.random.default_rng(0), np.linspace(0.1, 0.9, 50), []
    half_widths = np.array([[0.2], [0.4], [1.0]])
    for _ in range(200):
        x = rng.random(200)
        fit = fr.fit(x, 1 + 3 * x + (1 + 2 * x) * draw_errors(rng, 200), method=method)
        bias = fit.predict(grid) - 1 - 3 * grid
        upper, lower = (
            compute_error_cdf((bias + h) / (1 + 2 * grid)) for h in (half_widths, -half_widths)
        )
        coverages.append((upper - lower).mean(axis=1))
    # The table is itself simulated, from 1,000 fits and 1,000 new cases, and rounded.
    stderr = np.hypot(
        stats.sem(coverages), np.sqrt(np.multiply(expected, 1 - np.array(expected)) / 1e6)
    )
    errors = np.abs(np.mean(coverages, axis=0) - expected)
    assert (errors < 3 * stderr + 0.0005).all()


@pytest.mark.parametrize("level", [0.3, 0.5, 0.9])
def test_intervals_are_the_shortest_for_skewed_errors(level):
    rng = np.random.default_rng(0)
    x, errors = rng.random(4000), stats.gamma(3)
    fit = fr.fit(x, 3 * x + errors.rvs(4000, random_state=rng), method=MODE)
    _, lower, upper = fit.predict([0.5], interval="prediction", level=level)[0] - 1.5
    shortest = optimize.minimize_scalar(
        lambda tail: errors.ppf(tail + level) - errors.ppf(tail), bounds=(0, 1 - level)
    )
    assert_close(errors.cdf(upper) - errors.cdf(lower), level, 0.02)
    assert_close(upper - lower, shortest.fun, rtol=0.06)


def test_intervals_count_frequencies_and_need_enough_rows():
    rng = np.random.default_rng(0)
    x, counts = rng.random(100), np.arange(100) % 3
    y, method = x + draw_errors(rng, 100), fr.Modal(target="mode", bandwidth=0.8)
    fits = [
        fr.fit(x, y, method=method, freq_weights=counts),
        fr.fit(x.repeat(counts), y.repeat(counts), method=method),
    ]
    assert_close(*(fit.predict([0.5], interval="prediction", level=0.6) for fit in fits), 1e-3)
    with pytest.raises(ValueError, match="at least 199 rows; got 99"):
        fits[0].predict(interval="prediction", level=0.99)
