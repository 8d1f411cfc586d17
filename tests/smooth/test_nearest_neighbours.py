import numpy as np
import pytest
from helpers import assert_close
from oracles import answers
from oracles.cases import waves
from smooth.helpers import make_wave

import fastrobust as fr
from fastrobust.smooth import lowess


def compute_lowess_directly(x, y, at, span, degree, iteration_count):
    def compute_weights(u, power):
        return np.where(u <= 0.001, 1, np.where(u <= 0.999, (1 - u**power) ** power, 0))

    def fit_point(t, weights):
        h = np.sort(np.abs(x - t))[int(span * len(x) + 1e-7) - 1]
        weights = weights * compute_weights(np.abs(x - t) / h, 3)
        return np.polynomial.polynomial.polyfit(x - t, y, degree, w=weights**0.5)[0]

    weights = np.ones(len(x))
    for _ in range(iteration_count):
        magnitudes = np.abs(y - [fit_point(t, weights) for t in x])
        weights = compute_weights(magnitudes / (6 * np.median(magnitudes)), 2)
    return [fit_point(t, weights) for t in at]


def test_lowess_equals_that_of_r():
    for case, (x, y) in waves().items():
        for name, xs, ys, span in [
            ("lowess", x, y, 2 / 3),
            ("lowess_tied", np.floor(20 * x), np.floor(y**3), 0.12),
            ("lowess_skewed", np.exp(9 * x), y**3, 0.2),
        ]:
            fit = lowess(xs, ys, span=span, at=np.sort(xs)[[0, 129, 399]])
            assert_close(fit.fitted, answers("smoothing")[case][name], 1e-9)


@pytest.mark.parametrize("degree", range(3))
@pytest.mark.parametrize("span", [0.15, 1])
def test_lowess_follows_its_definition_between_the_rows(degree, span):
    x, y = make_wave(150, errors=lambda rng, n: rng.standard_t(2, n))
    at = np.random.default_rng(1).uniform(-0.02, 1.02, 30)
    fit = lowess(x, y, span=span, n_iter=2, degree=degree, at=at)
    assert_close(fit.fitted, compute_lowess_directly(x, y, at, span, degree, 2), 1e-9)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("shape", ["timestamps", "skewed", "clusters", "outlier"])
def test_running_sums_keep_their_precision(degree, shape):
    x, y = make_wave(30_000)
    x = {"timestamps": 1.7e9 + 1e3 * x, "skewed": x**2, "clusters": x + 50 * (x > 0.5)}.get(
        shape, x
    )
    if shape == "outlier":
        y[np.argmin(x)] = 1e30
    span = 0.6 if shape == "clusters" else 0.2
    rows = np.argsort(x)[7000::2500]
    fit = lowess(x, y, span=span, n_iter=0, degree=degree, at=x, workers=2)
    # The distant cluster has weights near 1e-8, which alone determine the quadratic term.
    tolerance = 1e-7 if (shape, degree) == ("clusters", 2) else 1e-9
    expected = compute_lowess_directly(x, y, x[rows], span, degree, 0)
    assert_close(fit.fitted[rows], expected, tolerance)
    assert_close(
        fit.fitted, lowess(x, y, span=span, n_iter=0, degree=degree, at=x, workers=1).fitted
    )


def test_lowess_interpolates_across_a_gap_and_between_ties():
    x, y = make_wave()
    for xs, span in (x + 50 * (x > 0.5), 0.3), (np.floor(2 * x), 0.2):
        left, right = xs[x < 0.5].max(), xs[x > 0.5].min()
        fitted = lowess(xs, y, span=span, at=np.linspace(left, right, 5)).fitted
        assert_close(fitted, np.linspace(fitted[0], fitted[-1], 5), 1e-12)


def test_lowess_warns_of_windows_that_hold_only_outliers():
    x, y = np.arange(400), make_wave()[1]
    y[200] = 1e9
    with pytest.warns(fr.WeakSupportWarning, match="only outliers"):
        lowess(x, y, span=0.1, n_iter=1)


@pytest.mark.parametrize(
    "options", [{"span": 0}, {"span": 1.5}, {"n_iter": -1}, {"n_iter": 10**9}, {"degree": 3}]
)
def test_lowess_names_a_bad_option(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        lowess(*make_wave(), **options)
