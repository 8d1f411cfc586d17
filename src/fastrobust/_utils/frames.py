"""Read the columns of any data frame or mapping as pandas Series."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from fastrobust._utils.arrays import check_same_index, is_float32
from fastrobust._utils.tables import format_list
from fastrobust._utils.types import Indices


class ColumnSource:
    """The columns of `data` by name. Only those that are read are converted."""

    def __init__(self, data: Any) -> None:
        self._get: Callable[[Any], Any]
        if isinstance(data, Mapping):
            check_same_index(**{str(name): values for name, values in data.items()})
            self._get, keys = data.__getitem__, list(data)
        elif isinstance(data, pd.DataFrame):
            self._get, keys = data.__getitem__, data.columns.tolist()
        else:
            frame = nw.from_native(data, eager_only=True, pass_through=True)
            if not isinstance(frame, nw.DataFrame):
                raise TypeError(
                    "A formula requires a data frame or a mapping of columns; got "
                    f"{type(data).__name__}."
                )
            self._get, keys = frame.get_column, frame.columns
        self.has_float32 = False  # among the columns that have been read
        self.names = {str(key): key for key in keys}
        if len(self.names) < len(keys):
            duplicate = Counter(map(str, keys)).most_common(1)[0][0]
            raise ValueError(f"Two columns are named {duplicate!r}.")

    def match_names(self, identifiers: Collection[str]) -> tuple[str, ...]:
        """The columns among `identifiers`, which Python may have normalised, as µ to μ."""
        if all(map(str.isascii, identifiers)):
            return tuple(sorted(name for name in identifiers if name in self.names))
        forms = ({name, unicodedata.normalize("NFKC", name)} for name in self.names)
        return tuple(n for n, f in zip(self.names, forms, strict=True) if f & set(identifiers))

    def get_column(self, name: str) -> Any:
        """The column as the caller holds it."""
        if name not in self.names:
            available = format_list(list(map(repr, self.names)))
            raise ValueError(f"The data have no column {name!r}, only {available}.")
        column = self._get(self.names[name])
        return column.to_native() if isinstance(column, nw.Series) else column

    def read_columns(self, names: Iterable[str]) -> tuple[dict[str, pd.Series], pd.Index]:
        """Those columns, and the row index that they share."""
        names = list(names) or list(self.names)[:1]
        originals = {name: self.get_column(name) for name in names}
        self.has_float32 |= any(map(is_float32, originals.values()))
        columns = {name: read_column(raw, f"Column {name!r}") for name, raw in originals.items()}
        lengths = {len(column): name for name, column in columns.items()}
        if len(lengths) > 1:
            sizes = ", ".join(f"{name!r} has {length}" for length, name in lengths.items())
            raise ValueError(f"The columns must have the same number of rows, but {sizes}.")
        default = pd.RangeIndex(max(lengths, default=0))
        indexes = (column.index for column in columns.values())
        index = next((index for index in indexes if not index.equals(default)), default)
        return {
            name: column if column.index.equals(index) else column.set_axis(index)
            for name, column in columns.items()
        }, index


def as_series(values: Any, name: str) -> pd.Series:
    """One column of any library, with its categories, missing values and large integers intact."""
    if isinstance(values, pd.Series):
        return values
    if isinstance(values, list | tuple):  # NumPy would turn a NaN among strings into "nan"
        return pd.Series(values, dtype=object)
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return _convert_narwhals_series(series)
    if hasattr(values, "to_pylist"):  # an Arrow array, which narwhals takes only in chunks
        return pd.Series(pd.arrays.ArrowExtensionArray(values))
    if isinstance(values, np.ma.MaskedArray):
        return pd.Series(values.tolist(), dtype=object)
    if not isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        values = np.atleast_1d(values)
    if values.ndim != 1:
        raise ValueError(f"{name} must have one dimension; got shape {values.shape}.")
    return pd.Series(values)


def _index_texts(series: nw.Series[Any]) -> tuple[list[Any], Indices]:
    """The distinct texts and then None, and each row's index in that list.

    This avoids a Python object for each row.
    """
    series = series.cast(nw.String)
    texts = series.drop_nulls().unique().to_list()
    if not texts:
        return [None], np.zeros(len(series), np.intp)
    indices = series.replace_strict(texts, range(len(texts)), return_dtype=nw.Int64)
    return [*texts, None], indices.fill_null(len(texts)).to_numpy()


def _convert_narwhals_series(series: nw.Series[Any]) -> pd.Series:
    if series.dtype in (nw.Categorical, nw.Enum) and len(series):
        is_ordered = nw.is_ordered_categorical(series)
        categories = series.cat.get_categories()
        levels = categories.to_list() if is_ordered else None
        if categories.dtype != nw.String:
            return pd.Series(pd.Categorical(series.to_list(), levels, ordered=is_ordered))
        texts, indices = _index_texts(series)
        return pd.Series(pd.Categorical(texts, levels, ordered=is_ordered).take(indices))
    if series.dtype == nw.String:
        texts, indices = _index_texts(series)
        return pd.Series(pd.array(texts, "str").take(indices))
    if series.dtype.is_integer() and series.null_count():  # float64 would merge large integers
        return pd.Series(pd.array(series.to_list()))
    return pd.Series(series.to_numpy())


def read_column(values: Any, name: str) -> pd.Series:
    """One column as float64, integers, booleans, times, categories or str. Blank text is NaN."""
    column = as_series(values, name)
    if isinstance(column.dtype, pd.ArrowDtype):
        arrow = nw.from_native(column.array.__arrow_array__(), series_only=True)
        column = _convert_narwhals_series(arrow).set_axis(column.index)
    if column.dtype == np.float64:
        return column.rename(None)
    if isinstance(column.dtype, pd.CategoricalDtype):
        blanks = _list_blanks(column.cat.categories)
        return column.cat.remove_categories(blanks) if blanks else column
    if column.dtype.kind == "O" and (blanks := _list_blanks(column.unique())):
        column = column.mask(column.isin(blanks))
    match pd.api.types.infer_dtype(column) if column.count() else "empty":
        case "empty":
            return pd.Series(np.nan, column.index)
        case "floating" | "mixed-integer-float" | "integer-na" | "decimal":
            return pd.Series(column.to_numpy(float, na_value=np.nan), column.index, copy=False)
        case "integer" if column.dtype.kind == "O":
            return column.convert_dtypes()
        case "boolean":
            return column.astype("boolean" if column.hasnans else bool)
        case "date" | "datetime":
            return pd.to_datetime(column)
        case "timedelta":
            return pd.to_timedelta(column)
        case "integer" | "datetime64" | "timedelta64" | "period" | "interval" | "complex":
            return column
    return column.astype("str")


def _list_blanks(labels: Any) -> list[Any]:
    return [label for label in labels.tolist() if isinstance(label, str) and not label.strip()]
