import math

import numpy as np
import pytest
from helpers import assert_close
from oracles import answers
from oracles.cases import waves
from smooth.helpers import (
    KERNELS,
    fit_directly,
    make_wave,
)

import fastrobust as fr
from fastrobust.smooth import kde, kernel_regression, local_modal, local_polynomial


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("degree", range(4))
def test_local_polynomials_follow_their_formula(kernel, degree):
    x, y = make_wave()
    x, at = x.round(2), np.array([0.701, 0, 0.333, 1])
    expected = fit_directly(x, y, at, kernel, 0.105, degree)
    for v in range(degree + 1):
        options = {
            "at": at,
            "bandwidth": 0.105,
            "kernel": kernel,
            "degree": degree,
            "derivative": v,
        }
        for fit in (
            local_polynomial(x, y, **options),
            local_modal(x, y, error_bandwidth=1e6, **options),
        ):
            assert_close(fit.fitted, math.factorial(v) * expected[:, v], 1e-6, rtol=1e-6)


@pytest.mark.parametrize("degree", range(4))
@pytest.mark.parametrize("shape", ["uniform", "skewed", "gap", "tied", "cluster"])
@pytest.mark.parametrize("h", [0.01, 0.05, 3])
def test_gaussian_fits_at_many_points_keep_their_precision(degree, shape, h):
    x, y = make_wave(3000)
    x = {
        "uniform": x,
        "skewed": x**6,
        "gap": np.where(x < 0.5, x * (1 - 5 * min(h, 0.1)), x),
        "tied": np.round(x * 150) / 150,
        "cluster": np.where(np.arange(3000) < 2500, 0.3 + x * 1e-3, x),
    }[shape]
    at = np.linspace(0, 1, 60)
    expected = fit_directly(x, y, at, "gaussian", h, degree)
    for v in {0, degree}:
        fit = local_polynomial(x, y, at=at, bandwidth=h, degree=degree, derivative=v)
        unit = math.factorial(v) * min(h, 1) ** -v
        assert_close(fit.fitted, math.factorial(v) * expected[:, v], 1e-6 * unit, rtol=1e-6)


@pytest.mark.parametrize("n", [300, 100_000])
@pytest.mark.parametrize(("degree", "error"), [(0, 1e-10), (1, 1e-9), (3, 1e-8)])
def test_series_meet_their_stated_error(n, degree, error):
    x, y = make_wave(n)
    at = np.linspace(0, 1, 21)
    fit = local_polynomial(x**2, y, at=at, bandwidth=0.05, degree=degree)
    assert_close(fit.fitted, fit_directly(x**2, y, at, "gaussian", 0.05, degree)[:, 0], error)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("decimals", [1, 15])
def test_interpolation_on_large_data_is_within_its_stated_error(kernel, decimals):
    x, y = make_wave(40_000)
    x, at = x.round(decimals), np.linspace(0, 1, 3000)
    h = 0.031 if kernel == "gaussian" else 0.151
    fitted = kernel_regression(x, y, at=at, bandwidth=h, kernel=kernel).fitted
    assert_close(
        fitted[::61], fit_directly(x, y, at[::61], kernel, h, 0)[:, 0], 1e-3 * np.ptp(fitted)
    )


def test_local_modal_is_the_limit_of_modal_em():
    x, y = make_wave(errors=lambda rng, n: rng.standard_t(2, n))
    fit = local_modal(x, y, at=[0.3], bandwidth=0.05, error_bandwidth=1.5)
    line = fit_directly(x, y, [0.3], "gaussian", 0.05, 1)[0]
    for _ in range(300):
        r = y - line[0] - line[1] * (x - 0.3)
        root = np.exp(-(((x - 0.3) / 0.05) ** 2 + (r / 1.5) ** 2) / 4)
        line = np.polynomial.polynomial.polyfit(x - 0.3, y, 1, w=root)
    assert_close(fit.fitted, line[0], 1e-7)


@pytest.mark.parametrize("smoother", [kernel_regression, local_polynomial, local_modal])
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_gap_gives_nan_and_one_warning(smoother, kernel):
    x, y = make_wave()
    with pytest.warns(fr.WeakSupportWarning, match="NaN at 1 of 4") as caught:
        fit = smoother(
            np.where(x > 0.5, x + 10, x),
            y,
            at=[0.25, 5, 10.75, np.nan],
            bandwidth=0.05,
            kernel=kernel,
        )
    assert len(caught) == 1
    assert np.isnan(fit.fitted).tolist() == [False, True, False, True]
    assert_close(fit.fitted[::2], [2, -2], 0.5)


def test_kernel_regression_equals_ksmooth():
    for case, (x, y) in waves().items():
        fit = kernel_regression(x, y, at=[0.25, 0.5], bandwidth=0.3706506 * 0.2)
        assert_close(fit.fitted, answers("smoothing")[case]["ksmooth"], 1e-3)


@pytest.mark.parametrize("rule", ["nrd0", "nrd", "sj", "sheather-jones"])
@pytest.mark.parametrize(
    ("kernel", "variance"), [("gaussian", 1), ("epanechnikov", 0.2), ("box", 1 / 3)]
)
def test_a_density_rule_sets_the_standard_deviation_of_the_kernel(rule, kernel, variance):
    x, y = make_wave()
    h = kde(x, bandwidth=rule).bandwidth / variance**0.5
    fit = kernel_regression(x, y, at=[0, 0.3], bandwidth=rule, kernel=kernel)
    assert_close(fit.fitted, fit_directly(x, y, fit.at, kernel, h, 0)[:, 0], 1e-9)


def test_stderr_matches_the_spread_of_the_estimates():
    x = make_wave(60)[0]
    errors = np.random.default_rng(1).normal(size=(500, 60))
    fits = [local_polynomial(x, y, at=[0, 0.5], bandwidth=0.06) for y in errors]
    expected = np.sum(
        [fit_directly(x, y, [0, 0.5], "gaussian", 0.06, 1)[:, 0] ** 2 for y in np.eye(60)], axis=0
    )
    assert_close(np.mean([fit.stderr**2 for fit in fits], axis=0), expected, rtol=0.1)


def test_stderr_at_many_points_is_close_to_the_exact_one():
    x, y = make_wave(20_000)
    fit = local_polynomial(x, y, at=x, bandwidth=0.03)
    assert_close(
        fit.stderr[:20], local_polynomial(x, y, at=x[:20], bandwidth=0.03).stderr, rtol=0.01
    )
