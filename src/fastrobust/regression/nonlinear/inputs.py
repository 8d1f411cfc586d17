"""The arguments of `fit_nonlinear`, checked and converted."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np

from fastrobust._utils.arrays import as_floats, as_vector, check_finite, column_names
from fastrobust._utils.options import check_choice
from fastrobust._utils.types import Floats, Mask


def is_table(x: Any) -> bool:
    return isinstance(x, Mapping) or hasattr(x, "columns")


def read_x(x: Any) -> Any:
    """A float array for numbers, a copy for a table, and any other object as it is."""
    if is_table(x):
        return deepcopy(x)
    if isinstance(x, list | tuple | np.ndarray | range) or np.isscalar(x):
        return as_floats(x, "x").copy()
    if hasattr(x, "__array__") and np.asarray(x).dtype.kind in "fiub":
        return as_floats(x, "x").copy()
    return x


def find_missing_rows(x: Any, values: Floats) -> Mask:
    """The rows with a NaN in x. In a table it must also make the model's `values` NaN."""
    row_count = len(values)
    missing = np.zeros(row_count, bool)
    if isinstance(x, np.ndarray) and row_count in (x.shape[:1] + x.shape[-1:]):
        row_axis = -1 if x.shape[-1] == row_count else 0
        return np.isnan(np.moveaxis(x, row_axis, 0)).reshape(row_count, -1).any(axis=1)
    if is_table(x) and np.isnan(values).any():
        for name in x if isinstance(x, Mapping) or hasattr(x, "iloc") else column_names(x) or ():
            with suppress(TypeError, ValueError):  # text, or a constant of the model
                missing |= np.isnan(as_vector(x[name], "x", row_count))
    return missing & np.isnan(values)


def read_parameter_names(model: Callable[..., Any], count: int | None) -> tuple[str, ...]:
    if not callable(model):
        raise TypeError(f"model must be a function of (x, *parameters); got {model!r}.")
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    parameters = inspect.signature(model, annotation_format=Format.STRING).parameters.values()
    names = tuple(each.name for each in parameters if each.kind in positional)[1:]
    if count is None:
        if not names:
            raise ValueError("p0 is required, because model does not name its parameters.")
        return names
    if count == 0:
        raise ValueError("p0 must have at least 1 value; got 0.")
    return names[:count] if len(names) >= count else tuple(f"p{j}" for j in range(count))


def read_bounds(bounds: Any, names: tuple[str, ...]) -> tuple[Floats, Floats]:
    if bounds is None:
        return np.full(len(names), -np.inf), np.full(len(names), np.inf)
    pair = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    try:
        lower, upper = (np.full(len(names), as_floats(each, "bounds")) for each in pair)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"bounds must be (lower, upper), each with 1 or {len(names)} numbers; got {bounds!r}."
        ) from error
    for name, low, high in zip(names, lower, upper, strict=True):
        if not low < high:
            raise ValueError(f"bounds must have lower < upper; got ({low}, {high}) for {name}.")
    return lower, upper


def read_start(p0: Floats | None, lower: Floats, upper: Floats, names: tuple[str, ...]) -> Floats:
    """`p0`; by default 1, or midway between two bounds, or 1 inside a single bound."""
    if p0 is None:
        has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
        low, high = np.where(has_lower, lower, 0), np.where(has_upper, upper, 0)
        cases = [has_lower & has_upper, has_lower, has_upper]
        return np.select(cases, [low / 2 + high / 2, low + 1, high - 1], 1.0)
    check_finite(p0, "p0")
    for name, value, low, high in zip(names, p0, lower, upper, strict=True):
        if not low <= value <= high:
            raise ValueError(f"p0 must lie within bounds; got {name}={value} for [{low}, {high}].")
    return p0.copy()


def read_jac(jac: Any) -> Callable[..., Any] | None:
    """The function, or None for finite differences."""
    if jac is None or callable(jac):
        return jac
    check_choice("jac", jac, ("2-point", "3-point", "cs"))
    return None
