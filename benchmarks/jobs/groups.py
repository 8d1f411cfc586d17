"""Fits to groups and to rolling windows. Our side always includes the standard errors."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import fastrobust as fr

from .job import Data, Job, regression_data

WINDOW = 101


def make_series(n: int, p: int) -> Data:
    """The contaminated rows are spread over the series."""
    data, order = regression_data(n, p), np.random.default_rng(0).permutation(n)
    return {"X": data["X"][order], "y": data["y"][order]}


def make_groups(count: int) -> Data:
    by = np.repeat(np.arange(count), np.random.default_rng(0).integers(20, 81, count))
    return make_series(len(by), 3) | {"by": by}


def fit_groups(method: str, X: np.ndarray, y: np.ndarray, by: np.ndarray) -> fr.GroupFits:
    return fr.fit_groups(X, y, by=by, method=method, rng=1, workers=1)


def prepare_polars(name: str, X: np.ndarray, y: np.ndarray, by: np.ndarray) -> Callable[[], Any]:
    import polars as pl
    import polars_statistics

    groups = pl.DataFrame({"by": by, "y": y, "a": X[:, 0], "b": X[:, 1]}).group_by("by")
    intercept = getattr(polars_statistics, name)("y", "a", "b").struct.field("intercept")
    return lambda: groups.agg(intercept).sort("by")["intercept"].to_numpy()


def has_similar_intercepts(data: Data, fits: fr.GroupFits, theirs: np.ndarray) -> bool:
    """The peer has another scale for Huber's loss, and only approximates LAD."""
    return bool(np.nanmedian(np.abs(fits.coef[:, 0] - theirs.ravel())) < 0.1)


def fit_rolling(method: str, X: np.ndarray, y: np.ndarray) -> fr.RollingFits:
    return fr.fit_rolling(X, y, window=WINDOW, method=method, rng=1, workers=1)


def prepare_batch(method: str, X: np.ndarray, y: np.ndarray) -> Callable[[], Any]:
    windows = sliding_window_view(X, WINDOW, axis=0).mT, sliding_window_view(y, WINDOW)
    return lambda: fr.fit_batch(*windows, method=method, rng=1, workers=1).stderr


def has_equal_errors(data: Data, fits: fr.RollingFits, theirs: np.ndarray) -> bool:
    return np.allclose(fits.stderr.ravel(), theirs.ravel(), rtol=1e-6)


def jobs() -> Iterator[Job]:
    for title, peer_name, goal in ("Huber", "huber", 20), ("LAD", "quantile", 30):
        method = title.lower()
        yield Job(
            f"{title} by group, 10000 groups", goal, partial(make_groups, 10_000),
            partial(fit_groups, method), {"polars-statistics": partial(prepare_polars, peer_name)},
            has_similar_intercepts,
        )  # fmt: skip
        yield Job(
            f"Rolling {title} 500000, window {WINDOW}", 2, partial(make_series, 500_000, 2),
            partial(fit_rolling, method), {"fit_batch": partial(prepare_batch, method)},
            has_equal_errors,
        )  # fmt: skip
