"""Reading a data matrix, and aligning results with its rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastrobust._utils.arrays import DROP_HINT, as_matrix, check_finite, column_names
from fastrobust._utils.options import check_choice
from fastrobust._utils.types import Floats, Mask
from fastrobust.covariance.scatter import Scatter


class CompleteRows(NamedTuple):
    x: Floats
    is_complete: Mask | None  # None if no row was dropped
    names: tuple[str, ...] | None

    def expand(self, values: Any, fill: Any = np.nan) -> Any:
        """Per-row values, with `fill` in the rows that were dropped."""
        if self.is_complete is None:
            return values
        expanded = np.full((len(self.is_complete), *values.shape[1:]), fill)
        expanded[self.is_complete] = values
        return expanded

    def align(self, fit: Scatter) -> Scatter:
        """The fit, with the caller's rows and column names."""
        if self.is_complete is None and self.names is None:
            return fit
        return replace(
            fit,
            distances=self.expand(fit.distances),
            support=self.expand(fit.support, False),
            initial=fit.initial and self.align(fit.initial),
            names=self.names,
        )


def read_rows(X: Any, missing: str) -> CompleteRows:
    check_choice("missing", missing, ("raise", "drop"))
    x, names = as_matrix(X, "X"), column_names(X)
    check_finite(x, "X", names, allow_missing=missing == "drop", remedy=DROP_HINT)
    if missing == "raise":
        return CompleteRows(x, None, names)
    is_complete = np.asarray(~np.isnan(x).any(axis=1))
    return CompleteRows(x[is_complete], is_complete, names)


def check_shape(shape: tuple[int, ...], min_rows: int, max_columns: int) -> None:
    n, k = shape
    if not 0 < k <= max_columns:
        raise ValueError(f"X must have from 1 to {max_columns} columns; got {k}.")
    if n < min_rows:
        hint = " For wide data, use mrcd or pca." if min_rows > k > 2 else ""
        raise ValueError(
            f"X must have at least {min_rows} complete rows for {k} columns; got {n}.{hint}"
        )


def check_spread(spread: float) -> None:
    if not spread < 1e150:
        raise ValueError(
            f"The covariance of X overflows float64: a column has a spread of {spread:.3g}, and "
            "the limit is 1e150. Rescale X."
        )


def standardize(x: Floats, centre: Floats, scale: float | Floats) -> Floats:
    """(x − centre) / scale, clipped so that sums of squares cannot overflow."""
    with np.errstate(over="ignore"):
        z = np.subtract(x, centre, order="C")
        z /= scale
    return z.clip(-1e100, 1e100, out=z)
