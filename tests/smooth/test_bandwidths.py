from functools import partial

import numpy as np
import pytest
from helpers import assert_close
from oracles import answers
from oracles.cases import waves
from smooth.helpers import KERNELS, compute_mse, evaluate_wave, fit_directly, make_wave

from fastrobust.simulation import Contaminated
from fastrobust.smooth import kernel_regression, local_modal, local_polynomial


@pytest.mark.simulation
@pytest.mark.parametrize(
    ("errors", "max_ratio"),
    [
        (lambda rng, n: rng.normal(size=n), 1.05),
        (lambda rng, n: rng.standard_t(3, n), 0.7),
        (Contaminated(0.05, 5), 0.7),
    ],
)
def test_local_modal_adapts_to_the_errors(errors, max_ratio):
    data = [make_wave(400, seed, errors) for seed in range(300)]
    assert sum(compute_mse(local_modal(*d)) for d in data) <= max_ratio * sum(
        compute_mse(local_polynomial(*d)) for d in data
    )


def test_cross_validation_minimises_the_leave_one_out_error():
    x, y = make_wave(80)

    def compute_score(h):
        others = [(np.delete(x, i), np.delete(y, i)) for i in range(80)]
        return np.mean(
            [
                (y[i] - fit_directly(*others[i], [x[i]], "gaussian", h, 1)[0, 0]) ** 2
                for i in range(80)
            ]
        )

    selected = local_polynomial(x, y, bandwidth="cv").bandwidth
    assert compute_score(selected) <= 1.002 * min(map(compute_score, np.geomspace(0.02, 0.5, 20)))


@pytest.mark.parametrize(
    "options", [{}, {"degree": 3}, {"degree": 0}, {"kernel": "box"}, {"bandwidth": "cv"}]
)
def test_default_bandwidths_follow_a_high_frequency_curve(options):
    x, y = make_wave(20_000)
    fit = local_polynomial(x, y + 2 * np.sin(40 * np.pi * x), **options)
    assert (
        np.mean((fit.fitted - evaluate_wave(fit.at) - 2 * np.sin(40 * np.pi * fit.at)) ** 2) < 0.025
    )


def test_outliers_affect_neither_local_modal_nor_its_bandwidths():
    x, y = make_wave()
    clean = local_modal(x, y)
    y[:40], x[41] = 1e300, 1e12
    fit = local_modal(x, y, at=clean.at)
    assert_close(np.log(fit.bandwidth / clean.bandwidth), 0, 0.3)
    assert compute_mse(fit) < 2 * compute_mse(clean)


def test_default_bandwidth_is_as_accurate_as_that_of_dpill():
    errors = [compute_mse(local_polynomial(x, y)) for x, y in waves().values()]
    assert np.mean(errors) <= np.mean([r["locpoly_mse"] for r in answers("smoothing").values()])


@pytest.mark.parametrize(
    "smoother",
    [
        local_modal,
        local_polynomial,
        partial(local_polynomial, kernel="epanechnikov"),
        partial(local_polynomial, bandwidth="cv"),
        partial(local_modal, degree=2),
    ],
)
def test_selected_bandwidths_widen_where_x_is_sparse(smoother):
    for seed in range(36, 44):
        rng = np.random.default_rng(seed)
        x = rng.lognormal(0, 1, 500)
        fit = smoother(x, np.log(x) + 0.3 * rng.normal(size=500))
        assert_close(fit.fitted[fit.at > 1], np.log(fit.at[fit.at > 1]), 1.5)


@pytest.mark.parametrize("smoother", [kernel_regression, local_polynomial, local_modal])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("shape", ["clusters", "discrete", "cauchy", "miscoded"])
def test_default_curves_are_finite_and_within_the_range_of_y(smoother, kernel, shape):
    rng = np.random.default_rng(0)
    x = {
        "clusters": rng.normal(0, 0.3, 300) + 30 * (np.arange(300) % 2),
        "discrete": rng.choice([0, 1, 2, 5, 20], 300),
        "cauchy": rng.standard_cauchy(300),
        "miscoded": np.append(rng.uniform(size=299), 9999),
    }[shape]
    y = np.arctan(x) + 0.1 * rng.normal(size=300)
    fit = smoother(x, y, kernel=kernel)
    assert_close(fit.fitted, (y.min() + y.max()) / 2, 0.6 * np.ptp(y))
    assert np.isfinite(fit.conf_int()).all()


def test_local_modal_follows_an_error_scale_that_grows_with_x():
    rng = np.random.default_rng(0)
    x = rng.lognormal(-0.4, 0.55, 5000).round(2)
    fit = local_modal(x, x**1.7 * (1 + 0.2 * rng.normal(size=5000)), at=np.linspace(0.5, 3, 50))
    assert_close(fit.fitted, fit.at**1.7, rtol=0.2)


@pytest.mark.parametrize("miscoded", [2, 5, 9.5, 1e6, -3])
def test_one_miscoded_x_leaves_the_modal_bandwidth_alone(miscoded):
    for seed in range(5):
        x, y = make_wave(100, seed)
        clean = local_modal(x, y, at=0.5)
        fit = local_modal(np.append(x, miscoded), np.append(y, 1), at=0.5)
        assert_close(fit.bandwidth, clean.bandwidth, rtol=0.01)
