"""The data of a regression, checked and converted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from fastrobust._utils.arrays import (
    DROP_HINT,
    as_matrix,
    as_vector,
    check_finite,
    check_same_index,
    column_names,
    get_row_labels,
    is_float32,
)
from fastrobust._utils.arrays import MAX_COLUMNS as MAX_COLUMNS
from fastrobust._utils.options import check_choice, check_flag
from fastrobust._utils.row_options import Labels, RowOptions, read_row_options
from fastrobust._utils.types import Floats, Indices, Mask
lazy from fastrobust.formula.design import build_design

if TYPE_CHECKING:  # a dataclass reads its annotations, which would trigger a lazy import
    from fastrobust.formula.encoding import Encoding
    from fastrobust.regression.variance import CovarianceOption


@dataclass(frozen=True, kw_only=True, slots=True, eq=False)
class RegressionData:
    """All of the caller's rows. Those dropped as missing have a count of zero."""

    x: Floats
    y: Floats  # the response less `offset`
    intercept: bool
    link_offset: Floats | None = None  # added to a GLM's linear predictor
    offset: Floats | None = None  # `fit_sample` adds it to the fitted values
    offset_column: str | None = None  # if the caller named one
    columns: tuple[str, ...] | None = None
    weights: Floats | None = None
    counts: Floats | None = None
    clusters: Indices | None = None
    dropped: Mask | None = None
    encoding: Encoding | None = None
    cov: CovarianceOption | None = None  # the default kind of covariance, if the caller set one
    has_float32: bool | None = None  # whether the caller's X was rounded to it
    row_labels: Any = None  # the caller's pandas index
    response: str | None = None  # the name of y

    @property
    def p(self) -> int:
        return self.x.shape[-1] + self.intercept

    @property
    def names(self) -> tuple[str, ...]:
        columns = self.columns or _numbered_names(self.x.shape[-1])
        return ("Intercept", *columns) if self.intercept else columns

    def without(self, dropped: Indices) -> RegressionData:
        """The same rows, less those coefficients."""
        columns = dropped[dropped >= self.intercept] - self.intercept
        names = np.delete(np.array(self.names[self.intercept :], object), columns)
        intercept = self.intercept and 0 not in dropped
        return replace(
            self, x=np.delete(self.x, columns, axis=-1), intercept=intercept, columns=tuple(names),
            encoding=self.encoding and self.encoding.drop_coefficients(dropped),
        )  # fmt: skip

    @property
    def active(self) -> slice | Indices:
        """An index for the rows that have any weight."""
        if self.weights is self.counts is None:
            return slice(None)
        given = [w > 0 for w in (self.weights, self.counts) if w is not None]
        if all(positive.all() for positive in given):
            return slice(None)
        return np.flatnonzero(np.logical_and.reduce(given))

    @property
    def active_counts(self) -> Floats:
        return (np.ones(self.y.shape[-1]) if self.counts is None else self.counts)[self.active]

    @property
    def n(self) -> int:
        """The rows that have weight, repeats included."""
        if self.weights is self.counts is None:
            return int(self.y.shape[-1])
        return int(self.active_counts.sum())

    @property
    def sqrt_weights(self) -> Floats | float:
        return 1.0 if self.weights is None else np.sqrt(self.weights)

    def subtract_offset(self, fitted: Floats) -> Floats:
        """A fit's fitted values on the scale of `y`, as refits to selected rows return them."""
        return fitted if self.offset is None else fitted - self.offset

    def check_no_offset(self, operation: str) -> None:
        if self.offset is not None:
            raise ValueError(
                f"{operation} does not apply to a fit with offset=. Fit y - offset instead."
            )

    def _select_rows(self, rows: slice | Indices) -> RegressionData:
        arrays = {
            name: getattr(self, name)
            for name in ("x", "y", "weights", "counts", "clusters", "link_offset")
        }
        selected = {name: values[rows] for name, values in arrays.items() if values is not None}
        return replace(self, **selected, offset=None, dropped=None, encoding=None, row_labels=None)

    def compact(self) -> RegressionData:
        """Only the rows that have weight."""
        return self._select_rows(self.active)

    def check_expansion_limit(self) -> None:
        limit = max(10**7, 10 * self.y.shape[-1])
        if self.counts is not None and (self.counts % 1).any():
            raise ValueError(
                "This call expands weights into rows, so it requires sample_weight to hold whole "
                'numbers. The "pairs" and "fast" bootstraps do not.'
            )
        if self.counts is not None and self.n > limit:
            raise ValueError(
                f"This call expands freq_weights into rows; sum(freq_weights)={self.n} exceeds "
                f'{limit}. The "pairs" and "fast" bootstraps have no such limit.'
            )

    def get_expanded_row_indices(self) -> Indices:
        """The index of each row that has weight, as often as it counts."""
        self.check_expansion_limit()
        return np.arange(len(self.y))[self.active].repeat(self.active_counts.astype(np.intp))

    def expand_frequency_weights(self) -> RegressionData:
        """Only the rows that have weight, with no counts but repeats."""
        return replace(self._select_rows(self.get_expanded_row_indices()), counts=None)

    def check_values(self, *, allow_missing: bool = False) -> None:
        for name, values in ("X", self.x), ("y", self.y):
            check_finite(values, name, self.columns, allow_missing=allow_missing, remedy=DROP_HINT)


@lru_cache(maxsize=64)
def _numbered_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{j + 1}" for j in range(count))


def with_intercept(x: Floats, intercept: bool) -> Floats:
    return np.concatenate([np.ones((*x.shape[:-1], 1)), x], axis=-1) if intercept else x


def read_weights(values: Any, name: str, n: int, drop_missing: bool) -> Floats | None:
    if values is None:
        return None
    weights = as_vector(values, name, n)
    check_finite(weights, name, allow_missing=drop_missing, remedy=DROP_HINT)
    if (is_negative := weights < 0).any():
        row = np.argmax(is_negative)
        raise ValueError(f"{name} is negative at row {row}: got {weights[row]}.")
    if name == "freq_weights":
        if (is_fractional := weights > np.floor(weights)).any():
            row = np.argmax(is_fractional)
            raise ValueError(
                f"freq_weights must be whole numbers; got {weights[row]} at row {row}. "
                "For precisions, use weights=."
            )
        if (total := np.nansum(weights)) >= 1e15:
            raise ValueError(f"sum(freq_weights) must be less than 1e15; got {total:g}.")
    return weights


def check_coefficient_count(p: int) -> None:
    if p == 0:
        raise ValueError("There is nothing to fit: the model has no columns and no intercept.")
    if p > MAX_COLUMNS:
        raise ValueError(f"The model has {p} coefficients, and the limit is {MAX_COLUMNS}.")


class Inputs(NamedTuple):
    """A sample, and the other per-row options that were not None, each for all of the rows."""

    sample: RegressionData
    numbers: dict[str, Floats]
    labels: dict[str, list[Labels]]  # one entry for each column of the option


def read_inputs(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    missing: Literal["raise", "drop"] | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    clusters: Any = None,
    numbers: Mapping[str, Any] = {},
    labels: Mapping[str, Any] = {},
    keep_float32: bool = False,
) -> Inputs:
    """Read the arguments of a fitting function: arrays, or a formula and its data.

    `numbers` holds further numeric options by name, such as `{"offset": offset}`, and `labels`
    holds those with one or more columns of labels, such as `{"by": by}`. With a formula, any of
    them may be column names. A row that lacks any value is dropped, or raises, as `missing` says.
    `sample.clusters` has shape (n,), or (n, 2) for two columns.

    For arrays with no option but `weights`, X and y are not checked for finiteness here, since the
    kernels do that as they read them. Other consumers call `sample.check_values`.

    With `keep_float32`, `sample.x` may be float32, which only `fit_sample(copy=True)` accepts.
    """
    check_flag("intercept", intercept)
    if missing is not None:
        check_choice("missing", missing, ("raise", "drop"))
    numbers = {"weights": weights, "freq_weights": freq_weights, **numbers}
    labels = {"clusters": clusters, **labels}
    if not isinstance(X, str):
        return _read_arrays(X, y, bool(intercept), numbers, labels, missing == "drop", keep_float32)
    if not intercept:
        raise ValueError('intercept=False does not apply to a formula. Write "y ~ 0 + x".')
    design = build_design(X, y, numbers=numbers, labels=labels, drop_missing=missing != "raise")
    check_coefficient_count(len(design.names))
    first = int(design.has_intercept)
    sample = RegressionData(
        x=design.matrix[:, first:], y=design.response, intercept=design.has_intercept,
        columns=design.names[first:], encoding=design.encoding, has_float32=design.has_float32,
        row_labels=design.row_labels, response=design.encoding.response,
    )  # fmt: skip
    return _attach_options(sample, design.options, missing != "raise")


def read_sample(
    X: Any,
    y: Any,
    intercept: bool,
    weights: Any,
    freq_weights: Any,
    clusters: Any,
    drop_missing: bool,
) -> RegressionData:
    """`read_inputs` for a caller that takes no formula, and has checked its flags."""
    numbers = {"weights": weights, "freq_weights": freq_weights}
    return _read_arrays(X, y, intercept, numbers, {"clusters": clusters}, drop_missing).sample


def _read_arrays(
    X: Any,
    y: Any,
    intercept: bool,
    numbers: Mapping[str, Any],
    labels: Mapping[str, Any],
    drop_missing: bool,
    keep_float32: bool = False,
) -> Inputs:
    given = [name for name, values in (*numbers.items(), *labels.items()) if values is not None]
    indexed, columns, row_labels, response = {}, None, None, None
    if type(X) is not np.ndarray or type(y) is not np.ndarray:
        indexed, columns = {"X": X, "y": y}, column_names(X)
        check_same_index(**indexed, weights=numbers["weights"])
        row_labels, response = get_row_labels(X, y), next(iter(column_names(y) or ()), None)
    x, y = as_matrix(X, "X", keep_float32=keep_float32), as_vector(y, "y")
    n, k = x.shape
    if len(y) != n:
        raise ValueError(f"X has {n} rows, but y has {len(y)}.")
    if not 0 < k < MAX_COLUMNS:
        check_coefficient_count(k + intercept)
    weights = numbers["weights"]
    weights = None if weights is None or type(weights) is str else as_vector(weights, "weights", n)
    sample = RegressionData(
        x=x, y=y, intercept=intercept, columns=columns, weights=weights,
        has_float32=is_float32(X), row_labels=row_labels, response=response,
    )  # fmt: skip
    has_positive_weights = weights is not None and n > 0 and np.minimum.reduce(weights) > 0
    if not drop_missing and len(given) == has_positive_weights:
        return Inputs(sample, {}, {})
    options = read_row_options(numbers, labels, n, drop_missing, indexed)
    return _attach_options(sample, options, drop_missing)


def _attach_options(sample: RegressionData, options: RowOptions, drop_missing: bool) -> Inputs:
    with np.errstate(all="ignore"):  # one product is much faster than a test of each element
        is_finite = np.isfinite(sample.x @ np.ones(sample.x.shape[1], sample.x.dtype) + sample.y)
    if may_be_missing := not is_finite.all():
        sample.check_values(allow_missing=drop_missing)
    numbers, labels, dropped = options
    n = len(sample.y)
    weights = read_weights(numbers.pop("weights", None), "weights", n, drop_missing)
    counts = read_weights(numbers.pop("freq_weights", None), "freq_weights", n, drop_missing)
    codes = [column.codes for column in labels.pop("clusters", [])]
    if len(codes) > 2:
        raise ValueError(f"clusters must have 1 or 2 columns; got {len(codes)}.")
    clusters = np.column_stack(codes) if len(codes) == 2 else next(iter(codes), None)
    if may_be_missing:
        dropped = dropped | np.isnan(sample.x).any(axis=1) | np.isnan(sample.y)
    if dropped.any():
        weights = None if weights is None else np.where(dropped, 1.0, weights)
        counts = np.where(dropped, 0.0, 1.0 if counts is None else counts)
        sample = replace(sample, dropped=dropped)
    sample = replace(sample, weights=weights, counts=counts, clusters=clusters)
    return Inputs(sample, numbers, labels)
