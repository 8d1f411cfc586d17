"""One fit for each window of consecutive rows."""

from dataclasses import dataclass
from typing import Any, Literal
lazy from concurrent.futures import Executor

import numpy as np
lazy import pandas as pd

from fastrobust._utils.options import check_count, draw_seed
from fastrobust._utils.parallel import Schedule
from fastrobust._utils.types import Indices, Seed
from fastrobust.regression.data import read_inputs
from fastrobust.regression.grouped.results import SegmentFits
from fastrobust.regression.grouped.segments import Segments, fit_segments
from fastrobust.regression.methods.base import Capability, Method
from fastrobust.regression.methods.registry import MethodName, as_method
from fastrobust.regression.variance import CovarianceOption


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RollingFits(SegmentFits):
    """The result of `fit_rolling`: W fits of p coefficients, one for each complete window.

    Attributes
    ----------
    end_index : ndarray of shape (W,)
        The last row of each window, counted from 0.
    names : tuple of str
        The name of each coefficient.
    coef, stderr, pvalues : ndarray of shape (W, p)
        NaN for a window that has no fit, and for a coefficient that its window cannot estimate.
    scale, objective, bandwidth, n, n_iter, converged, exact_fit, non_unique : ndarray of shape (W,)
        As in `Fit`. A quantile fit starts from the previous window, which lowers `n_iter`.
    status : ndarray of shape (W,)
        The `Status` of each fit.

    Examples
    --------
    >>> t = np.arange(30.0)
    >>> fits = fr.fit_rolling(t, t + np.sin(7 * t), window=20, step=5, method="huber")
    >>> fits.to_frame()["coef"].unstack()["x1"].round().to_dict()
    {19: 1.0, 24: 1.0, 29: 1.0}
    """

    end_index: Indices

    def _create_index(self) -> pd.Index:
        return pd.Index(self.end_index, name="end_index")


def _allows_warm_start(method: Method) -> bool:
    """Whether the fit reports a non-unique optimum, so that such a window can be restarted.

    A convex loss is not enough: with a MAD scale, Huber's equations can have several solutions.
    """
    return Capability.CONVEX in method._capabilities and method._tau is not None


def fit_rolling(
    X: Any,
    y: Any,
    *,
    window: int,
    step: int = 1,
    method: MethodName | Method = "mm",
    intercept: bool = True,
    weights: Any = None,
    freq_weights: Any = None,
    cov: CovarianceOption | None = None,
    missing: Literal["raise", "drop"] | None = None,
    rng: Seed = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> RollingFits:
    """Fit a linear model to each window of consecutive rows, with standard errors.

    Window b has rows b·step to b·step + window − 1. Each result equals that of `fit` on those rows
    of the design, to rounding error. Failed fits and absent factor levels are treated as in
    `fit_groups`.

    Parameters
    ----------
    X, y
        As in `fit`: arrays, or a formula and its data. The rows are in time order.
    window
        The number of rows in a window, from p + 1 to n. A dropped row keeps its position, so it
        lowers the `n` of its windows.
    step
        The number of rows from one window to the next.
    method, intercept, weights, freq_weights, cov, missing, rng, workers, executor, progress
        As in `fit_groups`. `cov=fr.HAC()` allows for autocorrelated errors.

    Returns
    -------
    RollingFits
        The estimates, with one row for each complete window.

    Examples
    --------
    >>> t = np.arange(60.0)
    >>> y = np.abs(t - 30) + np.sin(7 * t) / 10
    >>> y[10] = 100
    >>> fits = fr.fit_rolling(t, y, window=20, step=40)
    >>> fits.end_index.tolist(), fits.coef[:, 1].round(1).tolist()
    ([19, 59], [-1.0, 1.0])
    """
    method, schedule = (
        as_method(method, allow_link=True),
        Schedule(workers, executor, progress).checked(),
    )
    check_count("window", window)
    check_count("step", step)
    sample = read_inputs(
        X, y, intercept=intercept, missing=missing, weights=weights, freq_weights=freq_weights
    ).sample
    if window > (n := len(sample.y)):
        raise ValueError(f"window must be at most the {n} rows; got {window}.")
    if window <= sample.p and freq_weights is None:
        raise ValueError(f"window must exceed the {sample.p} coefficients; got {window}.")
    stops = np.arange(int(window), n + 1, int(step), dtype=np.intp)
    fields = fit_segments(
        sample, Segments(stops - int(window), stops), method, cov,
        0 if rng is None else draw_seed(rng), schedule,
        warm_start=_allows_warm_start(method) and 4 * step <= window,
    )  # fmt: skip
    return RollingFits(**fields, end_index=stops - 1)
