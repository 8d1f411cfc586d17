"""Fits of y = offset + X @ coef + error."""

from dataclasses import fields, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from fastrobust._utils.arrays import as_vector, check_finite, check_same_index, row_as_frame
from fastrobust._utils.frozen import freeze
from fastrobust._utils.types import Floats
from fastrobust.regression.data import RegressionData
from fastrobust.regression.methods.base import Method
from fastrobust.regression.methods.glm import GLM
from fastrobust.regression.results.fit import Fit
from fastrobust.regression.variance import CovarianceOption
lazy from fastrobust._utils.frames import ColumnSource


def attach_offset(
    sample: RegressionData, method: Method, option: Any, values: Floats
) -> RegressionData:
    """Store the `values` of the caller's `offset` option. A linear model fits y less them."""
    offset = freeze(values.copy())
    sample = replace(sample, offset_column=option if isinstance(option, str) else None)
    if isinstance(method, GLM):
        return replace(sample, link_offset=offset)
    return replace(sample, y=sample.y - offset, offset=offset)


def read_new_column(sample: RegressionData, X: Any, name: str) -> Any:
    """A column of new rows, for an option that named one."""
    assert sample.encoding is not None
    return ColumnSource(row_as_frame(X, [*sample.encoding.dtypes, name])).get_column(name)


def read_new_offset(sample: RegressionData, X: Any, offset: Any, row_count: int) -> Floats:
    """The offset for a prediction at `X`, or at the fitted rows if `X` is None."""
    stored = sample.link_offset if sample.offset is None else sample.offset
    if stored is None:
        if offset is not None:
            raise ValueError("offset applies only to a fit that was given offset=.")
        return np.zeros(row_count)
    if offset is None and X is None:
        return stored
    if offset is None and (offset := sample.offset_column) is None:
        raise ValueError("The fit had an offset, so predict requires offset= for new rows.")
    if isinstance(offset, str) and X is not None and sample.encoding is not None:
        offset = read_new_column(sample, X, offset)
    elif np.isscalar(offset):
        offset = np.full(row_count, offset)
    check_same_index(X=X, offset=offset)
    values = as_vector(offset, "offset", row_count)
    check_finite(values, "offset", allow_missing=True)
    return values


class OffsetFit(Fit):
    """A `Fit` whose fitted values and predictions include the `offset` given to `fr.fit`."""

    __slots__ = ()

    @cached_property
    def r_squared(self) -> float:
        """As `Fit.r_squared`, for the response less the offset."""
        net = replace(self, fitted=self._sample.subtract_offset(self.fitted))
        return super(OffsetFit, net).r_squared

    def predict(
        self,
        X: Any = None,
        *,
        interval: Literal["confidence", "prediction"] | None = None,
        level: float = 0.95,
        weights: Any = None,
        cov: CovarianceOption | None = None,
        offset: Any = None,
    ) -> Floats:
        """As `Fit.predict`, plus the offset.

        `offset` is one number or has one for each new row. It is required with `X`, unless the
        fit's `offset` named a column, which is then read from `X`.
        """
        result = super().predict(X, interval=interval, level=level, weights=weights, cov=cov)
        return (result.T + read_new_offset(self._sample, X, offset, len(result))).T


def add_offset(fit: Fit) -> Fit:
    """Convert a fit to `sample.y` into a fit to the caller's response."""
    if fit._sample.offset is None:
        return fit
    values = {field.name: getattr(fit, field.name) for field in fields(fit)}
    values["fitted"] = fit.fitted + fit._sample.offset
    values["initial"] = fit.initial and add_offset(fit.initial)
    return OffsetFit(**values)
