"""Fits with their default standard errors."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import fastrobust as fr

from .job import Job, R, regression_data

RLM = R("MASS", "summary(rlm(A, y))", "coef(value)[, 2]")
LMROB = R("robustbase", "lmrob.fit(A, y, lmrob.control())", "sqrt(diag(value$cov))")
RQ = R("quantreg", "summary(rq(y ~ X, method = 'fn'), se = 'ker')", "coef(value)[, 2]")


def compute_stderr(method: str, X: np.ndarray, y: np.ndarray, **_: Any) -> np.ndarray:
    return fr.fit(X, y, method=method, rng=1, workers=1).stderr


def is_similar(_: Any, stderr: np.ndarray, expected: np.ndarray) -> bool:
    """The peers' formulas differ from ours, so they agree only to sampling error."""
    return bool(np.allclose(stderr, expected, rtol=0.35))


def jobs() -> Iterator[Job]:
    for title, n, p, goal, peers in [
        ("Huber", 100, 2, 50, {"rlm": RLM}),
        ("Huber", 10_000, 10, 35, {"rlm": RLM}),
        ("MM", 10_000, 10, 45, {"lmrob": LMROB}),
        ("LAD", 10_000, 10, 25, {"rq": RQ}),
    ]:
        data, run = (
            partial(regression_data, n, p, title == "MM"),
            partial(compute_stderr, title.lower()),
        )
        yield Job(f"{title} with standard errors {n}x{p}", goal, data, run, peers, is_similar)
