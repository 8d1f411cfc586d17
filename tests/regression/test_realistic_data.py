"""Properties of every method on skewed, sparse, discrete and periodic data."""

import functools
import itertools

import numpy as np
import pytest
from helpers import ALL, assert_close, parametrize_methods
from scipy.optimize import brentq

import fastrobust as fr

pytestmark = pytest.mark.filterwarnings(
    "ignore::fastrobust.WeakSupportWarning", "ignore:The fit is exact:fastrobust.RobustWarning"
)

METHODS = {**ALL, "mode": fr.Modal(target="mode"), "theil-sen": fr.TheilSen()}
PREDICTORS = ("skewed", "sparse", "counts", "periodic")
RESPONSES = ("outliers", "rounded", "counts", "some zeros", "mostly zeros")
SMALL, LARGE = 150, 12_000
# Every pair at the small size, and at the large size each predictor and each response once.
CASES = [
    *itertools.product(PREDICTORS, RESPONSES, [SMALL]),
    *zip(itertools.cycle(PREDICTORS), RESPONSES, itertools.repeat(LARGE)),
]
parametrize_cases = pytest.mark.parametrize("case", CASES, ids=lambda c: "-".join(map(str, c)))


def make_predictors(kind, row_count, rng):
    shape = row_count, 3
    if kind == "skewed":
        return rng.lognormal(0, [0.5, 1, 2], shape)
    if kind == "sparse":
        is_nonzero = rng.random(shape) < [1, 0.2, 20 / row_count]
        return is_nonzero * rng.uniform(1, 3, shape)
    if kind == "counts":
        return rng.poisson([5, 2, 0.3], shape).astype(float)
    return np.exp(2j * np.pi * np.outer(np.arange(row_count), [1, 2]) / 52).view(float)


@functools.cache
def make_sample(predictors, response, row_count, seed=0):
    """Return X, y and the true mean of the rows that are neither outliers nor set to zero."""
    rng = np.random.default_rng(seed)
    X = make_predictors(predictors, row_count, rng)
    mean = 6 + X @ rng.uniform(0.5, 2, X.shape[1])
    y = mean + rng.normal(size=row_count)
    if response == "outliers":
        y += 20 * (rng.random(row_count) < 0.15)
    elif response == "rounded":
        y = y.round()
    elif response == "counts":
        y = rng.poisson(mean).astype(float)
    else:
        y[rng.permutation(row_count) < (0.25 if response == "some zeros" else 0.55) * row_count] = 0
    return X, y, mean


@functools.cache
def fit_sample(method, case, is_shuffled):
    X, y, _ = make_sample(*case)
    order = np.random.default_rng(1).permutation(len(y)) if is_shuffled else np.arange(len(y))
    columns = slice(1) if isinstance(method, fr.TheilSen) else slice(None)
    fit = fr.fit(X[order, columns], y[order], method=method, workers=1)
    return fit, fit.residuals[np.argsort(order)]


def compute_s_scale(r, p, loss):
    def compute_excess(scale):
        return loss.rho(r / scale).sum() / loss.rho(1e9) - (len(r) - p) / 2

    return brentq(compute_excess, 1e-12, 1e9, rtol=1e-12) if compute_excess(1e-12) > 0 else 0


def compute_objective(fit, r):
    """The objective of fit.method at residuals `r`, with the scale or bandwidth of `fit`."""
    method, n, p = fit.method, len(r), len(fit.coef)
    match method:
        case fr.LS():
            return r @ r
        case fr.Lp():
            return np.linalg.norm(r, method.power)
        case fr.Quantile():
            return r @ (method.tau - (r < 0))
        case fr.Rank():
            return np.sort(r) @ (np.arange(1, n + 1) / (n + 1) - 0.5)
        case fr.S():
            return compute_s_scale(r, p, method.loss)
        case fr.LTS(reweight=False):
            return np.sort(r**2)[: n // 2 + (p + 1) // 2].sum()
        case fr.LMS():
            return np.sort(r**2)[(n - 1) // 2]
        case _ if fit.exact_fit:
            return np.sum(abs(r) > 1e-6)
        case fr.LTS() | fr.GM():  # they solve normal equations with the weights that they report
            return fit.robust_weights @ r**2
        case fr.Modal():
            return -np.expm1(-((r / fit.bandwidth) ** 2) / 2).sum()
        case fr.Adaptive():
            return fr.Bisquare(1).rho(r / fit.bandwidth).sum()
        case fr.M() | fr.MM():
            return method.loss.rho(r / fit.scale).sum()
    raise NotImplementedError(f"No objective function is defined for {method!r}.")


@parametrize_methods({name: METHODS[name] for name in METHODS if name != "theil-sen"})
@parametrize_cases
def test_objective_is_no_worse_than_at_the_true_coefficients(method, case):
    _, y, mean = make_sample(*case)
    fit, residuals = fit_sample(method, case, False)
    assert fit.converged
    assert compute_objective(fit, residuals) <= compute_objective(fit, y - mean)


@parametrize_methods(METHODS)
@parametrize_cases
def test_fit_does_not_depend_on_row_order(method, case):
    if isinstance(method, fr.LMS) and case[1:] == ("rounded", LARGE):
        pytest.skip("LMS has isolated optima at flat strips that hold two adjacent integers")
    fit, residuals = fit_sample(method, case, False)
    shuffled_fit, shuffled_residuals = fit_sample(method, case, True)
    assert fit.exact_fit == shuffled_fit.exact_fit
    if isinstance(method, fr.LTS | fr.LMS):
        # These have many local optima of nearly equal objective, which a random search samples.
        first, second = (each.initial or each for each in (fit, shuffled_fit))
        tolerance = 0.02 if isinstance(method, fr.LTS) else 0.1
        assert_close(second.scale, first.scale, rtol=tolerance)
    elif isinstance(method, fr.Quantile | fr.Lp | fr.Rank):  # the optimum need not be unique
        assert_close(shuffled_fit.objective, fit.objective, rtol=1e-9)
    else:
        assert_close(shuffled_residuals, residuals, 1e-4 * fit.scale + 1e-9)
