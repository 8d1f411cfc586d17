import tracemalloc

import numpy as np
import pytest
from helpers import assert_close
from scipy import interpolate
from smooth.helpers import make_wave

import fastrobust as fr
from fastrobust.smooth import spline


def test_splines():
    x, y = make_wave()
    order, knots = np.argsort(x), [0.3, 0.6]
    expected = interpolate.LSQUnivariateSpline(x[order], y[order], knots)
    fit = spline(x, y, knots=knots, method="ls")
    assert_close(fit.fitted, expected(fit.at), 1e-10)
    assert_close(np.mean(y < spline(x, y, knots=5, method=fr.Quantile(0.9)).predict(x)), 0.9, 0.025)
    with pytest.warns(fr.WeakSupportWarning, match="outside"):
        assert np.isnan(fit.predict(2)).all()
    with pytest.raises(ValueError, match="too few values of x"):
        spline(x.round(1), y, knots=np.linspace(0.41, 0.49, 6))


def test_knots_may_include_the_ends_of_x():
    x, y = make_wave()
    knots = np.linspace(x.min(), x.max(), 6)
    fit = spline(x, y, knots=knots)
    assert_close(fit.knots, knots[1:-1])
    assert_close(fit.fitted, spline(x, y, knots=knots[1:-1]).fitted)
    with pytest.raises(ValueError, match=r"within the range of x.*got 1\.5"):
        spline(x, y, knots=[0.5, 1.5])


@pytest.mark.parametrize("method", ["ls", "huber", fr.M(scale="proposal2"), fr.M(scale=3e5)])
def test_a_wide_basis_gives_the_dense_fit_in_a_fraction_of_its_memory(method):
    x, y = make_wave(12_000, errors=lambda rng, n: rng.standard_t(2, n))
    x, y = x**2, 1e6 * y + 1e9
    if method != "ls":
        y[::100] = 1e300
    spline(x, y, knots=100)  # imports are not part of the peak
    tracemalloc.start()
    fit = spline(x, y, knots=100, method=method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * 8 * 12_000 * 104
    assert_close(fit.predict(np.sort(x)), fit.fit.fitted, 1e6 * 1e-5)


def test_the_band_of_a_wide_basis_equals_that_of_the_whole_fit():
    x, y = make_wave(4000)
    fit = spline(x, y, knots=100, method="ls", at=np.sort(x)[::40])
    expected = fit.fit.predict(interval="confidence")[::40, 1:]
    assert_close(fit.conf_int(), expected, 0.01)


def test_a_wide_basis_refuses_empty_intervals_and_fits_a_constant():
    x, y = make_wave(12_000)
    with pytest.raises(ValueError, match="too few values of x"):
        spline(x.round(1), y, knots=np.linspace(0, 1, 100))
    assert_close(spline(x, np.full(12_000, 3.0), knots=100).fitted, 3, 1e-9)
