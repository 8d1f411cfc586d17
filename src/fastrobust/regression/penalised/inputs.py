"""The arguments of a penalised fit, whose design may be sparse and has no limit on its width."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
lazy from scipy.sparse import csc_array, issparse

from fastrobust._utils.arrays import (
    DROP_HINT,
    as_floats,
    as_matrix,
    check_finite,
    check_same_index,
    column_names,
    describe_location,
)
from fastrobust._utils.types import Floats
from fastrobust.regression.data import RegressionData, read_inputs

MAX_ALPHAS = 10_000


def read_matrix(X: Any, allow_missing: bool) -> Any:
    """Return a dense array, or a canonical `csc_array` that shares no memory with X."""
    if not (hasattr(X, "tocsc") and issparse(X)):
        x = as_matrix(X, "X")
        check_finite(x, "X", column_names(X), allow_missing=allow_missing, remedy=DROP_HINT)
        return x
    if X.dtype.kind not in "fiub":
        raise TypeError(f"X must hold real numbers, not {X.dtype}.")
    matrix = csc_array(X.reshape(X.shape[0], -1) if X.ndim == 1 else X, dtype=float, copy=True)
    matrix.check_format()
    matrix.sum_duplicates()
    is_invalid = np.isinf(matrix.data) if allow_missing else ~np.isfinite(matrix.data)
    if is_invalid.any():
        entry = int(np.argmax(is_invalid))
        index = [
            int(matrix.indices[entry]),
            int(np.searchsorted(matrix.indptr, entry, "right")) - 1,
        ]
        raise ValueError(
            f"X must be finite; got {matrix.data[entry]} at {describe_location(index)}."
        )
    return matrix


def read_penalised_data(
    X: Any,
    y: Any,
    intercept: bool,
    weights: Any,
    freq_weights: Any,
    missing: Literal["raise", "drop"] | None,
) -> RegressionData:
    """`read_inputs`, except that the result's `x` may be a `csc_array`."""
    x = columns = None
    if not isinstance(X, str):
        check_same_index(X=X, y=y, weights=weights, freq_weights=freq_weights)
        x, columns = read_matrix(X, missing == "drop"), column_names(X)
        # One column stands in for the design, and is NaN in its incomplete rows.
        X = x @ np.zeros(x.shape[1]) if missing == "drop" else np.zeros(x.shape[0])
    data = read_inputs(
        X, y, intercept=intercept, missing=missing, weights=weights, freq_weights=freq_weights
    ).sample
    data.check_values(allow_missing=data.dropped is not None)
    if x is not None:
        data = replace(data, x=x, columns=columns)
    if data.x.shape[1] == 0:
        raise ValueError("A penalised fit requires at least 1 predictor; got 0.")
    if data.n < 2:
        raise ValueError(
            f"A penalised fit requires at least 2 rows of positive weight; got {data.n}."
        )
    return data


def read_alphas(values: Any, name: str, data: RegressionData) -> Floats:
    alphas = np.array(as_floats(values, name), ndmin=1)
    if alphas.ndim != 1 or not 0 < len(alphas) <= MAX_ALPHAS:
        raise ValueError(f"{name} must hold 1 to {MAX_ALPHAS} numbers; got shape {alphas.shape}.")
    if (is_invalid := ~((alphas >= 0) & (alphas < np.inf))).any():
        raise ValueError(f"{name} must lie in [0, inf); got {alphas[is_invalid][0]}.")
    if alphas.min() == 0 and data.n <= data.p:
        raise ValueError(
            f"{name} must be positive when the {data.p} coefficients are at least as many as the "
            f"{data.n} rows; got 0."
        )
    return alphas
