import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import START, assert_close, logistic
from matplotlib.figure import Figure
from oracles.cases import curves
from scipy.optimize import Bounds, curve_fit

import fastrobust as fr


def evaluate_decay(x, size, rate):
    return size * np.exp(-rate * x)


def differentiate_decay(x, size, rate):
    return np.exp(-rate * x)[:, None] * np.column_stack([np.ones_like(x), -size * x])


def make_decay_data():
    x = np.linspace(0.1, 5, 60)
    return x, evaluate_decay(x, 3, 0.5) + 0.05 * np.random.default_rng(0).normal(size=60)


@pytest.mark.parametrize(
    "options",
    [
        {"p0": [2, 1], "bounds": Bounds([0, 0], [9, 9])},
        {"p0": [2, 1], "bounds": np.array([[0, 0], [9, 9.0]])},
        {"p0": [0, 1], "bounds": (0, np.inf)},
        {"bounds": ([2, 0], [np.inf, 0.9])},
        {"bounds": (0, [2.9, 9])},
        {"p0": [2, 1], "bounds": (0, 9), "jac": "3-point"},
        {"jac": differentiate_decay},
    ],
)
def test_arguments_match_curve_fit(options):
    expected = curve_fit(evaluate_decay, *make_decay_data(), **options)[0]
    fit = fr.fit_nonlinear(evaluate_decay, *make_decay_data(), method="ls", **options)
    assert_close(fit.coef, expected, 1e-6)


def test_cov_sets_the_default_covariance():
    x, y = make_decay_data()
    fit = fr.fit_nonlinear(evaluate_decay, x, y, method="ls", cov="model")
    assert_close(fit.cov(), curve_fit(evaluate_decay, x, y)[1], rtol=1e-4)

    jacobian = differentiate_decay(x, *fit.coef)
    inverse = np.linalg.pinv(jacobian)
    variances = fit.residuals**2 / (1 - np.diagonal(jacobian @ inverse))
    default = fr.fit_nonlinear(evaluate_decay, x, y, method="ls")
    assert_close(default.cov(), (inverse * variances) @ inverse.T, rtol=1e-6)
    with pytest.raises(ValueError, match="cov must be"):
        fr.fit_nonlinear(evaluate_decay, x, y, cov="robust")


@pytest.mark.parametrize("method", ["huber", "mm"])
def test_intervals_respect_an_active_bound(method):
    fit = fr.fit_nonlinear(evaluate_decay, *make_decay_data(), bounds=(0, [2.9, 9]), method=method)
    assert_close(fit.coef[0], 2.9, 1e-8)
    assert fit.conf_int()[0, 0] < fit.conf_int()[0, 1] == fit.to_frame()["upper"]["size"] == 2.9


@pytest.mark.parametrize("container", [pd.DataFrame, dict])
def test_the_model_receives_a_table(container):
    def model(table, size, rate):
        return evaluate_decay(table["time"], size, rate)

    x, y = make_decay_data()
    table = container({"unused": x * np.nan, "time": x.copy(), "site": ["a"] * 60})
    fit = fr.fit_nonlinear(model, table, y)
    assert_close(fit.coef, fr.fit_nonlinear(evaluate_decay, x, y).coef, 1e-9)
    assert_close(fit.predict(table, interval="confidence")[:, 0], fit.fitted, 1e-12)

    table["time"] = np.where(x == x[7], np.nan, x)
    assert fr.fit_nonlinear(model, table, y, missing="drop").n_dropped == 1
    with pytest.raises(ValueError, match=r"x has a missing value \(NaN\) at row 7"):
        fr.fit_nonlinear(model, table, y)


def test_frames_are_matched_by_their_labels():
    def model(frame, size, rate):
        return evaluate_decay(frame.iloc[:, 1], size, rate)

    x, y = make_decay_data()
    frame = pd.DataFrame({"dose": -x, "time": x})
    fit = fr.fit_nonlinear(model, frame, pd.Series(y))
    assert_close(fit.predict(frame[["time", "dose"]]), fit.fitted, 1e-12)
    with pytest.raises(ValueError, match="different pandas indexes"):
        fr.fit_nonlinear(model, frame, pd.Series(y)[::-1])


@pytest.mark.parametrize("method", ["ls", "huber", "mm"])
def test_missing_rows_are_dropped(method):
    (x, y), weights = make_decay_data(), 1.0 + np.arange(60) % 3
    x[0] = y[1] = weights[2] = np.nan
    fit = fr.fit_nonlinear(evaluate_decay, x, y, weights=weights, missing="drop", method=method)
    expected = fr.fit_nonlinear(evaluate_decay, x[3:], y[3:], weights=weights[3:], method=method)
    assert (fit.n, fit.n_dropped) == (57, 3)
    assert np.isnan(fit.residuals[:3]).all()
    assert_close(fit.residuals[3:], expected.residuals, 1e-9)
    assert_close(fit.conf_int(), expected.conf_int(), 1e-7)
    draws = [fr.bootstrap(each, n_resamples=5, rng=0).distribution for each in (fit, expected)]
    assert_close(*draws, 1e-6)


def test_clear_errors():
    x, y = curves()["logistic-30"]
    for arguments, options, message in [
        ((lambda x, a, b: a * b * x, x, y), {}, "a, b are not identifiable"),
        ((lambda x, a, b: a * x, x, y), {}, "Parameters b are not identifiable"),
        ((lambda x, a: np.log(a - x), x, y), {}, "not finite at p0"),
        ((lambda x, a: a * x[:5], x, y), {}, r"shape \(5,\)"),
        ((lambda x, *b: b[0] * x, x, y), {}, "p0 is required"),
        ((logistic, x, y * np.nan), {}, "y has a missing value"),
        ((logistic, x, y * np.inf), {"missing": "drop"}, "inf"),
        ((logistic, x[:3], y[:3]), {}, "more rows"),
        ((logistic, x, y), {"method": "lts"}, "M-estimator"),
        ((logistic, x, y), {"bounds": (1, 0)}, "lower < upper"),
        ((logistic, x, y), {"bounds": (0, [1, 2])}, "1 or 3 numbers"),
        ((logistic, x, y, START), {"bounds": (0, 5)}, "top=9"),
        ((logistic, x, y), {"jac": "exact"}, "jac"),
        ((logistic, x, y), {"jac": lambda x, *b: np.ones((3, 30))}, r"expected \(30, 3\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            fr.fit_nonlinear(*arguments, **options)


def test_a_models_annotations_are_not_evaluated():
    def annotated(x: OnlyForTypeCheckers, top, middle, width):  # noqa: F821
        return logistic(x, top, middle, width)

    fit = fr.fit_nonlinear(annotated, *curves()["logistic-1000"], START)
    assert fit.names == ("top", "middle", "width")


def test_a_fit_survives_pickling():
    fit = fr.fit_nonlinear(logistic, *curves()["logistic-30"], START, method="mm")
    assert_close(pickle.loads(pickle.dumps(fit)).predict([1, 2]), fit.predict([1, 2]))


def test_plot_draws_the_curve_and_the_outliers():
    x, y = make_decay_data()
    y[9] += 2
    fit = fr.fit_nonlinear(evaluate_decay, pd.Series(x, name="cost in $"), y)
    ax = fit.plot(ax=Figure().subplots())
    _, outliers, curve = ax.lines
    assert x[9] in outliers.get_xdata()
    assert_close(curve.get_ydata(), evaluate_decay(curve.get_xdata(), *fit.coef))
    assert (ax.get_xlabel(), len(ax.collections)) == (r"cost in \$", 1)
    assert fit.plot("qq", ax=Figure().subplots()).get_xlabel() == "normal quantile"
