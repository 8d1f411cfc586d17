"""Give pandas Series the dtype, the row order and the arithmetic that an expression expects."""

from typing import Any

import pandas as pd


class ArithmeticSeries(pd.Series):  # type: ignore[misc]
    """A Series in which booleans add up as 0 and 1, as in R. In pandas, True + True is True."""

    @property
    def _constructor(self) -> type:
        return ArithmeticSeries

    def __add__(self, other: Any) -> Any:
        return pd.Series.__add__(self * 1 if self.dtype.kind == "b" else self, other)

    def __sub__(self, other: Any) -> Any:
        return pd.Series.__sub__(self * 1 if self.dtype.kind == "b" else self, other)


def as_nullable(column: pd.Series) -> pd.Series:
    """The column in a dtype whose comparisons propagate a missing value. NaN > 0 is False."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.astype(object).convert_dtypes() if column.hasnans else column
    if column.dtype.kind in "mM" and not column.hasnans:
        return column
    dtypes = {"f": "Float64", "b": "boolean", "i": "Int64", "u": "UInt64"}
    return column.astype(dtypes.get(column.dtype.kind, "string"))


def is_permutation(first: pd.Index, second: pd.Index) -> bool:
    is_unique = len(first) == len(second) and first.is_unique and second.is_unique
    return bool(is_unique and first.isin(second).all())


def align_rows(value: Any, index: pd.Index) -> Any:
    """Put a pandas object in the order of `index`. One with a default index matches by position."""
    if not isinstance(value, pd.Series | pd.DataFrame) or value.index.equals(index):
        return value
    if not value.index.equals(pd.RangeIndex(len(index))):
        return value.reindex(index) if len(value) >= len(index) else value
    if is_permutation(value.index, index):
        raise ValueError("its pandas index is not in the order of the data; return an array")
    return value


def check_known_levels(labels: Any, levels: Any, name: str) -> None:
    if unseen := set(pd.unique(labels).tolist()).difference(levels):
        raise ValueError(f"Factor {name!r} has levels that the fit never saw: {unseen}.")


def restore_dtype(column: pd.Series, dtype: Any, name: str) -> pd.Series:
    """Convert a column of new rows to the `dtype` that it had in a fit."""
    if isinstance(dtype, pd.CategoricalDtype):
        check_known_levels(column.dropna(), dtype.categories, name)
        return pd.Series(pd.Categorical(column.astype(object), dtype=dtype))
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object).infer_objects()
    if dtype == "str" or not column.count():
        return column.astype(dtype if dtype.kind in "OmM" else float)
    if dtype.kind == "b" and column.dropna().isin([0, 1]).all():
        return column.astype("boolean" if column.hasnans else bool)
    if column.dtype.kind == dtype.kind:
        return column
    if dtype.kind in "fiu" and column.dtype.kind in "fiub":
        return column.astype(float) if dtype.kind == "f" else (column * 1).convert_dtypes()
    raise ValueError(f"Column {name!r} has dtype {column.dtype}, but had {dtype} in the fit.")
