import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastrobust.stats import hampel_filter


def compute_window_statistics(x, window):
    for i in range(len(x)):
        values = x[max(i - window // 2, 0) : i + window // 2 + 1]
        values = values[~np.isnan(values)] if not np.isnan(values).all() else values
        yield np.median(values), 1.4826 * np.median(abs(values - np.median(values)))


@pytest.mark.parametrize("window", [3, 5, 21, 301])
@pytest.mark.parametrize("decimals", [0, 15])
@pytest.mark.parametrize("missing_fraction", [0, 0.5])
def test_equals_brute_force(window, decimals, missing_fraction):
    rng = np.random.default_rng(window)
    x = (rng.standard_t(1, 120) + 5 * np.sin(np.arange(120) / 9)).round(decimals)
    x[rng.random(120) < missing_fraction] = np.nan
    original = x.copy()
    result = hampel_filter(x, window=window, threshold=2, missing="drop")
    median, mad = np.transpose(list(compute_window_statistics(x, window)))
    is_outlier = abs(x - median) > 2 * mad
    assert_allclose(result.median, median, rtol=0, atol=1e-13)
    assert_allclose(result.mad, mad, rtol=0, atol=1e-13)
    assert np.array_equal(result.is_outlier, is_outlier)
    assert_allclose(result.filtered, np.where(is_outlier, median, x), rtol=0, atol=1e-13)
    assert np.array_equal(x, original, equal_nan=True)


def test_axis():
    x = np.random.default_rng(0).standard_t(1, (3, 40, 2))
    expected = np.apply_along_axis(lambda v: hampel_filter(v, window=7).filtered, 1, x)
    assert np.array_equal(hampel_filter(x, window=7, axis=1).filtered, expected)


def test_extreme_values_and_rounding():
    x = [0.3, 0.3, 0.1 + 0.2, 0.3, 0.3, -1.7e308, 0.3, 0.3]
    assert np.flatnonzero(hampel_filter(x, window=5).is_outlier).tolist() == [5]
    assert hampel_filter([7], window=3).filtered == [7]


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([1, 2, 3], {"window": 4}, "window must be odd"),
        ([1, 2, 3], {"window": 1}, "window"),
        ([1, 2, 3], {"window": 3, "threshold": -1}, "threshold"),
        ([1, np.nan, 3], {"window": 3}, "missing"),
        ([1, np.inf, 3], {"window": 3, "missing": "drop"}, "inf"),
    ],
)
def test_invalid_input(x, options, message):
    with pytest.raises(ValueError, match=message):
        hampel_filter(x, **options)
