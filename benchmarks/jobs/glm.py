"""Robust generalised linear models, with their standard errors."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import fastrobust as fr

from .job import Data, Job, R


def make_data(family: str, n: int, p: int) -> Data:
    """A tenth of the responses are wrong."""
    rng = np.random.default_rng([n, p])
    X = rng.normal(size=(n, p - 1))
    eta = 0.5 + X.sum(axis=1) / np.sqrt(2 * p)
    is_wrong = np.arange(n) < n // 10
    if family == "poisson":
        y = rng.poisson(np.exp(eta)) + 10 * is_wrong
    else:
        y = (rng.logistic(size=n) < eta) ^ is_wrong
    return {"X": X, "A": np.column_stack([np.ones(n), X]), "y": y.astype(float)}


def fit_with_errors(
    family: Any, method: Any, X: np.ndarray, y: np.ndarray, **_: Any
) -> tuple[np.ndarray, np.ndarray]:
    fit = fr.fit_glm(X, y, family=family, method=method, rng=1, workers=1)
    return fit.coef, fit.stderr


def has_same_coef(_: Data, result: tuple[np.ndarray, np.ndarray], expected: np.ndarray) -> bool:
    """The peer stops at a relative change of 1e-4."""
    return bool(np.allclose(result[0], expected, atol=1e-3))


def jobs() -> Iterator[Job]:
    for family, n, p, goal in (
        ("poisson", 200, 4, 20),
        ("poisson", 100_000, 10, 30),
        ("binomial", 100_000, 10, 30),
    ):
        data, title = partial(make_data, family, n, p), f"GLM {family} {n}x{p}"
        peers = {"glmrob": R("robustbase", f"robustbase:::glmrobMqle(A, y, family = {family}())")}
        run = partial(fit_with_errors, family, "quasi-likelihood")
        yield Job(f"{title}, quasi-likelihood", goal, data, run, peers, has_same_coef)
        yield Job(f"{title}, default", 2, data, partial(fit_with_errors, family, "robust"), peers)
