"""Single fits."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import fastrobust as fr

from .job import Data, Job, R, regression_data

Call = Callable[[], Any]


def prepare_robustat_huber(A: np.ndarray, y: np.ndarray, **_: Any) -> Call:
    from robustat_py import MEstimator

    model = MEstimator()
    return lambda: model.fit(A, y).coefficients


def prepare_sklearn_huber(X: np.ndarray, y: np.ndarray, **_: Any) -> Call:
    from sklearn.linear_model import HuberRegressor

    def call() -> np.ndarray:
        model = HuberRegressor().fit(X, y)
        return np.append(model.intercept_, model.coef_)

    return call


def prepare_statsmodels_huber(A: np.ndarray, y: np.ndarray, **_: Any) -> Call:
    from statsmodels.robust.robust_linear_model import RLM

    return lambda: RLM(y, A).fit().params


def prepare_pylmrob_mm(X: np.ndarray, y: np.ndarray, **_: Any) -> Call:
    from pylmrob import LmRob

    return lambda: LmRob().fit(X, y, seed=1)._result.coef_


def prepare_robustat_lts(A: np.ndarray, y: np.ndarray, **_: Any) -> Call:
    from robustat_py import Lts

    model = Lts(seed=1)
    return lambda: model.fit(A, y).coefficients


def is_same_fit(data: Data, fit: fr.Fit, coef: np.ndarray) -> bool:
    """Loosely, since peers differ in their scale and stop early. The tests hold tight limits."""
    return bool(np.std(data["A"] @ coef - fit.fitted) < 0.1 * fit.scale)


def has_no_larger_trimmed_sum(data: Data, fit: fr.Fit, coef: np.ndarray) -> bool:
    squares = np.sort((data["y"] - data["A"] @ coef) ** 2)
    return bool(fit.objective <= squares[: int(fit.robust_weights.sum())].sum() * (1 + 1e-9))


def create_fit_job(
    title: str, method: Any, n: int, p: int, goal: float, leverage: bool, **rest: Any
) -> Job:
    def run(X: np.ndarray, y: np.ndarray, A: np.ndarray) -> fr.Fit:
        return fr.fit(X, y, method=method, rng=1, workers=1)

    return Job(f"{title} {n}x{p}", goal, partial(regression_data, n, p, leverage), run, **rest)


def jobs() -> Iterator[Job]:
    for n, p, goal in (100, 2, 5), (10**4, 10, 20), (10**6, 10, 20), (20_000, 100, 4):
        peers = {
            "robustat-py": prepare_robustat_huber,
            "scikit-learn": prepare_sklearn_huber,
            "rlm": R("MASS", "rlm(A, y)"),
        }
        if n * p <= 10**5:
            peers["statsmodels"] = prepare_statsmodels_huber
        yield create_fit_job("Huber", "huber", n, p, goal, False, peers=peers, agrees=is_same_fit)

    for n, p in (100, 2), (1000, 5), (10**4, 10), (200_000, 10):
        mm = {"lmrob": R("robustbase", "lmrob.fit(A, y, control)")}
        lts = {"ltsReg": R("robustbase", "ltsReg(X, y, mcd = FALSE)", "value$raw.coefficients")}
        if n <= 1000:
            mm |= {"rlm": R("MASS", "rlm(A, y, method = 'MM')"), "pylmrob": prepare_pylmrob_mm}
            lts |= {"lqs": R("MASS", "lqs(X, y)"), "robustat-py": prepare_robustat_lts}
        yield create_fit_job("MM", "mm", n, p, 10, True, peers=mm, agrees=is_same_fit)
        goal = 30 if n > 10**5 else 25 if n >= 1000 else 10
        yield create_fit_job(
            "LTS", "lts", n, p, goal, True, peers=lts, agrees=has_no_larger_trimmed_sum
        )
