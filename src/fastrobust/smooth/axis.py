"""The x axis of a smoother, which may hold numbers or times."""

from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np

from fastrobust._utils.arrays import as_vector, check_finite, column_names
from fastrobust._utils.options import check_number
from fastrobust._utils.types import Floats
from fastrobust._utils.warnings import WeakSupportWarning, warn

type Length = float | timedelta | np.timedelta64


def _convert_to_times(values: Any) -> Any:
    """The values as datetime64, or None if they are not times."""
    if type(values) is np.ndarray and values.dtype == float:
        return None
    if hasattr(values, "iloc") or hasattr(values, "tz"):  # pandas, whose arrays may have a zone
        if getattr(getattr(values, "dtype", None), "kind", "") == "M":
            return values.to_numpy(dtype="datetime64[us]")
        if hasattr(values, "to_datetime64"):
            return np.atleast_1d(values.to_datetime64())
    array = np.atleast_1d(values)
    if array.dtype.kind == "O" and array.size and isinstance(array.flat[0], date):
        return array.astype("datetime64[us]")
    return array if array.dtype.kind == "M" else None


class Axis(NamedTuple):
    """Times are counted in seconds from an origin. For numbers there is none."""

    origin: np.datetime64 | None
    label: str

    @classmethod
    def from_values(cls, values: Any) -> Axis:
        times = _convert_to_times(values)
        present = [] if times is None else times[~np.isnat(times)]
        origin = present[0].astype("datetime64[us]") if len(present) else None
        return cls(origin, (column_names(values) or ["x"])[0])

    def read_numbers(self, values: Any, name: str) -> Floats:
        if self.origin is None:
            return as_vector(values if np.ndim(values) else [values], name)
        times = _convert_to_times(values)
        if times is None:
            dtype = np.asarray(values).dtype
            raise TypeError(f"{name} must hold times, as x does; got dtype {dtype}.")
        return as_vector((times - self.origin) / np.timedelta64(1, "s"), name)

    def read_points(self, values: Any, name: str) -> Floats:
        points = self.read_numbers(values, name)
        check_finite(points, name, allow_missing=True)
        return points

    def restore_type(self, numbers: Floats) -> Any:
        if self.origin is None:
            return numbers.copy()
        return self.origin + np.round(1e6 * numbers).astype("timedelta64[us]")

    def read_length(self, value: Any, name: str) -> float:
        """A bandwidth: a number, or on a time axis also a duration."""
        if self.origin is not None and isinstance(value, timedelta | np.timedelta64):
            value = float(np.timedelta64(value) / np.timedelta64(1, "s"))
        check_number(name, value)
        return float(value)


def make_even_grid(low: float, high: float, count: int) -> Floats:
    """numpy.linspace, in a third of the time."""
    grid = low + np.arange(count) * ((high - low) / (count - 1))
    grid[-1] = high
    return grid


def warn_of_nan(fitted: Floats, points: Floats, cause: str) -> None:
    nan_count = np.count_nonzero(np.isnan(fitted) & ~np.isnan(points))
    if nan_count:
        warn(
            f"The curve is NaN at {nan_count} of {len(points)} points, {cause}.", WeakSupportWarning
        )
