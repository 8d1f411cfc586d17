"""The classical estimators, robust covariance, and statistics of one sample."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import fastrobust as fr

from .job import Data, Job, R, regression_data
from .regression import Call, create_fit_job, is_same_fit


def prepare_pyqreg_lad(A: np.ndarray, y: np.ndarray, **_: Any) -> Call:
    from pyqreg import QuantReg

    if len(y) < 1000:
        return lambda: QuantReg(y, A).fit_ipm(0.5)
    return lambda: QuantReg(y, A).fit_preproc_ipm(0.5, np.random.default_rng(0))


def create_norm_check(power: float) -> Any:
    def agrees(data: Data, fit: fr.Fit, coef: np.ndarray) -> bool:
        peer_value = np.linalg.norm(data["y"] - data["A"] @ coef, power)
        return bool(np.linalg.norm(fit.residuals, power) <= peer_value * (1 + 1e-12))

    return agrees


def has_no_larger_median(data: Data, fit: fr.Fit, coef: np.ndarray) -> bool:
    squares = np.sort((data["y"] - data["A"] @ coef) ** 2)
    return bool(fit.objective <= squares[(len(squares) - 1) // 2] * (1 + 1e-9))


def reweighted_least_squares(
    A: np.ndarray, y: np.ndarray, weigh: Any, coef: np.ndarray
) -> np.ndarray:
    for _ in range(500):
        weighted = A.T * weigh(y - A @ coef)
        coef, last = np.linalg.solve(weighted @ A, weighted @ y), coef
        if np.abs(coef - last).max() < 1e-8:
            break
    return coef


def prepare_numpy_lp(A: np.ndarray, y: np.ndarray, **_: Any) -> Call:
    def weigh(r: np.ndarray) -> np.ndarray:
        return 1 / np.sqrt(np.abs(r) + 1e-12)

    return lambda: reweighted_least_squares(A, y, weigh, np.zeros(A.shape[1]))


def prepare_sklearn_mcd(X: np.ndarray, **_: Any) -> Call:
    from sklearn.covariance import MinCovDet

    return lambda: MinCovDet(random_state=0).fit(X).location_


def has_same_location(data: Data, fit: Any, centre: np.ndarray) -> bool:
    return bool(np.abs(fit.location - centre).max() < 3 / len(data["X"]) ** 0.5)


def is_same_number(data: Data, value: Any, peer_value: np.ndarray) -> bool:
    return bool(np.isclose(value, peer_value.item(), rtol=1e-6))


def make_heavy_tailed_data(n: int, p: int) -> Data:
    data = regression_data(n, p)
    return data | {"y": data["A"].sum(axis=1) + np.random.default_rng(n).standard_t(2, n)}


def make_multivariate_data(n: int, k: int) -> Data:
    return {"X": regression_data(n, k + 1, leverage=True)["X"]}


def make_curve_data(n: int) -> Data:
    data = regression_data(n, 2)
    x = 5 + 2 * data["X"][:, 0]
    return {"x": x, "y": 10 / (1 + np.exp(5 - x)) + 0.3 * (data["y"] - data["A"].sum(axis=1))}


def fit_logistic(x: np.ndarray, y: np.ndarray) -> fr.NonlinearFit:
    return fr.fit_nonlinear(lambda x, a, b, c: a / (1 + np.exp((b - x) / c)), x, y, [9, 4, 1.5])


def generate_regression_jobs() -> Iterator[Job]:
    for n, p, goal in (100, 2, 6), (10**4, 10, 10), (10**6, 10, 8), (20_000, 100, 2):
        solver = "br" if n < 1000 else "pfn" if p < 50 else "fnb"
        peers = {
            f"rq.fit.{solver}": R("quantreg", f"rq.fit.{solver}(A, y, 0.5)"),
            "pyqreg2": prepare_pyqreg_lad,
        }
        yield create_fit_job(
            "LAD", "lad", n, p, goal, False, peers=peers, agrees=create_norm_check(1)
        )

    # conquer minimises a smoothed loss, so it is not exact.
    yield Job(
        "LAD 5000x500, t2 errors", 0.5, partial(make_heavy_tailed_data, 5000, 500),
        lambda X, y, A: fr.fit(X, y, method="lad", workers=1),
        {"conquer": R("conquer", "conquer(X, y)", "value$coeff")}, create_norm_check(1),
    )  # fmt: skip

    gm = "rlm(A, y, pmin(1, qchisq(0.95, ncol(X)) / covMcd(X)$mah), wt.method = 'case')"
    for n, p in (100, 3), (10**4, 5):
        peers = {"lqs": R("MASS", "lqs(X, y, method = 'lms')")}
        yield create_fit_job("LMS", "lms", n, p, 2, True, peers=peers, agrees=has_no_larger_median)
        peers = {"NumPy": prepare_numpy_lp}
        yield create_fit_job(
            "Lp 1.5", fr.Lp(1.5), n, p, 2, False, peers=peers, agrees=create_norm_check(1.5)
        )
        peers = {"covMcd and rlm": R("MASS,robustbase", gm)}
        yield create_fit_job(
            "GM", "gm", n, p, 2, True, peers=peers
        )  # the two differ in their scale

    for n in 100, 10**5:
        peers = {
            "robslopes": R(
                "robslopes",
                "TheilSen(X[, 1], y, verbose = FALSE)",
                "c(value$intercept, value$slope)",
            )
        }
        yield create_fit_job(
            "Theil-Sen", "theil-sen", n, 2, 3, False, peers=peers, agrees=is_same_fit
        )

    nlrob = (
        "nlrob(y ~ a / (1 + exp((b - x) / c)), data.frame(x, y), start = c(a = 9, b = 4, c = 1.5))"
    )
    for n in 100, 10**4:
        yield Job(
            f"Nonlinear Huber {n}",
            2,
            partial(make_curve_data, n),
            fit_logistic,
            {"nlrob": R("robustbase", nlrob)},
            lambda data, fit, coef: np.allclose(fit.coef, coef, rtol=1e-3),
        )


def jobs() -> Iterator[Job]:
    yield from generate_regression_jobs()
    for n, k, goal in (100, 3, 2), (10**4, 10, 10):
        data = partial(make_multivariate_data, n, k)
        peers = {
            "covMcd": R("robustbase", "covMcd(X)", "value$center"),
            "scikit-learn": prepare_sklearn_mcd,
        }
        yield Job(
            f"MCD {n}x{k}",
            goal,
            data,
            partial(fr.covariance.mcd, workers=1),
            peers,
            has_same_location,
        )
        peers = {
            "cov.rob": R("MASS", "cov.rob(X)", "value$center"),
            "CovMve": R("rrcov", "CovMve(X)", "value@center"),
        }
        yield Job(
            f"MVE {n}x{k}", 2, data, partial(fr.covariance.mve, workers=1), peers, has_same_location
        )

    for name, estimator, goal in (
        ("Qn", fr.stats.qn, 5),
        ("Sn", fr.stats.sn, 2),
        ("mad", fr.stats.mad, 2),
    ):
        for n in 100, 10**6:
            yield Job(
                f"{name} {n}",
                goal if n > 100 else 2,
                lambda n=n: {"x": np.random.default_rng(n).normal(size=n)},
                estimator,
                {"R": R("robustbase", f"{name}(x)", "value")},
                is_same_number,
            )
