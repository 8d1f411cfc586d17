"""The data on which R's answers are stored."""

from functools import cache

import numpy as np
from helpers import load_dataset

from oracles import HERE

SIZES = [(20, 2), (30, 4), (50, 8), (100, 2), (100, 5), (300, 10), (1000, 5), (4000, 8)]


def simulated(kind, n, p):
    # Only the legacy generator promises the same stream in every version of NumPy.
    rng = np.random.RandomState([n, p, len(kind)])
    X = rng.normal(size=(n, p - 1))
    y = 1 + X.sum(axis=1) + (rng.standard_t(2, n) if kind == "t2" else rng.normal(size=n))
    if kind in ("vertical", "leveraged"):
        y[: n // 10] += rng.normal(10, 3, n // 10)
    if kind == "leveraged":
        X[: n // 10, 0] -= 10
    return X, y


@cache
def regressions():
    cases = {name: load_dataset(name) for name in ("stackloss", "stars", "phones", "hbk")}
    for path in sorted((HERE / "data").glob("*.csv")):
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        cases[path.stem] = table[:, :-1], table[:, -1]
    for kind in "clean", "t2", "vertical", "leveraged":
        cases |= {f"{kind}-{n}x{p}": simulated(kind, n, p) for n, p in SIZES}
    return cases


@cache
def curves():
    cases = {}
    for n in 30, 100, 1000:
        rng = np.random.RandomState(n)
        x = rng.uniform(0, 10, n)
        y = 10 / (1 + np.exp(5 - x)) + 0.3 * rng.standard_t(3, n)
        y[: n // 10] += 4
        cases[f"logistic-{n}"] = x, y
    return cases


@cache
def waves():
    cases = {}
    for seed in range(60):
        rng = np.random.RandomState(seed)
        x = rng.uniform(size=400)
        cases[f"wave-{seed}"] = x, 2 * np.sin(2 * np.pi * x) + rng.normal(size=400)
    return cases


@cache
def samples():
    """Two columns, to be taken as groups or as pairs."""
    rng = np.random.RandomState(0)
    draws = {n: rng.standard_t(3, (2, n)) for n in (12, 25, 81)}
    return {f"pairs-{n}": (a + 0.5, 0.5 * a + 2 * b) for n, (a, b) in draws.items()}


@cache
def surveys():
    """A predictor with holes, the code of a factor, and a response."""
    rng = np.random.RandomState(0)
    x, group = rng.normal(size=150), rng.randint(4, size=150)
    y = 1 + x * (1 + (group == 2)) + group + 0.5 * rng.standard_t(2, 150)
    x[::17], y[5] = np.nan, np.nan
    return {"survey": (x, group, y)}


def make_clustered_cases():
    """Skewed predictors, then two columns of clusters; and errors that depend on them all."""
    cases = {}
    for n, count in (60, 6), (400, 25):
        rng = np.random.RandomState(n)
        clusters = (count * rng.uniform(size=(n, 2)) ** 1.5).astype(int)
        effects = rng.normal(size=(count, 3))[clusters].sum(axis=1)
        X = np.exp(rng.normal(size=(n, 2))) + effects[:, :2]
        y = X.sum(axis=1) + 3 * effects[:, 2] + X[:, 0] * rng.normal(size=n)
        cases[f"{n} rows"] = np.column_stack([X, clusters]), y
    return cases


def make_factorial_cases():
    """Unbalanced factors a, b and c as integer codes, and a covariate; y is tied in one case."""
    cases = {}
    for n, digits in (90, 6), (300, 0):
        rng = np.random.RandomState(n)
        codes = (np.array([3, 2, 2]) * rng.uniform(size=(n, 3)) ** 1.2).astype(int)
        x = rng.normal(5, 2, n)
        y = codes[:, 0] * (0.4 + codes[:, 1]) + 0.2 * x + rng.standard_t(4, n)
        cases[f"{n} rows"] = np.column_stack([codes, x]), y.round(digits)
    return cases


def make_glm_cases():
    """Two predictors, then the family's number, the trials and an offset."""
    rng, n, cases = np.random.RandomState(0), 150, {}
    X = np.column_stack([rng.normal(size=n), rng.uniform(size=n) < 0.4])
    eta, trials = X @ [0.7, -0.5], rng.randint(1, 200, n)
    for name, family, size, y in [
        ("binary", 1, 1, rng.binomial(1, 1 / (1 + np.exp(-eta)))),
        ("binomial", 1, trials, rng.binomial(trials, 1 / (1 + np.exp(-eta)))),
        ("small counts", 2, 1, rng.poisson(np.exp(eta)) + 15 * (np.arange(n) < 5)),
        ("large counts", 2, 1, rng.poisson(100 * np.exp(eta)) + 90 * (np.arange(n) < 5)),
        ("gamma", 3, 1, rng.gamma(3, np.exp(eta)) * np.where(np.arange(n) < 5, 10, 1)),
    ]:
        options = np.broadcast_arrays(family, size, rng.uniform(size=n))
        cases[name] = np.column_stack([X, *options]), y
    return cases


def make_small_regressions():
    return {name: regressions()[name] for name in ("stackloss", "stars", "hbk", "coleman")}


TOPICS = {
    "bounded_losses": make_small_regressions,
    "scatter": regressions,
    "anova": make_factorial_cases,
    "glm": make_glm_cases,
    "quantiles": lambda: {"engel": load_dataset("engel")},
    "covariances": make_clustered_cases,
    "groups": samples,
    "formulas": surveys,
    "smoothing": waves,
    "regression": regressions,
    "classical": regressions,
    "nonlinear": curves,
}
