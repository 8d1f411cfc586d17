import numpy as np
import pytest
from helpers import assert_close
from scipy import integrate, stats

import fastrobust as fr
from fastrobust.losses import compute_clipped_square_mean

LOSSES = [fr.Huber(), fr.Bisquare(), fr.Hampel(1.5, 3.5, 8), fr.Welsch(), fr.Cauchy(), fr.LQQ()]
parametrize_losses = pytest.mark.parametrize("loss", LOSSES, ids=str)
U = np.linspace(-11.01, 11.02, 443)


@pytest.mark.parametrize(
    ("loss", "psi"),
    [
        (fr.Huber(1.5), np.clip(U, -1.5, 1.5)),
        (fr.Bisquare(4), U * np.maximum(1 - (U / 4) ** 2, 0) ** 2),
        (fr.Hampel(2, 3, 7), np.sign(U) * np.interp(abs(U), [0, 2, 3, 7], [0, 2, 2, 0])),
        (fr.Welsch(0.5), U * np.exp(-2 * U**2)),
        (fr.Cauchy(2), U / (1 + U**2 / 4)),
    ],
)
def test_psi_follows_its_formula(loss, psi):
    assert_close(loss.psi(U), psi, rtol=1e-12)


@parametrize_losses
def test_the_four_functions_agree(loss):
    step = 1e-6
    assert_close((loss.rho(U + step) - loss.rho(U - step)) / (2 * step), loss.psi(U), 1e-7)
    assert_close((loss.psi(U + step) - loss.psi(U - step)) / (2 * step), loss.dpsi(U), 1e-7)
    assert_close(loss.weight(U) * U, loss.psi(U), 1e-14)
    assert loss.weight(0) == 1
    assert loss.rho(1e-7) == pytest.approx(0.5e-14, rel=1e-10, abs=0)


@parametrize_losses
def test_extreme_arguments(loss):
    for function in loss.rho, loss.psi, loss.dpsi, loss.weight:
        assert np.isfinite(function([-1e300, 1e300])).all()
        assert np.isnan(function(np.nan))
        assert function(np.zeros((2, 0, 3))).shape == (2, 0, 3)


@parametrize_losses
def test_efficiency_equals_quadrature(loss):
    def mean(function):
        corners = [0.9822707, 2.4556768, 7.8581659, 1.345, 1.5, 3.5, 4.685, 8]
        return (
            2 * integrate.quad(lambda u: function(u) * stats.norm.pdf(u), 0, 12, points=corners)[0]
        )

    expected = mean(loss.dpsi) ** 2 / mean(lambda u: loss.psi(u) ** 2)
    assert loss.efficiency == pytest.approx(expected, abs=1e-9)
    assert type(loss).from_efficiency(0.8).efficiency == pytest.approx(0.8, abs=1e-10)


def test_lqq_slope_is_piecewise_linear():
    tail_length = (2 * 2 + 2 * 1 - 2 * 1.8) / (1.8 - 1)
    expected = np.interp(abs(U), [1, 3, 3 + tail_length], [1, -0.8, 0])
    assert_close(fr.LQQ(2, 1, 1.8).dpsi(U), expected, 1e-14)
    assert_close(fr.LQQ().efficiency, 0.95, 1e-5)
    loss = fr.S(loss=fr.LQQ()).loss
    assert_close(stats.norm.expect(loss.rho) / loss.rho(1e9), 0.5, 1e-7)


def test_usual_constants():
    for family in fr.Huber, fr.Bisquare, fr.Welsch, fr.Cauchy:
        assert family.from_efficiency(0.95).tuning == pytest.approx(family().tuning, abs=1e-3)
    assert_close(fr.MM().loss.tuning, fr.Bisquare.from_efficiency(0.95).tuning, 1e-12)
    assert_close(fr.S().loss.tuning, fr.Bisquare.from_breakdown(0.5).tuning, 1e-12)
    assert_close(fr.S().loss.tuning, 1.54764, 1e-5)
    assert_close(
        compute_clipped_square_mean(1.5), stats.norm.expect(lambda z: min(z * z, 2.25)), 1e-8
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: fr.Huber(0),
        lambda: fr.Huber(np.nan),
        lambda: fr.Hampel(2, 1, 3),
        lambda: fr.LQQ(s=1),
        lambda: fr.LQQ(2, 1, 3),
        lambda: fr.Huber.from_efficiency(0.5),
        lambda: fr.Bisquare.from_breakdown(0.6),
    ],
)
def test_bad_constants(make):
    with pytest.raises(ValueError, match=r"must lie in|No tuning constant"):
        make()
