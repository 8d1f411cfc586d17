"""Fits to data frames, directly and by formula."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import fastrobust as fr

from .job import Data, Job, R, regression_data
from .regression import Call, is_same_fit

FRAME = """
frame <- data.frame(y, a = X[, 1], b = exp(X[, 2]), g = factor(seq_along(y) %% 4))
frame$t <- letters[seq_along(y) %% 3 + 1]
pair <- function(x) cbind(x, 1 / x)
""".strip().replace("\n", "; ")
# R's spelling, where it differs.
TERMS = {
    "a + b": None,
    "a * g + log(b)": None,
    "scale(a) + t": None,
    "a + C(g, contr.sum)": None,
    "Q('a') + I(t == 'b')": "a + I(t == 'b')",
    "a + pair(b)": None,
    "bs(a, df = 5)": None,
    "cr(a, df = 4, constraints = 'center')": "ns(a, df = 4)",
}


def pair(x: Any) -> np.ndarray:
    return np.column_stack([x, 1 / x])


def by_frame(X: np.ndarray, y: np.ndarray, **_: Any) -> Call:
    frame, response = pd.DataFrame(X), pd.Series(y)
    return lambda: fr.fit(frame, response, method="huber", workers=1)


def robustat_by_frame(A: np.ndarray, y: np.ndarray, **_: Any) -> Call:
    from robustat_py import MEstimator

    model, frame, response = MEstimator(), pd.DataFrame(A), pd.Series(y)
    return lambda: model.fit(np.ascontiguousarray(frame), response.to_numpy()).coefficients


def as_frame(X: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    rows = np.arange(1, len(y) + 1)
    factors = {"g": pd.Categorical(rows % 4), "t": np.array(list("abc"))[rows % 3]}
    return pd.DataFrame({"y": y, "a": X[:, 0], "b": np.exp(X[:, 1]), **factors})


def by_formula(formula: str, method: str, X: np.ndarray, y: np.ndarray, **_: Any) -> Call:
    frame = as_frame(X, y)
    return lambda: fr.fit(formula, frame, method=method, workers=1)


def same_fitted(data: Data, fit: fr.Fit, theirs: np.ndarray) -> bool:
    return bool(np.std(fit.fitted - theirs) < 0.1 * fit.scale)


def frame_jobs(n: int, p: int) -> Iterator[Job]:
    data, peers = partial(regression_data, n, p), {"robustat-py": robustat_by_frame}
    yield Job(f"Frame Huber {n}x{p}", 2, data, by_frame, peers, is_same_fit, returns_call=True)


def formula_jobs(n: int, p: int) -> Iterator[Job]:
    if n < 1000:  # formulaic takes most of the time of a small fit, and parsing has no speed goal
        return
    data = partial(regression_data, n, p)
    for terms, in_r in TERMS.items():
        for title, name, package, options in [
            ("Huber", "rlm", "MASS", ""),
            ("LAD", "rq", "quantreg", ", method = 'fn'"),
        ]:
            call = f"{name}(y ~ {in_r or terms}, data = frame{options})"
            peers = {name: R(f"{package},splines", call, "fitted(value)", FRAME)}
            run = partial(by_formula, f"y ~ {terms}", title.lower())
            yield Job(f"Formula {title} {n}, {terms}", 2, data, run, peers, same_fitted, True)
