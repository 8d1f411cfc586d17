"""Options with a value for each row, such as `weights`, `offset`, `clusters` and `by`."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from fastrobust._utils.arrays import DROP_HINT, as_vector, check_finite, check_same_index
from fastrobust._utils.text_levels import describe_spelling_variants, normalise_spellings
from fastrobust._utils.types import Floats, Indices, Mask
from fastrobust._utils.warnings import RobustWarning, warn
lazy from fastrobust._utils.frames import ColumnSource, as_series

# From this many rows, NumPy strings are numbered through their hashes.
HASHED_ROW_COUNT = 1000


class Labels(NamedTuple):
    """A column of labels: `codes` index the sorted `levels`, and are -1 where one is missing."""

    codes: Indices
    levels: Any


class RowOptions(NamedTuple):
    """The options that were not None. A label option has one or more columns."""

    numbers: dict[str, Floats]
    labels: dict[str, list[Labels]]
    is_missing: Mask  # the rows at which any of them has no value


def read_labels(values: Any, name: str, row_count: int) -> Labels:
    """Number the distinct labels in one column. Blank text is missing."""
    if not isinstance(values, pd.Series) and type(values) is not np.ndarray:
        values = as_series(values, name)
    if values.shape != (row_count,):
        raise ValueError(
            f"{name} must hold one label for each of {row_count} rows; got shape {values.shape}."
        )
    codes, levels = _factorize(values)
    if levels.dtype.kind not in "OSUT":
        return Labels(codes, levels)
    texts = levels.tolist()
    if levels.dtype.kind in "OS" and pd.api.types.infer_dtype(levels) != "string":
        texts = [text.decode("latin-1") if type(text) is bytes else str(text) for text in texts]
    keys = normalise_spellings(texts)
    if variants := describe_spelling_variants(texts, keys):
        warn(f"{name} {variants}. They are treated as distinct.", RobustWarning)
    if "" in keys:
        is_kept = np.array(keys) != ""
        new_codes = np.append(np.where(is_kept, np.cumsum(is_kept) - 1, -1), -1)
        codes, levels = new_codes[codes], levels[is_kept]
    return Labels(codes, levels)


def _factorize(values: Any) -> Labels:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind == "i" and len(values):
        integers = np.asarray(values)
        low = int(integers.min())
        if int(integers.max()) - low < 2 * len(integers):  # a table is faster than hashing
            offsets = np.subtract(integers, low, dtype=np.intp)
            is_present = np.bincount(offsets) > 0
            levels = (np.flatnonzero(is_present) + low).astype(integers.dtype)
            return Labels((np.cumsum(is_present) - 1).take(offsets), levels)
    if values.dtype.kind == "U" and len(values) >= HASHED_ROW_COUNT:
        # pandas would create a Python string for each row, so number their hashes instead.
        characters = np.ascontiguousarray(values).view(np.uint32).reshape(len(values), -1)
        multipliers = np.cumprod(np.full(characters.shape[1], 0x9E3779B97F4A7C15, np.uint64))
        codes, hashes = pd.factorize(np.einsum("ij,j", characters, multipliers))
        rows = np.empty(len(hashes), np.intp)
        rows[codes] = np.arange(len(values))
        if np.array_equal(characters[rows].take(codes, axis=0), characters):  # no collision
            levels, ranks = np.unique(values[rows], return_inverse=True)
            return Labels(ranks[codes], levels)
    codes, levels = pd.factorize(values, sort=True)
    return Labels(codes, np.asarray(levels))


def _split_columns(values: Any, row_count: int) -> list[Any]:
    """One column, a matrix, a data frame, or a list of columns or of their names."""
    if isinstance(values, list | tuple) and len(values):
        if len(values) == row_count:
            is_nested = isinstance(values[0], list)
            return [list(column) for column in zip(*values, strict=True)] if is_nested else [values]
        is_column_list = all(isinstance(item, str) or np.ndim(item) for item in values)
        return list(values) if is_column_list else [values]
    if len(getattr(values, "shape", ())) != 2:
        return [values]
    if hasattr(values, "columns"):
        source = ColumnSource(values)
        return [source.get_column(name) for name in source.names]
    return list(np.asanyarray(values).T)


def list_column_names(options: Mapping[str, Any]) -> set[str]:
    """The strings by which the options may name columns of the data."""
    names: set[str] = set()
    for value in options.values():
        items = value if isinstance(value, list | tuple) else [value]
        texts = [item for item in items if isinstance(item, str)]
        if len(set(texts)) == len(texts):  # and so not a label for each row
            names.update(texts)
    return names


def read_row_options(
    numbers: Mapping[str, Any],
    labels: Mapping[str, Any],
    row_count: int,
    drop_missing: bool,
    indexed: Mapping[str, Any],
    get_column: Callable[[str], Any] | None = None,
) -> RowOptions:
    """Convert and check the options. Their pandas indexes must agree with those in `indexed`.

    With `get_column`, a string is the name of a column.
    """

    def resolve_column(name: str, values: Any) -> Any:
        if not isinstance(values, str):
            check_same_index(**indexed, **{name: values})
            return values
        if get_column is None:
            raise ValueError(
                f"{name} must hold a value for each of {row_count} rows; got {values!r}. A column "
                "name requires a formula."
            )
        return get_column(values)

    options = RowOptions({}, {}, np.zeros(row_count, bool))
    for name, values in numbers.items():
        if values is not None:
            options.numbers[name] = as_vector(resolve_column(name, values), name, row_count)
            check_finite(options.numbers[name], name, allow_missing=drop_missing, remedy=DROP_HINT)
            options.is_missing[np.isnan(options.numbers[name])] = True
    for name, values in labels.items():
        for column in () if values is None else _split_columns(values, row_count):
            codes, _ = read = read_labels(resolve_column(name, column), name, row_count)
            if not drop_missing and (codes < 0).any():
                raise ValueError(
                    f"{name} has a missing value at row {np.argmin(codes)}. {DROP_HINT}"
                )
            options.labels.setdefault(name, []).append(read)
            options.is_missing[codes < 0] = True
    return options
