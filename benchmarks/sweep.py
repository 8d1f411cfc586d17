"""The main methods beside their fastest peers, on shapes and data that they were not tuned to.

Usage: python -m benchmarks.sweep [part of a job's name ...]
"""

import itertools
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import fastrobust as fr

from .compare import main
from .jobs.classical import pyqreg_lad
from .jobs.job import Data, Job, R, regression_data
from .jobs.regression import Call, robustat_huber, sklearn_huber

SHAPES = [(20, 1), (20, 3), (60, 12), (700, 30), (400, 150), (30_000, 3), (3000, 300), (10**6, 2)]
KINDS = ["clean", "40% outliers", "ties", "dummies", "weights", "Fortran order", "rare levels"]


def make_data(n: int, p: int, kind: str) -> Data:
    rng = np.random.default_rng(n + p)
    X, errors, w = regression_data(n, p, seed=1)["X"], rng.normal(size=n), np.ones(n)
    if kind == "dummies":
        X = 1.0 * (rng.permutation(n)[:, None] % p == np.arange(1, p))
    if kind == "rare levels":  # of eight rows each, among skewed predictors
        X = np.exp(X)
        X[:, : p // 4] = rng.permutation(n)[:, None] // 8 == np.arange(p // 4)
    y = X.sum(axis=1) + errors + 20 * (rng.random(n) < 0.4) * (kind == "40% outliers")
    if kind == "ties":
        X, y = (2 * X).round(), y.round()
    if kind == "weights":
        w = rng.uniform(0.2, 5, n)
    X = np.asfortranarray(X) if kind == "Fortran order" else X
    root = np.sqrt(w)  # the peers get rows that are already weighted
    return {
        "raw_X": X,
        "raw_y": y,
        "w": w,
        "X": X * root[:, None],
        "A": np.column_stack([root, X * root[:, None]]),
        "y": y * root,
    }


def prepare_call(
    method: str, weighted: bool, raw_X: np.ndarray, raw_y: np.ndarray, w: np.ndarray, **_: Any
) -> Call:
    if weighted:
        return lambda: fr.fit(raw_X, raw_y, method=method, weights=w, workers=1)
    return lambda: fr.fit(raw_X, raw_y, method=method, workers=1)


def get_peers(method: str, n: int, p: int) -> dict[str, Any]:
    if method == "huber":
        return {"robustat-py": robustat_huber} | ({"scikit-learn": sklearn_huber} if p > 1 else {})
    if method == "lad":
        if n * p < 30_000:
            return {"rq.fit.br": R("quantreg", "rq.fit.br(A, y)", "0"), "pyqreg2": pyqreg_lad}
        return {"rq.fit.fnb": R("quantreg", "rq.fit.fnb(A, y)", "0")} | (
            {"pyqreg2": pyqreg_lad} if p < 100 else {}
        )
    if method == "mm":
        return {"lmrob": R("robustbase", "lmrob.fit(A, y, control)", "0")}
    return {"ltsReg": R("robustbase", "ltsReg(X, y, mcd = FALSE)", "0")}


def jobs() -> Iterator[Job]:
    for method, (n, p), kind in itertools.product(["huber", "lad", "mm", "lts"], SHAPES, KINDS):
        # The peers' searches take minutes on large shapes, and ltsReg can hang on many dummies.
        searches = method in ("mm", "lts")
        if (
            (p == 1 and kind != "clean")
            or (searches and (p > 100 or n > 10**5))
            or (method, kind) == ("lts", "dummies")
            or (kind == "rare levels" and (searches or p < 12))
        ):
            continue
        data, call = (
            partial(make_data, n, p, kind),
            partial(prepare_call, method, kind == "weights"),
        )
        yield Job(
            f"{method} {n}x{p}, {kind}", 2, data, call, get_peers(method, n, p), returns_call=True
        )


if __name__ == "__main__":
    sys.exit(main(jobs()))
