"""From data as users hold it to float64 arrays, in which NaN marks a missing value."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
lazy import narwhals.stable.v2 as nw

from fastrobust._utils.types import Floats

FLOAT = np.dtype(np.float64)
FLOAT32 = np.dtype(np.float32)
MAX_ROWS = 2**31 - 1
MAX_COLUMNS = 5000
DROP_HINT = 'Pass missing="drop" to leave such rows out.'
_MISSING_TYPES = frozenset({"NoneType", "NAType", "NaTType", "MaskedConstant"})
_PLAIN_TYPES = frozenset({float, int, bool, np.float64, np.int64, type(None)})  # NumPy casts these


def as_floats(values: Any, name: str, *, keep_float32: bool = False) -> Floats:
    """The values as aligned float64, copied only if need be.

    With `keep_float32`, values that are all float32 stay so.
    """
    if type(values) is np.ndarray and values.dtype is FLOAT and values.flags.aligned:
        return values
    if hasattr(values, "iloc"):
        return _from_pandas(values, name, keep_float32)
    if hasattr(values, "toarray"):
        raise TypeError(f"{name} is a sparse matrix; pass {name}.toarray().")
    if hasattr(values, "schema"):
        _check_schema(values, name)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular: its rows differ in length.") from error
    if array.dtype.kind == "O":
        array = _from_objects(array, name)
    elif array.dtype.kind not in "fiub":
        raise TypeError(_describe_non_numeric(name, array.dtype.kind, array.dtype))
    floats = np.require(array, FLOAT32 if keep_float32 and array.dtype == FLOAT32 else FLOAT, "A")
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, floats)
    return floats


def _describe_non_numeric(name: str, kind: str, dtype: object) -> str:
    if kind in "mM":
        return (
            f"{name} holds dates or durations; convert them to numbers, in a unit of your choice."
        )
    if kind in "OSUT":
        return f"{name} holds text or categories; convert it to numbers, or to indicator columns."
    return f"{name} must hold real numbers, not {dtype}."


def _check_schema(table: Any, name: str) -> None:
    """Polars would convert times to counts of whichever unit each column happens to have."""
    frame = nw.from_native(table, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame; pass {name}.collect().")
    for label, dtype in frame.schema.items() if isinstance(frame, nw.DataFrame) else ():
        if not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Unknown)):
            kind = "M" if dtype.is_temporal() else "V" if dtype.is_nested() else "O"
            raise TypeError(_describe_non_numeric(f"column {label!r} of {name}", kind, dtype))


def _from_pandas(table: Any, name: str, keep_float32: bool) -> Floats:
    columns = list(table.dtypes.items()) if table.ndim == 2 else [(None, table.dtype)]
    if keep_float32 and all(dtype == FLOAT32 for _, dtype in columns):
        return np.require(table.to_numpy(), FLOAT32, "A")
    for index, (label, dtype) in enumerate(columns):
        where = name if label is None else f"column {label!r} of {name}"
        if dtype == np.dtype(object):
            _from_objects(np.asarray(table if label is None else table.iloc[:, index]), where)
        elif dtype.kind not in "fiub":
            raise TypeError(_describe_non_numeric(where, dtype.kind, dtype))
        elif isinstance(dtype, np.dtype):
            continue
        table = table.mask(table.isna(), np.nan) if dtype.kind == "O" else table
    return table.to_numpy(dtype=FLOAT, na_value=np.nan)


def _from_objects(array: Any, name: str) -> Floats:
    if set(map(type, array.flat)) <= _PLAIN_TYPES:
        return np.asarray(array, FLOAT)
    floats = np.empty(array.shape)
    for index, value in np.ndenumerate(array):
        if type(value).__name__ in _MISSING_TYPES:
            floats[index] = np.nan
        elif hasattr(value, "__float__") and not isinstance(value, str | np.complexfloating):
            floats[index] = value
        elif not index:
            raise TypeError(f"{name} must be an array of numbers, not {type(value).__name__}.")
        else:
            raise TypeError(
                f"{name} holds {value!r} at {describe_location(index)}, which is not a number."
            )
    return floats


def describe_location(index: Sequence[int], columns: Sequence[str] | None = None) -> str:
    if len(index) != 2:
        return f"row {index[0]}" if len(index) == 1 else f"position {tuple(map(int, index))}"
    label = "" if columns is None else f" ({columns[index[1]]!r})"
    return f"row {index[0]}, column {index[1]}{label}"


def as_vector(values: Any, name: str, length: int | None = None) -> Floats:
    """A contiguous vector. One column of a matrix will do."""
    vector = as_floats(values, name)
    if vector.ndim != 1:
        if vector.ndim != 2 or vector.shape[1] != 1:
            raise ValueError(f"{name} must be one column of numbers, not of shape {vector.shape}.")
        vector = vector[:, 0]
    if length is not None and len(vector) != length:
        raise ValueError(f"{name} has {len(vector)} rows, but {length} were expected.")
    return np.ascontiguousarray(vector)


def as_matrix(values: Any, name: str, *, keep_float32: bool = False) -> Floats:
    """A matrix in any layout. A vector is one column."""
    matrix = as_floats(values, name, keep_float32=keep_float32)
    if matrix.ndim == 1:
        matrix = matrix[:, None]
    if matrix.ndim != 2:
        raise ValueError(f"{name} must have one or two dimensions, not shape {matrix.shape}.")
    if len(matrix) > MAX_ROWS:
        raise ValueError(f"{name} has {len(matrix)} rows, and the limit is {MAX_ROWS}.")
    return matrix


def _get_labels(table: Any, axis: int) -> Any:
    """The pandas index of a pandas or xarray object along `axis`, or None."""
    if hasattr(table, "iloc"):
        return table.axes[axis] if axis < table.ndim else None
    is_xarray = hasattr(table, "indexes") and axis < getattr(table, "ndim", 0)
    return table.indexes.get(table.dims[axis]) if is_xarray else None


def get_row_labels(*tables: Any) -> Any:
    """The pandas index of the first of `tables` that has one, or None."""
    return next((index for t in tables if (index := _get_labels(t, 0)) is not None), None)


def column_names(table: Any) -> tuple[str, ...] | None:
    """The names that a data frame, a labelled array or a series gives its columns."""
    names = _get_labels(table, 1)
    if names is None and not hasattr(table, "iloc"):
        names = getattr(table, "column_names", None) or getattr(table, "columns", None)
    if names is None:
        name = getattr(table, "name", None)
        is_one_column = getattr(table, "shape", ())[1:] in ((), (1,))
        return (name,) if isinstance(name, str) and name and is_one_column else None
    return tuple(map(str, names))


def row_as_frame(table: Any, names: Sequence[str]) -> Any:
    """A pandas Series that is labelled by those names is one row of a data frame."""
    if not hasattr(table, "iloc") or table.ndim != 1:
        return table
    # With one name, an integer label is more likely the index of one column than a row's label.
    has_all = len(table) >= len(names) > 1 and set(names) <= set(map(str, table.index))
    is_row = has_all or any(name in table.index for name in names)
    return table.to_frame().T if is_row else table


def match_columns(table: Any, columns: tuple[str, ...] | None, name: str) -> Any:
    """New rows, with the columns that a fit had and in their order, if both have names."""
    if not columns:
        return table
    table = row_as_frame(table, columns)
    given = column_names(table)
    if not given or given == columns or len(table.shape) == 1:
        return table
    given_counts, fitted_counts = Counter(given), Counter(columns)
    for column in columns:
        if column not in given_counts:
            raise ValueError(f"{name} lacks the column {column!r}, which the fit had.")
        if given_counts[column] > 1 or fitted_counts[column] > 1:
            raise ValueError(
                f"Two columns are named {column!r}, so {name} cannot be matched by name. Pass "
                f"{name}.to_numpy() to match columns by position."
            )
    if hasattr(table, "select") and not hasattr(table, "iloc"):
        return table.select(columns)
    return getattr(table, "iloc", table)[:, [given.index(column) for column in columns]]


def check_same_index(**tables: Any) -> None:
    """Rows are matched by position, which would be wrong if pandas or xarray labels disagree."""
    labels = ((name, _get_labels(table, 0)) for name, table in tables.items())
    indexed = [(name, index) for name, index in labels if index is not None]
    for name, index in indexed[1:]:
        first_name, first = indexed[0]
        if len(index) == len(first) and not index.equals(first):
            raise ValueError(
                f"{first_name} and {name} have different pandas indexes. Align them, or pass "
                f"{name}.to_numpy() to match rows by position."
            )


def is_float32(values: Any) -> bool:
    """Whether an array, or any column of a data frame, is stored as float32."""
    if isinstance(values, np.ndarray):
        return values.dtype.char == "f"
    if hasattr(values, "iloc") and values.ndim == 2:
        dtypes = set(values.dtypes)
    elif hasattr(values, "schema") and not hasattr(values, "iloc"):
        schema = values.schema
        dtypes = set(schema.values() if isinstance(schema, Mapping) else schema.types)
    else:
        dtypes = {getattr(values, "dtype", None) or getattr(values, "type", None)}
    return any(str(dtype) in ("float32", "Float32", "float", "float[pyarrow]") for dtype in dtypes)


def check_finite(
    array: Floats,
    name: str,
    columns: Sequence[str] | None = None,
    *,
    allow_missing: bool = False,
    remedy: str = "Drop or fill that row.",
) -> None:
    if np.count_nonzero(np.isfinite(array)) == array.size:
        return
    bad = np.isinf(array) if allow_missing else ~np.isfinite(array)
    if np.count_nonzero(bad):
        index = np.unravel_index(np.argmax(bad), array.shape)
        where = describe_location([int(k) for k in index], columns)
        if np.isinf(array[index]):
            raise ValueError(f"{name} is infinite at {where}. Drop or correct that row.")
        raise ValueError(f"{name} has a missing value (NaN) at {where}. {remedy}")


def compute_weighted_median(values: Floats, counts: Floats) -> float:
    """The median of the values, each repeated by its count."""
    margin = 0.25 / counts.sum()
    middle = np.quantile(
        values, [0.5 - margin, 0.5 + margin], weights=counts, method="inverted_cdf"
    )
    return float(middle.mean())
