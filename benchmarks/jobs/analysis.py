"""Formulas, scikit-learn, what follows a fit, and group comparisons."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

import fastrobust as fr

from .job import Data, Job, R, regression_data
from .regression import Call, is_same_fit, prepare_sklearn_huber

LONG = "long <- data.frame(value = c(x, y), group = factor(rep(1:2, each = length(y))))"
FRAME = "frame <- data.frame(X, y)"


def make_two_groups(n: int) -> Data:
    return dict(zip("xy", np.random.default_rng(n).standard_t(3, (2, n)), strict=True))


def scipy_bootstrap(x: np.ndarray, y: np.ndarray) -> Call:
    def difference(a: np.ndarray, b: np.ndarray, axis: int) -> np.ndarray:
        return stats.trim_mean(a, 0.2, axis) - stats.trim_mean(b, 0.2, axis)

    return lambda: (
        stats.bootstrap(
            (x, y), difference, n_resamples=2000, method="percentile"
        ).confidence_interval
    )


def is_same_interval(data: Data, test: Any, theirs: np.ndarray) -> bool:
    return np.allclose(test.interval, theirs, atol=0.1 * np.ptp(theirs))


def fit_formula(X: np.ndarray, y: np.ndarray, **_: Any) -> fr.Fit:
    return fr.fit("y ~ .", {f"x{j}": column for j, column in enumerate(X.T)} | {"y": y}, workers=1)


def fit_regressor(X: np.ndarray, y: np.ndarray, **_: Any) -> fr.Fit:
    return fr.sklearn.RobustRegressor("huber", workers=1).fit(X, y).result_


def make_sparse_model_data(n: int, p: int, active_count: int) -> Data:
    data = regression_data(n, p)
    return data | {"y": data["y"] - data["X"][:, active_count:].sum(axis=1)}


def fit_mm_then(then: Any, X: np.ndarray, y: np.ndarray, **_: Any) -> Any:
    return then(fr.fit(X, y, workers=1))


def jobs() -> Iterator[Job]:
    for n in 50, 1000:
        for title, options, goal, peers in [
            ("percentile", {}, 5, {"scipy": scipy_bootstrap}),
            (
                "bootstrap-t",
                {"kind": "bootstrap-t"},
                10,
                {
                    "yuenbt": R(
                        "WRS2", "yuenbt(value ~ group, long, nboot = 2000)", "value$conf.int", LONG
                    )
                },
            ),
            (
                "medians",
                {"estimator": "median"},
                10,
                {
                    "pb2gen": R(
                        "WRS2",
                        "pb2gen(value ~ group, long, 'median', 2000)",
                        "value$conf.int",
                        LONG,
                    )
                },
            ),
        ]:
            run = partial(fr.stats.two_sample, rng=0, workers=1, **options)
            yield Job(
                f"Two groups of {n}, {title}",
                goal,
                partial(make_two_groups, n),
                run,
                peers,
                is_same_interval,
            )

    for n, p in (100, 3), (10**5, 10):
        data, size = partial(regression_data, n, p), f"{n}x{p}"
        lmrob = {"lmrob": R("robustbase", "lmrob(y ~ ., frame)", setup=FRAME)}
        yield Job(f"Formula MM {size}", 2, data, fit_formula, lmrob, is_same_fit)
        yield Job(
            f"RobustRegressor Huber {size}",
            2,
            data,
            fit_regressor,
            {"scikit-learn": prepare_sklearn_huber},
            is_same_fit,
        )
        summary = {"lmrob": R("robustbase", "summary(lmrob(y ~ X))", "0")}
        yield Job(f"MM and summary {size}", 2, data, partial(fit_mm_then, fr.Fit.summary), summary)
        outlier_map = {"lmrob and covMcd": R("robustbase", "lmrob(y ~ X, compute.rd = TRUE)", "0")}
        yield Job(
            f"MM and diagnostics {size}",
            2,
            data,
            partial(fit_mm_then, fr.Fit.diagnostics),
            outlier_map,
        )
        for name, then in [
            ("BCa", lambda fit: fr.bootstrap(fit, rng=0, workers=1).conf_int(method="bca")),
            ("cross-validation", partial(fr.cross_validate, workers=1)),
        ]:
            yield Job(f"MM and {name} {size}", 0, data, partial(fit_mm_then, then))
    for p, active_count in (10, 9), (21, 3), (51, 5), (51, 50):
        data = partial(make_sparse_model_data, 1000, p, active_count)
        name = f"MM and selection 1000x{p}, {active_count} true terms"
        yield Job(name, 0, data, partial(fit_mm_then, fr.select))
