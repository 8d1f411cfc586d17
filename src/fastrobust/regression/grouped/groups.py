"""One fit for each group of rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal
lazy from concurrent.futures import Executor

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from fastrobust._kernels.bindings.groups import sort_by_code
from fastrobust._utils.arrays import column_names
from fastrobust._utils.frozen import freeze
from fastrobust._utils.options import draw_seed
from fastrobust._utils.parallel import Schedule
from fastrobust._utils.row_options import Labels
from fastrobust._utils.types import Floats, Indices, Mask, Seed
from fastrobust.regression.data import read_inputs
from fastrobust.regression.grouped.results import SegmentFits
from fastrobust.regression.grouped.segments import Segments, fit_segments
from fastrobust.regression.methods.base import Method
from fastrobust.regression.methods.registry import MethodName, as_method
from fastrobust.regression.variance import CovarianceOption


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GroupFits(SegmentFits):
    """The result of `fit_groups`: G fits of p coefficients, in the order of `keys`.

    Attributes
    ----------
    keys : ndarray of shape (G,)
        The sorted labels of the groups. With several `by` columns, each is a tuple.
    names : tuple of str
        The name of each coefficient.
    coef, stderr, pvalues : ndarray of shape (G, p)
        NaN for a group that has no fit, and for a coefficient that its group cannot estimate.
    scale, objective, bandwidth, n, n_iter, converged, exact_fit, non_unique : ndarray of shape (G,)
        As in `Fit`.
    status : ndarray of shape (G,)
        The `Status` of each fit.
    fitted, residuals, robust_weights : ndarray of shape (n,)
        In the caller's row order. NaN where a row was dropped, or its group has no fit.

    Examples
    --------
    >>> x = np.tile(np.arange(10.0), 2)
    >>> fits = fr.fit_groups(x, 2 * x + np.sin(7 * x), by=["a"] * 10 + ["b"] * 10, method="lad")
    >>> fits.to_frame()["coef"].unstack().round().loc["b"].tolist()
    [1.0, 2.0]
    """

    _key_columns: tuple[Labels, ...]  # with a code for each group
    _key_names: tuple[str, ...]
    _order: Indices | None
    _dropped: Mask | None
    _rows: list[Floats]

    @cached_property
    def keys(self) -> NDArray[Any]:
        """The sorted labels of the groups."""
        if len(self._key_columns) == 1:
            return freeze(self._key_columns[0].levels)
        return freeze(self._create_index().to_numpy())

    def _create_index(self) -> pd.Index:
        codes, levels = zip(*self._key_columns, strict=True)
        return pd.MultiIndex(levels=levels, codes=codes, names=self._key_names)

    def _restore_row_order(self, field_index: int) -> Floats:
        restored = values = np.concatenate([chunk[field_index] for chunk in self._rows])
        if self._order is not None:
            restored = np.empty(len(values if self._dropped is None else self._dropped))
            restored[self._order] = values
        if self._dropped is not None:
            restored[self._dropped] = np.nan
        return freeze(restored)

    @cached_property
    def fitted(self) -> Floats:
        """Each row's fitted value."""
        return self._restore_row_order(0)

    @cached_property
    def residuals(self) -> Floats:
        """Each row's residual from the fit to its group."""
        return self._restore_row_order(1)

    @cached_property
    def robust_weights(self) -> Floats:
        """Each row's robust weight, from 0 to 1."""
        return self._restore_row_order(2)


def _combine_codes(columns: list[Labels]) -> tuple[Indices, int]:
    """Number the combinations that occur, in sorted order; -1 if any label is missing."""
    codes, count = columns[0].codes, len(columns[0].levels)
    for column in columns[1:]:
        is_labelled = (codes >= 0) & (column.codes >= 0)
        pairs = (codes * len(column.levels) + column.codes)[is_labelled]
        codes = np.full(len(codes), -1, np.intp)
        codes[is_labelled], distinct = pd.factorize(pairs, sort=True)
        count = len(distinct)
    return codes, count


def _get_key_names(by: Any, column_count: int) -> tuple[str, ...]:
    items = by if isinstance(by, list | tuple) and len(by) == column_count else [by]
    names = [n for i in items for n in ((i,) if isinstance(i, str) else column_names(i) or ())]
    if len(names) == column_count:
        return tuple(names)
    return ("group",) if column_count == 1 else tuple(f"group{j + 1}" for j in range(column_count))


def fit_groups(
    X: Any,
    y: Any,
    *,
    by: Any,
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
) -> GroupFits:
    """Fit a linear model to each group of rows, with standard errors.

    Each result equals that of `fit` on the group's rows of the design. The design is built once,
    so terms such as `scale(x)` and spline knots come from all the rows. A group that cannot be
    fitted gets a `status` and NaN, and the call warns once.

    If a group lacks a factor level, or has a 0/1 column of zeros, only that coefficient is NaN. If
    it lacks the reference level, so are the intercept and the contrasts with that level.

    Parameters
    ----------
    X, y
        As in `fit`: arrays, or a formula and its data.
    by
        A label for each row, or several columns of labels. With a formula, it may be a column name
        or a list of them. A missing label is a missing value.
    method, intercept, weights, freq_weights, missing, rng
        As in `fit`. Every group's search uses the same seed.
    cov
        The kind of covariance, as in `fit`. The default is "hc2".
    workers
        The number of threads; by default, the cores available. The result is the same.
    executor
        A `concurrent.futures.Executor` or a Dask `Client`, instead of `workers`.
    progress
        Whether to show a progress bar. By default, long work shows one in a terminal or notebook.

    Returns
    -------
    GroupFits
        The estimates, with one row for each key, and per-row results in the caller's order.

    Examples
    --------
    >>> x, site = np.repeat(np.arange(15.0), 2), np.tile(["north", "east"], 15)
    >>> y = np.where(site == "east", 2, -1) * x + np.sin(7 * x) / 10
    >>> y[4] = 100
    >>> fits = fr.fit_groups("y ~ x", {"x": x, "y": y, "site": site}, by="site")
    >>> fits.keys.tolist(), fits.coef[:, 1].round(1).tolist()
    (['east', 'north'], [2.0, -1.0])
    >>> np.flatnonzero(fits.robust_weights == 0)
    array([4])
    """
    method, schedule = (
        as_method(method, allow_link=True),
        Schedule(workers, executor, progress).checked(),
    )
    sample, _, labels = read_inputs(
        X, y, intercept=intercept, missing=missing, weights=weights, freq_weights=freq_weights,
        labels={"by": by},
    )  # fmt: skip
    if not (columns := labels.get("by")):
        raise ValueError(f"by must hold one or more columns of labels; got {by!r}.")
    order, offsets = sort_by_code(*_combine_codes(columns))
    if offsets[-1] == 0:
        raise ValueError(f"There are no groups: by has no label in any of {len(sample.y)} rows.")
    segments = Segments(offsets[:-1], offsets[1:], order)
    first_rows = segments.starts if order is None else order[segments.starts]
    seed = 0 if rng is None else draw_seed(rng)
    return GroupFits(
        **fit_segments(sample, segments, method, cov, seed, schedule, with_rows=True),
        _key_columns=tuple(Labels(c.codes[first_rows], c.levels) for c in columns),
        _key_names=_get_key_names(by, len(columns)),
        _order=order,
        _dropped=sample.dropped,
    )
