"""MM with the LQQ loss and the design-adaptive scale."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import fastrobust as fr

from .job import Job, R, regression_data


def fit_ks2014(X: np.ndarray, y: np.ndarray, **_: Any) -> np.ndarray:
    return fr.fit(X, y, method=fr.MM(loss=fr.LQQ(), scale="design-adaptive"), workers=1).coef


def jobs() -> Iterator[Job]:
    for n, p in (40, 11), (1000, 10):
        yield Job(
            f"KS2014 {n}x{p}",
            10,
            partial(regression_data, n, p),
            fit_ks2014,
            {"lmrob": R("robustbase", 'lmrob.fit(A, y, lmrob.control("KS2014"))')},
            lambda _, coef, expected: bool(np.allclose(coef, expected, atol=1e-3)),
        )
