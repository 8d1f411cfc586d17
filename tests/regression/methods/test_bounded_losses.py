"""S and MM with any bounded loss, and the design-adaptive scale."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import START, assert_close, logistic, make_contaminated_data
from oracles import answers
from oracles.cases import make_small_regressions

import fastrobust as fr
from fastrobust.regression.methods.configuration import build_method
from fastrobust.regression.methods.scale_adaptation import (
    LMROB_ADAPTATIONS,
    compute_scale_adaptation,
)

KS2014 = fr.MM(loss=fr.LQQ(), scale="design-adaptive")
LMROB_SETTINGS = {
    "ks2014": KS2014,
    "bisquare": fr.MM(scale="design-adaptive"),
    "lqq": fr.MM(loss=fr.LQQ()),
    "welsch": fr.MM(loss=fr.Welsch()),
    "hampel": fr.MM(loss=fr.Hampel(1.35241275, 3.15562975, 7.212868)),
}
parametrize_losses = pytest.mark.parametrize("loss", [fr.LQQ(), fr.Hampel(), fr.Welsch()], ids=str)


@pytest.mark.parametrize("setting", LMROB_SETTINGS)
@pytest.mark.parametrize("name", make_small_regressions())
def test_fits_equal_lmrob(name, setting):
    """R's constants have five to seven digits."""
    method, expected = LMROB_SETTINGS[setting], answers("bounded_losses")[name][setting]
    fit = fr.fit(*make_small_regressions()[name], method=method, cov="model")
    assert_close((fit.coef - expected["coef"]) / expected["stderr"], 0, 1e-3)
    assert_close(fit.scale, expected["scale"], rtol=1e-4)
    if method.scale == "design-adaptive":
        assert_close(fit.stderr, expected["stderr"], rtol=1e-4)


@parametrize_losses
def test_the_s_scale_solves_its_equation(loss):
    X, y = make_contaminated_data(n=1500)
    counts, method = np.arange(1500) % 3, fr.S(loss=loss, breakdown=0.3)
    fit = fr.fit(X, y, method=method, freq_weights=counts)
    u = fit.residuals / fit.scale
    assert_close(counts @ method.loss.rho(u) / method.loss.rho(1e9), 0.3 * (1500 - 4), rtol=1e-8)
    assert_close(counts * method.loss.psi(u) @ X, 0, 1e-4)
    assert_close(fr.fit(X[150:], y[150:], method=method).scale, 1, 0.06)


@parametrize_losses
def test_efficiency_and_breakdown_rescale_the_loss(loss):
    method = fr.MM(loss=loss)
    assert (method.loss, method.efficiency) == (loss, loss.efficiency)
    assert replace(method) == method
    assert_close(replace(method, efficiency=0.8).loss.efficiency, 0.8, 1e-10)
    assert type(fr.S(loss=loss).loss) is type(loss)
    assert replace(fr.S(loss=loss)) == fr.S(loss=loss)


def test_the_default_loss_is_the_tuned_bisquare():
    assert fr.MM() == fr.MM(efficiency=0.95)
    assert build_method("mm", {"efficiency": 0.9}) == fr.MM(efficiency=0.9)
    assert replace(fr.MM(efficiency=0.8), efficiency=0.95) == fr.MM()
    assert_close(fr.MM(loss=fr.Bisquare(3.5)).loss.tuning, 3.5, 1e-10)


@pytest.mark.parametrize("method_type", [fr.S, fr.MM])
@pytest.mark.parametrize("loss", [fr.Huber(), fr.Cauchy()], ids=str)
def test_an_unbounded_loss_is_refused(method_type, loss):
    with pytest.raises(ValueError, match="loss must be bounded"):
        method_type(loss=loss)


@pytest.mark.parametrize("loss", LMROB_ADAPTATIONS, ids=str)
def test_computed_constants_are_near_those_of_robustbase(loss):
    assert_close(compute_scale_adaptation(loss), LMROB_ADAPTATIONS[loss], 0.003)


def test_every_driver_gives_the_same_model_covariance():
    X, y = make_contaminated_data(n=30)
    expected = fr.fit(X, y, method=KS2014, cov="model").stderr
    assert_close(fr.fit_batch(X, y[None], method=KS2014, cov="model").stderr[0], expected, 1e-7)
    groups = fr.fit_groups(X, y, by=np.zeros(30), method=KS2014, cov="model")
    assert_close(groups.stderr[0], expected, 1e-7)


def test_drivers_that_assume_an_s_scale_refuse():
    X, y = make_contaminated_data()
    fit = fr.fit(X, y, method=KS2014)
    assert_close(fit.initial.coef, fr.fit(X, y, method=fr.MM(loss=fr.LQQ())).coef, 1e-12)
    for call in (
        lambda: fr.bootstrap(fit, kind="fast"),
        lambda: fr.fit_nonlinear(logistic, X[:, 0], y, START, method=KS2014),
        lambda: fr.fit(X, y, method=KS2014, absorb=np.arange(100) % 4),
        lambda: fr.fit_regularized(X, y, method=KS2014, alpha=0.1),
    ):
        with pytest.raises(ValueError, match="design-adaptive"):
            call()


@parametrize_losses
def test_other_drivers_use_the_loss_or_refuse(loss):
    X, y = make_contaminated_data(n=400, k=1)
    method, levels = fr.MM(loss=loss), np.arange(400) % 2
    fit = fr.fit(np.column_stack([X, levels]), y, method=method)
    absorbed = fr.fit(X, y, method=method, absorb=levels)
    assert_close([absorbed.coef[-1], absorbed.scale], [fit.coef[1], fit.scale], 1e-6)
    assert_close(fr.bootstrap(fit, kind="fast", rng=0).stderr, fit.stderr, rtol=0.12)
    curve = fr.fit_nonlinear(lambda x, a, b: a + b * x, X[:, 0], y, [0, 0], method=method)
    assert_close(curve.coef, fr.fit(X, y, method=method).coef, 1e-5)
    with pytest.raises(ValueError, match="requires the bisquare"):
        fr.fit_regularized(X, y, method=method, alpha=0.1)


@pytest.mark.simulation
def test_the_adaptive_scale_is_unbiased_and_efficient():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(40, 10)), rng.normal(size=(300, 40))
    fits, classical = (fr.fit_batch(X, Y, method=method, workers=1) for method in (KS2014, "ls"))
    assert_close(fits.scale.mean(), 1, 0.03)
    assert np.sum(classical.coef**2) / np.sum(fits.coef**2) > 0.91
