"""Penalised fits."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import fastrobust as fr

from .job import Data, Job, R

HUBER = fr.M(scale=1.0)


def make_sparse_data(n: int, k: int, alphas: np.ndarray, leverage: bool = False) -> Data:
    """Ten true slopes of 1 and t2 errors; or normal errors, and a tenth of bad leverage points."""
    rng = np.random.default_rng([n, k])
    X = rng.normal(size=(n, k))
    y = 1 + X[:, :10].sum(axis=1) + (rng.normal(size=n) if leverage else rng.standard_t(2, n))
    if leverage:
        y[: n // 10] += rng.normal(10, 3, n // 10)
        X[: n // 10, 0] -= 10
    return {"X": X, "y": y, "alphas": alphas}


def trace_path(method: Any, X: np.ndarray, y: np.ndarray, alphas: np.ndarray) -> Any:
    return fr.fit_path(X, y, method=method, alphas=alphas, standardize=False, rng=1, workers=1)


def prepare_skglm(X: np.ndarray, y: np.ndarray, alphas: np.ndarray) -> Callable[[], Any]:
    from skglm import GeneralizedLinearEstimator
    from skglm.datafits import Huber
    from skglm.penalties import L1
    from skglm.solvers import AndersonCD

    columns = np.asfortranarray(X)

    def call() -> np.ndarray:
        solver = AndersonCD(tol=1e-8, warm_start=True)
        model, rows = GeneralizedLinearEstimator(Huber(HUBER.loss.tuning), L1(1.0), solver), []
        for alpha in alphas:
            model.set_params(penalty=L1(alpha)).fit(columns, y)
            rows.append(np.append(model.intercept_, model.coef_))
        return np.ravel(rows)

    return call


def is_no_worse(compute_loss: Callable[..., Any], data: Data, path: Any, answer: Any) -> bool:
    def compute_objectives(coef: np.ndarray) -> np.ndarray:
        residuals = data["y"] - coef[:, :1] - coef[:, 1:] @ data["X"].T
        return compute_loss(residuals).mean(axis=1) + data["alphas"] * abs(coef[:, 1:]).sum(axis=1)

    expected = compute_objectives(np.reshape(answer, path.coef.shape))
    return bool((compute_objectives(path.coef) <= (1 + 1e-9) * expected).all())


def jobs() -> Iterator[Job]:
    yield Job(
        "Huber lasso, 50 penalties 1000x2000",
        5,
        partial(make_sparse_data, 1000, 2000, np.geomspace(0.4, 0.02, 50)),
        partial(trace_path, HUBER),
        {"skglm": prepare_skglm},
        partial(is_no_worse, HUBER.loss.rho),
    )
    quantreg = (
        "sapply(2 * nrow(X) * alphas, function(L) "
        "rq.fit.lasso(A, y, 0.5, lambda = c(0, rep(L, ncol(X))))$coefficients)"
    )
    yield Job(
        "LAD lasso, 10 penalties 2000x200",
        10,
        partial(make_sparse_data, 2000, 200, np.geomspace(0.1, 0.002, 10)),
        partial(trace_path, "lad"),
        {"rq.fit.lasso": R("quantreg", quantreg, "c(value)", "A <- cbind(1, X)")},
        partial(is_no_worse, lambda r: abs(r) / 2),
    )
    robusthd = "sparseLTS(X, y, lambda = 2 * alphas, normalize = FALSE)"
    yield Job(
        "Sparse LTS 200x500",
        20,
        partial(make_sparse_data, 200, 500, np.array([0.15]), leverage=True),
        partial(trace_path, fr.LTS(h=150)),
        {"sparseLTS": R("robustHD", robusthd, "value$raw.coefficients")},
        partial(is_no_worse, lambda r: np.sort(r**2)[:, :150] / 2),
    )
    yield Job(
        "Cross-validated MM lasso 100x500",
        1,
        partial(make_sparse_data, 100, 500, np.empty(0), leverage=True),
        lambda X, y, alphas: fr.fit_regularized(X, y, rng=1, workers=1),
    )
