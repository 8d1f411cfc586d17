"""A fit with an offset, and each driver on it, against the fit to y - offset."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import ALL, make_contaminated_data, parametrize_methods
from numpy.testing import assert_allclose, assert_array_equal

import fastrobust as fr

X, Y = make_contaminated_data()
OFFSET = 50 + 20 * np.sin(np.arange(100))


def fit_both(method):
    shifted = Y + OFFSET
    return fr.fit(X, shifted, offset=OFFSET, method=method), fr.fit(
        X, shifted - OFFSET, method=method
    )


@parametrize_methods(ALL)
def test_fitted_values_include_the_offset(method):
    fit, expected = fit_both(method)
    assert_array_equal(fit.coef, expected.coef)
    assert_allclose(fit.fitted + fit.residuals, Y + OFFSET)
    assert_allclose(fit.predict(), fit.fitted)
    assert_allclose(fit.r_squared, expected.r_squared)
    if fit.initial is not None:
        assert_allclose(fit.initial.fitted, expected.initial.fitted + OFFSET)


def test_new_rows_need_an_offset():
    fit, expected = fit_both("huber")
    intervals = pickle.loads(pickle.dumps(fit)).predict(
        X[:3], offset=[1, 2, 3], interval="confidence"
    )
    assert_allclose(intervals, expected.predict(X[:3], interval="confidence") + np.c_[1:4])
    assert_allclose(fit.predict(X[:3], offset=0), expected.fitted[:3])
    with pytest.raises(ValueError, match="requires offset="):
        fit.predict(X[:3])


def test_a_formula_reads_the_offset_column():
    frame = pd.DataFrame({"y": Y + OFFSET, "x": X[:, 0], "base": OFFSET})
    frame.loc[4, "base"] = np.nan
    fit = fr.fit("y ~ x", frame, offset="base")
    assert fit.n_dropped == 1
    assert_allclose(fit.coef, fr.fit("y - base ~ x", frame).coef)
    assert_allclose(fit.predict(frame), fit.fitted)
    median_fit = fr.fit_quantiles("y ~ x", frame, [0.2, 0.5], offset="base")[0.5]
    assert_allclose(median_fit.fitted + median_fit.residuals, frame["y"] + 0 * frame["base"])
    with pytest.raises(ValueError, match="offset"):
        fr.fit(X, Y, offset=frame["base"])


@pytest.mark.parametrize(
    "driver",
    [
        *(
            lambda fit, kind=kind: fr.bootstrap(fit, kind=kind, n_resamples=20, rng=0).distribution
            for kind in ("fast", "pairs", "residual", "wild")
        ),
        lambda fit: fr.drop_test(fit, drop="x1").statistic,
        lambda fit: fr.wald_test(fit, drop="x1").statistic,
        lambda fit: fr.resampling_test(fit, drop="x1", n_resamples=19, rng=0).statistic,
        lambda fit: fr.cross_validate(fit).score,
        lambda fit: fr.select(fit).fit.coef,
        lambda fit: fit.diagnostics()["influence"],
        lambda fit: fr.diagnostics.empirical_breakdown(fit, n_trials=1),
    ],
)
def test_drivers_equal_those_on_the_difference(driver):
    fit, expected = fit_both("mm")
    assert_allclose(driver(fit), driver(expected), rtol=1e-6)


def test_drivers_return_predictions_with_the_offset():
    fit, expected = fit_both("huber")
    assert_allclose(
        fr.cross_validate(fit).predictions, fr.cross_validate(expected).predictions + OFFSET
    )
    assert_allclose(fr.select(fit).fit.fitted, fr.select(expected).fit.fitted + OFFSET)


@pytest.mark.parametrize(
    "driver",
    [
        fr.diagnostics.box_cox,
        fr.plots.lines,
        lambda fit: fr.diagnostics.sensitivity_curve(fit, 0, 1),
    ],
)
def test_drivers_that_need_the_response_itself_refuse(driver):
    with pytest.raises(ValueError, match="offset="):
        driver(fr.fit(X[:, 0], Y + OFFSET, offset=OFFSET))
