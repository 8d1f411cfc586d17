"""Batches, bootstraps and simulations."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import fastrobust as fr
from fastrobust.simulation import DropTest, LinearWorld, WaldTest

from .job import Data, Job, R, regression_data
from .regression import Call

R_STUDY = """replicate(2000, {
  y <- rnorm(100)
  p <- coef(summary(lm(y ~ X)))[2, 4]
  for (fit in list(rlm(A, y), rlm(A, y, scale.est = 'Huber'), rlm(A, y, psi = psi.bisquare))) {
    z <- coef(summary(fit))[2, 3]
    null <- rlm(A[, 1, drop = FALSE], y, psi = fit$psi)
    p <- c(p, 2 * pnorm(-abs(z)), 2 * pt(-abs(z), 98), sum(null$w * null$wresid^2))
  }
  p
})"""


def make_batch_data(count: int) -> Data:
    data = regression_data(100, 2)
    noise = np.random.default_rng(0).normal(size=(count, 100))
    return data | {"Y": data["y"] + noise}


def robustat_batch(A: np.ndarray, Y: np.ndarray, **_: Any) -> Call:
    from robustat_py import MEstimator

    model = MEstimator()
    return lambda: np.mean([model.fit(A, y).coefficients for y in Y], axis=0)


def robustat_pairs(A: np.ndarray, y: np.ndarray, **_: Any) -> Call:
    from robustat_py import MEstimator

    def call() -> np.ndarray:
        resamples = np.random.default_rng(0).integers(len(y), size=(1000, len(y)))
        return fr.stats.mad(
            np.array([model.fit(A[rows], y[rows]).coefficients for rows in resamples])
        )

    model = MEstimator()
    return call


def create_r_bootstrap(package: str, count: int, fit: str) -> R:
    loop = f"replicate({count}, {{i <- sample(length(y), replace = TRUE); {fit}}})"
    return R(package, loop, "apply(value, 1, mad)")


def run_pairs(method: str, count: int, X: np.ndarray, y: np.ndarray, **_: Any) -> fr.Bootstrap:
    fit = fr.fit(X, y, method=method)
    return fr.bootstrap(fit, kind="pairs", n_resamples=count, rng=0, workers=1)


def has_similar_spread(data: Data, boot: fr.Bootstrap, spread: np.ndarray) -> bool:
    """To within the noise of two independent bootstraps."""
    draws = boot.distribution
    return np.allclose(fr.stats.mad(draws), spread, rtol=5 / len(draws) ** 0.5)


def run_study(X: np.ndarray, **_: Any) -> Any:
    tests = [WaldTest("ls", drop=1, cov="model")]
    for method in fr.M(), fr.M(scale="proposal2"), "bisquare":
        tests.append(DropTest(method, drop=1))
        for cov in "plain", "huber":
            tests += [WaldTest(method, drop=1, cov=cov, reference=r) for r in ("normal", "t")]
    return fr.simulate(
        LinearWorld(design=X, coef=(0, 0)), tests, n_replicates=2000, rng=0, workers=1
    )


def jobs() -> Iterator[Job]:
    yield Job(
        "2000 Huber fits 100x2",
        10,
        partial(make_batch_data, 2000),
        lambda X, Y, **_: fr.fit_batch(X, Y, method="huber", workers=1),
        {
            "robustat-py loop": robustat_batch,
            "rlm loop": R("MASS", "apply(Y, 1, function(y) coef(rlm(A, y)))", "rowMeans(value)"),
        },
        lambda data, batch, mean: np.allclose(batch.coef.mean(axis=0), mean, atol=0.02),
    )
    for title, count, goal, peers in [
        (
            "Huber",
            1000,
            10,
            {
                "robustat-py loop": robustat_pairs,
                "rlm loop": create_r_bootstrap("MASS", 1000, "coef(rlm(A[i, ], y[i]))"),
            },
        ),
        (
            "LAD",
            1000,
            4,
            {"boot.rq": R("quantreg", "boot.rq(A, y, R = 1000)", "apply(value$B, 2, mad)")},
        ),
        (
            "LTS",
            100,
            10,
            {
                "ltsReg loop": create_r_bootstrap(
                    "robustbase", 100, "ltsReg(X[i, ], y[i], mcd = FALSE)$raw.coefficients"
                )
            },
        ),
        (
            "MM",
            100,
            10,
            {
                "lmrob loop": create_r_bootstrap(
                    "robustbase", 100, "coef(lmrob.fit(A[i, ], y[i], control))"
                )
            },
        ),
    ]:
        data, run = (
            partial(regression_data, 200, 4, count == 100),
            partial(run_pairs, title.lower(), count),
        )
        yield Job(f"{count} resamples, {title} 200x4", goal, data, run, peers, has_similar_spread)
    peers = {"rlm loop": R("MASS", R_STUDY, "0")}
    yield Job(
        "16 tests, 2000 replicates, n=100", 50, partial(regression_data, 100, 2), run_study, peers
    )
