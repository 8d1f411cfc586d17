import numpy as np
import pytest
from helpers import ROBUST, START, assert_close, logistic, make_contaminated_data
from oracles import answers
from oracles.cases import curves

import fastrobust as fr


@pytest.mark.parametrize("case", curves())
@pytest.mark.parametrize("name", ["huber", "bisquare"])
def test_equals_nlrob(case, name):
    fit, r = (
        fr.fit_nonlinear(logistic, *curves()[case], START, method=name),
        answers("nonlinear")[case][name],
    )
    assert_close(fit.coef, r["coef"], rtol=1e-6)
    assert_close(fit.scale, r["scale"], rtol=1e-5)
    assert fit.names == ("top", "middle", "width")


@pytest.mark.parametrize(
    "name", ["huber", "proposal2", "bisquare", "hampel", "welsch", "cauchy", "mm"]
)
@pytest.mark.parametrize("bounds", [None, (-10, 10)])
def test_a_linear_model_gives_the_linear_fit(name, bounds):
    X, y = make_contaminated_data(k=2)
    options = {"method": ROBUST[name], "weights": np.arange(100) % 4}
    fit = fr.fit_nonlinear(
        lambda x, a, b, c: a + b * x[0] + c * x[1], X.T, y, bounds=bounds, **options
    )
    linear = fr.fit(X, y, **options)
    assert_close(
        fit.predict(X[:5].T, interval="confidence"),
        linear.predict(X[:5], interval="confidence"),
        1e-6,
    )
    assert_close(fit.scale, linear.scale, 1e-6)
    assert_close(fit.stderr, linear.stderr, 1e-6)
    assert np.array_equal(fit.outliers, linear.outliers)


def test_hard_inputs():
    x, y = curves()["logistic-100"]
    expected = fr.fit_nonlinear(logistic, x, np.where(x == x[50], 1000, y), START).coef
    for code in 1e9, 1e300:
        assert_close(
            fr.fit_nonlinear(logistic, x, np.where(x == x[50], code, y), START).coef, expected, 1e-6
        )
    for unit in 1e-12, 1e12:
        units = np.array([unit, 1 / unit, 1 / unit])
        fit = fr.fit_nonlinear(
            logistic, x / unit, np.where(x == x[50], 1000, y) * unit, START * units
        )
        assert_close(fit.coef / units, expected, 1e-6)
    exact = fr.fit_nonlinear(
        logistic, x, np.where(np.arange(100) < 10, y, logistic(x, 10, 5, 1)), START
    )
    assert exact.exact_fit
    assert_close(exact.coef, [10, 5, 1], 1e-10)
    assert exact.outliers.tolist() == list(range(10))


def evaluate_peak(x, height, centre, width):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2)


def evaluate_growth(x, size, rate):
    return size * np.exp(rate * x)


@pytest.mark.parametrize("method", ["ls", "huber", "mm"])
@pytest.mark.parametrize(("origin", "unit"), [(1.7e9, 60), (2459000.5, 1), (0, 1e-12), (0, 1e12)])
def test_origin_and_units_of_x_do_not_matter(method, origin, unit):
    x = np.arange(-40, 41) / 8
    y = evaluate_peak(x, 2, 0.3, 1) + 0.05 * np.random.default_rng(0).standard_t(3, 81)
    expected = fr.fit_nonlinear(evaluate_peak, x, y, [1.5, 0, 1.3], method=method)
    p0, units = [1.5, origin, 1.3 * unit], [1, unit, unit]
    fit = fr.fit_nonlinear(evaluate_peak, origin + unit * x, y, p0, method=method)
    assert_close((fit.coef - [0, origin, 0]) / units, expected.coef, 1e-5)
    assert_close(fit.stderr / units, expected.stderr, 1e-5)


def test_a_line_on_timestamps_gives_the_linear_fit():
    x = 1.7e9 + np.arange(100.0)
    y = np.arange(100) + np.random.default_rng(0).standard_t(3, 100)
    fit, linear = fr.fit_nonlinear(lambda x, a, b: a + b * x, x, y), fr.fit(x, y, method="huber")
    assert_close(fit.coef, linear.coef, rtol=1e-6)
    assert_close(fit.stderr, linear.stderr, rtol=1e-4)


@pytest.mark.parametrize("method", ["huber", "bisquare", "mm"])
@pytest.mark.parametrize("p0", [[600, 1, 2], [600, 1, 2, 1]])
def test_empty_tails_do_not_collapse_the_scale(method, p0):
    def model(x, height, centre, width, baseline=0):
        return baseline + evaluate_peak(x, height, centre, width)

    x = np.arange(-100.0, 101)
    y = np.random.default_rng(0).poisson(model(x, 1000, 0, 4))
    y[[3, 20, 180]] = 3000
    fit = fr.fit_nonlinear(model, x, y, p0, method=method)
    assert np.all(np.abs(fit.coef[:3] - [1000, 0, 4]) < [40, 0.15, 0.15])
    assert 3 < fit.scale < 32  # between the noise at the foot of the peak and at its top
    assert {3, 20, 180} <= set(fit.outliers)


@pytest.mark.parametrize("half_range", [50, 500])
def test_distant_empty_tails_do_not_change_the_standard_errors(half_range):
    x = np.arange(-half_range, half_range + 1.0)
    y = np.random.default_rng(0).poisson(evaluate_peak(x, 100, 0, 1.5))
    fit, expected = (
        fr.fit_nonlinear(evaluate_peak, x[rows], y[rows], [60, 1, 2], method="ls")
        for rows in (slice(None), np.abs(x) < 10)
    )
    assert_close(fit.stderr, expected.stderr, rtol=1e-5)


def test_a_scale_of_zero_that_determines_nothing_is_refused():
    x = np.arange(-50.0, 51)
    with pytest.raises(ValueError, match="scale is 0"):
        fr.fit_nonlinear(evaluate_peak, x, 5.0 * (x == 0), [0, 0, 1])


def make_bad_leverage_data(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 5, 100)
    y = evaluate_growth(x, 3, 0.5) + 0.5 * rng.normal(size=100)
    x[:35] = np.r_[1000, rng.normal(12, 1, 34)]
    return x, y


@pytest.mark.parametrize("seed", range(4))
def test_mm_resists_bad_leverage_points(seed):
    x, y = make_bad_leverage_data(seed)
    clean = fr.fit_nonlinear(evaluate_growth, x[35:], y[35:], [3, 0.5], method="ls")
    fit = fr.fit_nonlinear(evaluate_growth, x, y, [1, 0.1], method="mm")
    assert np.all(np.abs(fit.coef - clean.coef) < clean.stderr)
    assert fit.outliers.tolist() == list(range(35))
    assert fit.scale == fit.initial.scale == fit.initial.objective
    assert fr.fit_nonlinear(evaluate_growth, x, y, [1, 0.1]).coef[1] < 0.1  # Huber does not
    other = fr.fit_nonlinear(evaluate_growth, x, y, [1, 0.1], method="mm", rng=seed + 1)
    assert_close(other.coef, fit.coef, 1e-6)


@pytest.mark.parametrize("kind", ["auto", "pairs"])
def test_bootstrap_of_mm(kind):
    fit = fr.fit_nonlinear(logistic, *curves()["logistic-1000"], START, method="mm")
    assert_close(fr.bootstrap(fit, kind=kind, n_resamples=60, rng=0).stderr, fit.stderr, rtol=0.3)
