"""Passing-Bablok regression, against an enumeration of the pairs."""

import numpy as np
import pytest
from helpers import assert_close
from scipy import stats

import fastrobust as fr


@pytest.mark.parametrize("n", [12, 41, 300])
@pytest.mark.parametrize("step", [1, 2.0**-30])
def test_passing_bablok_equals_brute_force(n, step):
    rng = np.random.default_rng(n)
    x, y = (
        np.round((rng.uniform(0, 30, n) * [[1], [1.2]] + rng.standard_t(3, (2, n))) / step) * step
    )
    first, second = np.triu_indices(n, 1)
    with np.errstate(all="ignore"):
        slopes = (y[first] - y[second]) / (x[first] - x[second])
    slopes = np.sort(slopes[~np.isnan(slopes) & (slopes != -1)])
    slopes = np.roll(slopes, -np.sum(slopes < -1))
    margin = stats.norm.ppf(0.975) * np.sqrt(n * (n - 1) * (2 * n + 5) / 18)
    tail = round((len(slopes) - margin) / 2)
    slope = slopes[[(len(slopes) - 1) // 2, len(slopes) // 2]].mean()
    fit = fr.stats.passing_bablok(x, y)
    assert_close(fit.coef, [np.median(y - slope * x), slope], 1e-10)
    assert_close(fit.limits[1], slopes[[tail - 1, -tail]], 1e-10)
    assert_close(fit.limits[0], [np.median(y - b * x) for b in fit.limits[1, ::-1]], 1e-10)


def test_passing_bablok_names_what_it_cannot_fit():
    x = np.arange(10.0)
    for y, message in (-x, "positively correlated"), (x[1:], "9 rows"), (x + np.nan, "missing"):
        with pytest.raises(ValueError, match=message):
            fr.stats.passing_bablok(x, y)
    assert fr.stats.passing_bablok(x, [*x[:9], np.nan], missing="drop").n == 9
