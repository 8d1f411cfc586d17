"""Generalised linear models, against R, brute force and simulation."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close
from oracles import answers
from oracles.cases import make_glm_cases
from scipy import integrate, special, stats

import fastrobust as fr

FAMILIES = ["binomial", "poisson", "gamma"]
METHODS = ["robust", "quasi-likelihood", "mle"]
SLOPES = {"binomial": 1.0, "poisson": 0.5, "gamma": 0.5}


def draw_samples(family, shape, seed=0):
    """Two predictors, of which the second has no effect."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(*shape, 2))
    eta = 0.5 + SLOPES[family] * X[..., 0]
    if family == "binomial":
        return X, rng.binomial(1, special.expit(eta)).astype(float)
    return X, rng.poisson(np.exp(eta)).astype(float) if family == "poisson" else rng.gamma(
        4, np.exp(eta) / 4
    )


@pytest.mark.parametrize("case", make_glm_cases())
def test_fits_equal_those_of_r(case):
    (columns, y), expected = make_glm_cases()[case], answers("glm")[case]
    X, family = columns[:, :2], FAMILIES[int(columns[0, 2]) - 1]
    options = {
        "family": family,
        "cov": "model",
        "trials": columns[:, 3] if family == "binomial" else None,
    }
    classical = fr.fit_glm(X, y, method="mle", offset=columns[:, 4], **options)
    assert_close(classical.coef, expected["mle"]["coef"], 1e-7)
    assert_close(classical.stderr, expected["mle"]["stderr"], rtol=1e-6)
    assert_close(classical.objective, expected["mle"]["deviance"], rtol=1e-8)
    robust = fr.fit_glm(X, y, method="quasi-likelihood", **options)
    # R's gamma fit misses its own equations by about 1e-6; the next test holds ours to them.
    assert_close(robust.coef, expected["robust"]["coef"], 1e-5 if family == "gamma" else 1e-7)
    assert_close(robust.stderr, expected["robust"]["stderr"], rtol=1e-4)


def test_the_gamma_fit_solves_its_equations_by_quadrature():
    columns, y = make_glm_cases()["gamma"]
    fit = fr.fit_glm(columns[:, :2], y, family="gamma", method="quasi-likelihood")
    law = stats.gamma(fit.scale**-2, loc=-1 / fit.scale, scale=fit.scale)
    psi = np.clip(fit.residuals / fit.fitted / fit.scale, -1.345, 1.345)
    first, second = (
        law.expect(lambda r, k=k: r**k, lb=-1.345, ub=1.345, epsabs=1e-13)
        + 1.345**k * (law.sf(1.345) + (-1) ** k * law.cdf(-1.345))
        for k in (1, 2)
    )
    assert_close([np.mean(psi - first), *((psi - first) @ columns[:, :2] / len(y))], 0, 1e-8)
    assert_close(np.mean(psi**2), second, 1e-8)


def test_the_weighted_gamma_fit_solves_its_equations_by_quadrature():
    rng, precisions = np.random.default_rng(0), np.array([1, 1.5, 2, 70, 90])
    x, indices = rng.normal(size=200), rng.integers(5, size=200)
    weights = precisions[indices]
    y = np.exp(x / 2) * rng.gamma(3 * weights) / (3 * weights)
    fit = fr.fit_glm(x, y, family="gamma", method="quasi-likelihood", weights=weights)
    grid, spreads = np.linspace(-1.345, 1.345, 2001)[:, None], fit.scale / np.sqrt(precisions)
    survival = stats.gamma.sf(grid, spreads**-2, loc=-1 / spreads, scale=spreads)
    psi_means = integrate.simpson(survival, x=grid[:, 0], axis=0) - 1.345
    psi = np.clip(fit.residuals / fit.fitted / spreads[indices], -1.345, 1.345)
    scores = (psi - psi_means[indices]) * np.sqrt(weights)
    assert_close([scores.mean(), scores @ x / 200], 0, 1e-7)


INVERSE_LINKS = {
    "probit": special.ndtr, "cloglog": lambda eta: -np.expm1(-np.exp(eta)), "log": np.exp,
    "identity": lambda eta: eta, "sqrt": np.square, "inverse": lambda eta: 1 / eta,
}  # fmt: skip


@pytest.mark.parametrize(
    ("family", "link", "unit"),
    [
        ("binomial", "probit", 0.3), ("binomial", "cloglog", 0.3), ("poisson", "identity", 2),
        ("poisson", "sqrt", 2), ("poisson", "identity", 3000), ("gamma", "inverse", 1e-9),
        ("gamma", "identity", 1e9), ("gamma", "log", 1),
    ],
)  # fmt: skip
def test_each_link_solves_the_estimating_equations(family, link, unit):
    rng = np.random.default_rng(0)
    x, invert = rng.uniform(0, 2, 60), INVERSE_LINKS[link]

    def get_law(mean, dispersion):
        if family == "gamma":
            return stats.gamma(1 / dispersion, scale=mean * dispersion)
        return stats.binom(6, mean) if family == "binomial" else stats.poisson(mean)

    y = get_law(invert(unit * (1 + x)), 0.2).rvs(random_state=rng)
    trials = 6 if family == "binomial" else None
    fit = fr.fit_glm(x, y, family=family, link=link, method="quasi-likelihood", trials=trials)
    eta, law = fit.predict(scale="link"), get_law(fit.fitted, fit.scale**2)
    assert_close(fit.fitted, invert(eta), rtol=1e-10)

    def compute_psi(values):
        return np.clip((values - law.mean()) / law.std(), -1.345, 1.345)

    if family == "gamma":
        expected = compute_psi(law.ppf((np.arange(2000)[:, None] + 0.5) / 2000)).mean(axis=0)
    else:
        support = np.arange(2 * y.max() + 30)[:, None]
        expected = (law.pmf(support) * compute_psi(support)).sum(axis=0)
    gain = (invert(eta + 1e-6 * unit) - invert(eta - 1e-6 * unit)) / law.std()
    terms = (compute_psi(y) - expected) * gain / np.abs(gain).mean()
    assert_close([terms.mean(), (terms * x).mean()], 0, 1e-5)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shift", [5, 10, 1e9])
def test_the_default_resists_bad_leverage_points(family, shift):
    X, y = draw_samples(family, (40, 400))
    X[:, :28, 0] += shift
    y[:, :28] = 0.1 * (family == "gamma")
    batch = fr.fit_batch(X, y, method=fr.GLM(family))
    assert_close(np.median(batch.coef[:, 1]), SLOPES[family], rtol=0.15)


@pytest.mark.simulation
@pytest.mark.parametrize("case", [*FAMILIES, "negative binomial", "beta-binomial"])
def test_the_default_is_efficient_and_covers(case):
    family = {"negative binomial": "poisson", "beta-binomial": "binomial"}.get(case, case)
    (X, y), rng, trials = draw_samples(family, (1200, 200)), np.random.default_rng(1), None
    eta = 0.5 + SLOPES[family] * X[..., 0]
    if case == "negative binomial":
        y = rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, y.shape))
    if case == "beta-binomial":
        trials, chance = np.full(200, 20), special.expit(eta)
        y = rng.binomial(20, rng.beta(6 * chance, 6 * (1 - chance))) / 20
    robust, classical = (
        fr.fit_batch(X, y, method=fr.GLM(family, method=method), weights=trials)
        for method in ("robust", "mle")
    )
    errors = [np.mean((batch.coef[:, 1] - SLOPES[family]) ** 2) for batch in (classical, robust)]
    assert errors[0] / errors[1] > 0.85
    assert 0.93 < np.mean((robust.conf_int()[:, 1] - SLOPES[family]).prod(axis=1) < 0) < 0.97


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("method", METHODS)
def test_hard_inputs_give_the_same_fit(family, method):
    X, y = draw_samples(family, (120,))
    options = {"family": family, "method": method}
    fit = fr.fit_glm(X, y, **options)
    moved = fr.fit_glm((X * [1e-12, 1e3] + [0, 1.7e9])[::-1], y[::-1], **options)
    assert_close(moved.coef[1:] * [1e-12, 1e3], fit.coef[1:], 1e-5)
    assert_close(moved.stderr[1:] * [1e-12, 1e3], fit.stderr[1:], 1e-5)
    counts = np.arange(120) % 3
    weighted = fr.fit_glm(X, y, freq_weights=counts, **options)
    repeated = fr.fit_glm(X.repeat(counts, axis=0), y.repeat(counts), **options)
    assert_close(weighted.conf_int(), repeated.conf_int(), 1e-5)
    assert_close(weighted.fitted, weighted.predict(X), rtol=1e-10)
    batch = fr.fit_batch(X, [y, y], method=fit.method)
    assert_close(batch.conf_int()[1], fit.conf_int(), 1e-10)
    assert_close(pickle.loads(pickle.dumps(batch[1])).predict(X), fit.fitted, rtol=1e-10)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
@pytest.mark.parametrize("code", [9999, 9.99e20, 1e300])
def test_a_missing_value_code_is_rejected(family, code):
    X, y = draw_samples(family, (200,))
    clean = fr.fit_glm(X[5:], y[5:], family=family)
    y[:5] = code
    fit = fr.fit_glm(X, y, family=family)
    assert_close(fit.coef, clean.coef, 0.02)
    assert_close(fit.stderr, clean.stderr, rtol=0.1)
    assert set(range(5)) <= set(fit.outliers)


@pytest.mark.parametrize("method", METHODS)
def test_separation_and_a_bad_response_are_named(method):
    x = np.linspace(-1, 1, 40)
    level = np.arange(40) % 4 == 0
    for X, y, family in [
        (x, x > 0, "binomial"),
        (level, level | (np.arange(40) % 3 == 0), "binomial"),
        (level, np.where(level, 0, np.arange(40) % 5), "poisson"),
        (x, 0 * x, "poisson"),
    ]:
        with pytest.raises(ValueError, match="separation"):
            fr.fit_glm(X, y, family=family, method=method)
    for family, y in ("binomial", x + 1), ("poisson", x), ("gamma", x + 1):
        with pytest.raises(ValueError, match=f"family='{family}', y must"):
            fr.fit_glm(x, y, family=family, method=method)
    with pytest.raises(ValueError, match="y=3 and trials=2 at row 0"):
        fr.fit_glm(x, np.full(40, 3), family="binomial", trials=2, method=method)


def test_a_formula_fit_has_predictions_diagnostics_and_a_bootstrap():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": rng.normal(size=300), "g": list("abc") * 100, "t": rng.uniform(0, 2, 300)}
    )
    frame["y"] = rng.poisson(np.exp(frame.t + 0.5 * frame.x + (frame.g == "b")))
    frame.loc[0, ["x", "y"]], frame.loc[1, "t"] = [9, 0], np.nan
    fit = fr.fit_glm("y ~ x + g", frame, family="poisson", offset="t")
    assert_close(fit.coef, [0, 0.5, 1, 0], 0.15)
    assert "poisson, log link" in fit.summary()
    band = fit.predict(frame[2:], interval="confidence")
    assert_close(band[:, 0], fit.fitted[2:], rtol=1e-10)
    assert_close(np.log(band), fit.predict(frame[2:], interval="confidence", scale="link"), 1e-10)
    table = fit.diagnostics()
    assert table["class"][:2].tolist() == ["bad leverage", "left out"]
    assert_close(np.nansum(table["leverage"]), 4, 1e-8)
    assert_close(fr.bootstrap(fit, n_resamples=100, rng=0).stderr, fit.stderr, rtol=0.3)
    assert fr.wald_test(fit, drop="g").pvalue < 1e-10
    for refused in fr.cross_validate, fr.select, fr.diagnostics.check_residuals:
        with pytest.raises(ValueError, match="does not apply to GLM"):
            refused(fit)


def test_fit_adds_the_offset_to_the_linear_predictor():
    rng = np.random.default_rng(0)
    x, offset = rng.normal(size=300), rng.uniform(0, 2, 300)
    y = rng.poisson(np.exp(1 + 0.5 * x + offset))
    expected = fr.fit_glm(x, y, family="poisson", offset=offset)
    actual = fr.fit(x, y, method=fr.GLM("poisson"), offset=offset)
    np.testing.assert_array_equal(actual.coef, expected.coef)
    np.testing.assert_allclose(actual.predict(x, offset=offset), expected.fitted)


def test_groups_and_windows_equal_single_fits():
    rng = np.random.default_rng(1)
    x, labels = rng.normal(size=200), np.repeat([0, 1], 100)
    y = rng.poisson(np.exp(1 + 0.5 * x))
    expected = fr.fit_glm(x[100:], y[100:], family="poisson").coef
    method = fr.GLM("poisson")
    np.testing.assert_allclose(fr.fit_groups(x, y, by=labels, method=method).coef[1], expected)
    np.testing.assert_allclose(fr.fit_rolling(x, y, window=100, method=method).coef[-1], expected)


def compute_scaled_score(X, y, distribution, support):
    """The largest of the mean estimating equations, with E[psi] summed directly."""
    mean, sd = distribution.mean(), distribution.std()
    psi = np.clip((support - mean) / sd, -1.345, 1.345)
    gaps = np.clip((y - mean) / sd, -1.345, 1.345) - (distribution.pmf(support) * psi).sum(axis=0)
    return np.abs(np.column_stack([np.ones(len(y)), X]).T @ (gaps * sd)).max() / sd.sum()


@pytest.mark.parametrize(("mean", "tolerance"), [(40, 1e-8), (300, 1e-8), (3000, 1e-5)])
def test_large_counts_solve_the_estimating_equations(mean, tolerance):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 300)
    y = rng.poisson(mean * np.exp(x / 2))
    fit = fr.fit_glm(x, y, family="poisson", method="quasi-likelihood")
    support = np.floor(fit.fitted) + np.arange(-600, 600)[:, None]
    assert compute_scaled_score(x, y, stats.poisson(fit.fitted), support) < tolerance


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("case", ["weights", "leverage point", "rare level"])
def test_a_large_fit_solves_the_likelihood_equations(family, case):
    """Such a fit starts from a subsample, which can miss a few rows."""
    rng, n = np.random.default_rng(0), 16_000
    X, offset = rng.normal(size=(n, 2)), rng.normal(size=n) / 3
    invert_link = special.expit if family == "binomial" else np.exp
    mean = invert_link(X[:, 0] / 2 + offset)
    y, weights, counts = rng.random(n) < mean, np.ones(n), np.ones(n)
    if family == "poisson":
        y = rng.poisson(mean)
    if case == "weights":
        weights, counts = rng.integers(1, 4, n), rng.integers(0, 4, n)
    elif case == "leverage point":
        X[7, 0], y[7] = 300, 0
    else:
        X[:, 1], y[:3] = np.arange(n) < 3, [0, 1, 1]
    fit = fr.fit_glm(
        X, y, family=family, method="mle", offset=offset, weights=weights, freq_weights=counts
    )
    design = np.column_stack([np.ones(n), X])
    gaps = weights * counts * (y - invert_link(design @ fit.coef + offset))
    assert_close(gaps @ design / np.abs(design).sum(axis=0), 0, 1e-7)
