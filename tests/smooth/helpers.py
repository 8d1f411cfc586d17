"""Data and reference fits that the tests of the smoothers share."""

from functools import partial

import numpy as np
import pytest

from fastrobust.smooth import kernel_regression, local_modal, local_polynomial, lowess, spline

KERNELS = {
    "gaussian": lambda u: np.exp(-u * u / 2),
    "epanechnikov": lambda u: np.maximum(1 - u * u, 0),
    "box": lambda u: 1.0 * (abs(u) <= 1),
}
SMOOTHERS = {
    "kernel_regression": kernel_regression,
    "local_polynomial": local_polynomial,
    "local_modal": local_modal,
    "lowess": lowess,
    "spline": partial(spline, knots=4),
}
parametrize_smoothers = pytest.mark.parametrize("smoother", SMOOTHERS.values(), ids=SMOOTHERS)


def evaluate_wave(x):
    return 2 * np.sin(2 * np.pi * x)


def make_wave(n=400, seed=0, errors=lambda rng, n: rng.normal(size=n)):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=n)
    return x, evaluate_wave(x) + errors(rng, n)


def fit_directly(x, y, at, kernel, h, degree):
    """Rows of polynomial coefficients."""
    fit = np.polynomial.polynomial.polyfit
    return np.array([fit(x - a, y, degree, w=KERNELS[kernel]((x - a) / h) ** 0.5) for a in at])


def compute_mse(fit):
    return np.mean((fit.fitted - evaluate_wave(fit.at)) ** 2)
