"""Compute one factor of a formula on every row, and check that new rows can be computed alike."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues
from formulaic.utils.layered_mapping import LayeredMapping
from formulaic.utils.stateful_transforms import stateful_eval

from fastrobust._utils.arrays import as_floats
from fastrobust._utils.namespace import capture_variables
from fastrobust._utils.series import ArithmeticSeries, align_rows, as_nullable, is_permutation
from fastrobust._utils.text_levels import check_text_columns
from fastrobust._utils.types import Mask
from fastrobust.formula.parsing import Expression
from fastrobust.formula.transforms import FUNCTIONS, R_EQUIVALENTS, Categorical

# With no operator and no nested call, so that no comparison can hide a NaN that arises within it.
_SINGLE_CALL = re.compile(r"\w+\((?:[\w\s.,'\"`]|=(?!=))*\)")

type Columns = Mapping[str, pd.Series]


class Factor:
    """An expression, the data `columns` that it reads, and the `state` that it learns in a fit."""

    def __init__(self, expression: Expression, columns: tuple[str, ...], index: pd.Index) -> None:
        self.expression, self.columns = expression, columns
        self.state: dict[str, Any] = {}
        self.namespace = capture_variables(expression.variables - {*columns} | expression.functions)
        for name, value in list(self.namespace.items()):
            if name in expression.functions and not callable(value):
                del self.namespace[name]  # as in R, only a function can hide a function
            elif isinstance(value, pd.Series | pd.DataFrame) and is_permutation(value.index, index):
                self.namespace[name] = value.reindex(index)

    def _compute_value(self, columns: Columns, index: pd.Index) -> Any:
        text, is_column, _, functions = self.expression
        if is_column:
            return _normalise_value(columns[text], index)
        # Integers overflow in a power, but are exact as labels.
        integer_type, data = "Int64" if functions & {"C", "factor", "hashed"} else float, {}
        for name in self.columns:
            dtype = integer_type if columns[name].dtype.kind in "iu" else None
            column = ArithmeticSeries(columns[name], dtype=dtype, copy=True)
            data[name] = data[unicodedata.normalize("NFKC", name)] = column  # as Python spells it
            if name in functions:  # C(C), where the data have a column C
                text = re.sub(rf"(?<![\w.'\"`]){name}(?![\w('\"`])", f"Q({name!r})", text)
        layer = LayeredMapping({name: data[name] for name in data.keys() - functions}, name="data")
        scope = LayeredMapping(layer, self.namespace, {"Q": data.__getitem__}, FUNCTIONS)
        with np.errstate(all="ignore"):
            return _normalise_value(stateful_eval(text, scope, None, self.state, None), index)

    def _is_transform_of_complete_columns(self, columns: Columns) -> bool:
        """Whether it is one built-in function of columns and constants, with no missing input."""
        text, _, variables, functions = self.expression
        is_built_in = functions <= FUNCTIONS.keys() - self.namespace.keys()
        return (
            is_built_in
            and variables <= {*self.columns}
            and _SINGLE_CALL.fullmatch(text) is not None
            and not any(columns[name].hasnans for name in self.columns)
        )

    def evaluate(self, columns: Columns, index: pd.Index) -> tuple[Any, Mask]:
        """The value, and the rows at which it is missing."""
        text, is_column, variables, functions = self.expression
        try:
            value = self._compute_value(columns, index)
        except Exception as error:
            if isinstance(error, TypeError | ValueError):
                check_text_columns({name: columns[name] for name in self.columns})
            unknown = R_EQUIVALENTS.keys() & variables.union(functions) - {*self.columns}
            hints = "".join(f" For R's {name}, use {R_EQUIVALENTS[name]}." for name in unknown)
            raise ValueError(f"Cannot evaluate {text}: {str(error).rstrip('.')}.{hints}") from error
        outputs = split_columns(value)
        if not (is_column or self._is_transform_of_complete_columns(columns)):
            # pd.NA propagates through a comparison, as R's NA does.
            inputs = {name: as_nullable(columns[name]) for name in self.columns}
            try:
                outputs += split_columns(self._compute_value(inputs, index))
            except Exception:  # it cannot handle pd.NA, so it has no rule for a missing value
                outputs += inputs.values()
        return value, np.logical_or.reduce([np.asarray(pd.isna(column)) for column in outputs])

    def is_row_wise(self, columns: Columns, value: Any, row_count: int) -> bool:
        """Whether runs of rows, taken alone, give the same values or (as a lag does) none.

        The runs hold each column's extremes and first missing value, where a statistic such as a
        mean, a rank or a quantile changes most.
        """
        if self.expression.is_column or row_count == 1:
            return True
        length = min(row_count // 2, 1000)
        runs = {(row_count - length, length)}
        for column in map(columns.__getitem__, self.columns):
            keys = column.to_numpy() if column.dtype == float else column.factorize(sort=True)[0]
            runs |= {(np.fmin(keys, np.inf).argmin(), 1), (np.fmax(keys, -np.inf).argmax(), 1)}
            runs.add((min(keys.argmin(), row_count - length), length))
        for start, size in runs:
            rows, index = slice(start, start + size), pd.RangeIndex(size)
            inputs = {name: columns[name].iloc[rows].set_axis(index) for name in self.columns}
            try:
                actual = split_columns(self._compute_value(inputs, index))
                pairs = list(zip(split_columns(value), actual, strict=True))
            except Exception:
                return False
            if not all(_is_reproduced(whole, rows, part) for whole, part in pairs):
                return False
        return True


def _is_reproduced(whole: Any, rows: slice, part: Any) -> bool:
    has_value = ~pd.isna(part)
    expected, actual = np.asarray(whole[rows][has_value]), np.asarray(part[has_value])
    if np.array_equal(expected, actual):
        return True
    if expected.dtype == actual.dtype == float:
        rounding = 1e-12 * np.nan_to_num(np.abs(np.asarray(whole)), posinf=0).max()
        return np.allclose(actual, expected, rtol=1e-9, atol=rounding)
    return False


def _normalise_value(value: Any, index: pd.Index) -> Any:
    """A float vector, a Categorical, or several columns in a form that formulaic takes."""
    if isinstance(value, Categorical):
        value = value._replace(labels=pd.Categorical(align_rows(value.labels, index)))
    elif not isinstance(value, FactorValues | dict):
        value = align_rows(value if np.ndim(value) else np.full(len(index), float(value)), index)
        if np.ndim(value) == 1 and (value := pd.Series(value).infer_objects()).dtype.kind == "O":
            value = Categorical(pd.Categorical(value), {} if value.dtype == "category" else None)
        elif np.ndim(value) == 1:
            value = as_floats(value, "it")
    if any(np.shape(column) != (len(index),) for column in split_columns(value)):
        raise ValueError(f"expected one value for each of {len(index)} rows")
    return value


def split_columns(value: Any) -> list[Any]:
    if isinstance(value, dict | pd.DataFrame):
        return [column for _, item in value.items() for column in split_columns(item)]
    if isinstance(value, Categorical):
        return [value.labels]
    return list(np.atleast_2d(np.asarray(value).T))
