"""Design rows averaged over a grid of factor levels, which define the marginal means."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastrobust._utils.tables import format_list
from fastrobust._utils.types import Floats
from fastrobust.formula.encoding import Encoding
from fastrobust.regression.methods.base import Capability
from fastrobust.regression.results.estimates import Estimates

MAX_GRID_CELLS = 10**8  # rows times coefficients


class _Axis(NamedTuple):
    """One dimension of the grid: its levels, and the data values that produce each."""

    levels: Sequence[Any]
    columns: dict[str, Sequence[Any]]


class MeanRows(NamedTuple):
    matrix: Floats  # a row for each combination of levels, the last factor varying fastest
    levels: list[Sequence[Any]]  # of each requested factor
    description: str  # of how the other variables were treated


def get_encoding(fit: Estimates) -> Encoding:
    if fit._sample.encoding is None:
        raise ValueError("Marginal means require a fit of a formula; this fit has arrays.")
    return fit._sample.encoding


def _create_factor_axis(encoding: Encoding, factor: str, values: Any) -> _Axis:
    columns = encoding.reference.level_values.get(factor)
    if not columns:
        raise ValueError(f"Marginal means require the factor {factor} to be a column of the data.")
    name = next(iter(columns))
    is_plain = factor == name or re.match(rf"(C|factor)\(`?{re.escape(name)}`?[,)]", factor)
    others = (t for t in encoding.terms.values() if factor not in t.factors)
    if not is_plain and any(term.variables & columns.keys() for term in others):
        raise ValueError(f"{factor} shares a column with another term, so they form no grid.")
    observed = next(iter(columns.values()))
    levels = [level for level in encoding.levels[factor] if level in observed]
    if values is not None:
        if unknown := [value for value in values if value not in levels]:
            raise ValueError(
                f"at gives {factor} the level {unknown[0]!r}; it has {format_list(levels)}."
            )
        levels = values
    return _Axis(levels, {name: [c[level] for level in levels] for name, c in columns.items()})


def _create_axes(encoding: Encoding, at: Mapping[str, Any]) -> dict[str, _Axis]:
    """An axis for each categorical factor, and for each other data column."""
    requested = {
        resolve_factor(encoding, name, "at"): np.atleast_1d(np.array(values, object)).tolist()
        for name, values in at.items()
    }
    if not all(requested.values()):
        raise ValueError(f"at must give each variable one or more values; got {at!r}.")
    axes = {f: _create_factor_axis(encoding, f, requested.get(f)) for f in encoding.levels}
    assigned = [name for axis in axes.values() for name in axis.columns]
    if repeated := [name for name in assigned if assigned.count(name) > 1]:
        raise ValueError(f"Two factors read the column {repeated[0]!r}, so they form no grid.")
    for name, dtype in encoding.dtypes.items():
        if name not in assigned:
            default = [False, True] if dtype.kind == "b" else [encoding.reference.centres[name]]
            values = requested.get(name, default)
            axes[name] = _Axis(values, {name: values})
    return axes


def resolve_factor(encoding: Encoding, name: str, parameter: str) -> str:
    """The axis that `name` denotes: a factor as the formula writes it, or a data column."""
    for factor, columns in encoding.reference.level_values.items():
        if name == factor or [name] == list(columns) or encoding.find_term(name) == factor:
            return factor
    if name not in encoding.dtypes:
        known = format_list(list(dict.fromkeys([*encoding.levels, *encoding.dtypes])))
        raise ValueError(f"{parameter} names {name!r}; the fit's variables are {known}.")
    return name


def _describe_axes(axes: Mapping[str, _Axis]) -> str:
    averaged = [name for name, axis in axes.items() if len(axis.levels) > 1]
    fixed = [
        f"{name} = {levels[0]:.6g}" if isinstance(levels[0], float) else f"{name} = {levels[0]}"
        for name, (levels, _) in axes.items()
        if len(levels) == 1
    ]
    description = f", averaged over {format_list(averaged)}" if averaged else ""
    return description + (f", at {format_list(fixed)}" if fixed else "")


def build_mean_rows(fit: Estimates, factors: list[str], at: Mapping[str, Any]) -> MeanRows:
    """Rows L such that L @ coef are the marginal means of `factors`, which are names of axes.

    Each term is averaged over its own axes only, so the cost is the sum of the terms' grids and
    not the product of all the axes.
    """
    encoding, p = get_encoding(fit), len(fit.names)
    axes = _create_axes(encoding, at)
    sizes = {name: len(axis.levels) for name, axis in axes.items()}
    term_axes = [
        [name for name, axis in axes.items() if term.variables & axis.columns.keys()]
        for term in encoding.terms.values()
    ]
    grid_sizes = [math.prod(sizes[name] for name in names) for names in [factors, *term_axes]]
    if sum(grid_sizes) * p > MAX_GRID_CELLS:
        raise ValueError(
            f"The grid has {sum(grid_sizes)} rows; the maximum is {MAX_GRID_CELLS // p}."
        )
    points = [
        dict(zip(names, indices, strict=True))
        for names in term_axes
        for indices in itertools.product(*(range(sizes[name]) for name in names))
    ]
    data = {
        column: [values[point.get(name, 0)] for point in points]
        for name, axis in axes.items()
        for column, values in axis.columns.items()
    }
    blocks = np.split(encoding.encode(data), np.cumsum(grid_sizes[1:-1]))
    matrix = np.empty((*(sizes[name] for name in factors), p))
    for term, names, block in zip(encoding.terms.values(), term_axes, blocks, strict=True):
        block = block[:, term.indices].reshape(*(sizes[name] for name in names), -1)
        block = block.mean(axis=tuple(k for k, name in enumerate(names) if name not in factors))
        kept = [name for name in names if name in factors]
        block = block.transpose(*(kept.index(name) for name in factors if name in kept), -1)
        matrix[..., term.indices] = block.reshape(
            *(sizes[f] if f in kept else 1 for f in factors), -1
        )
    description = _describe_axes({n: axis for n, axis in axes.items() if n not in factors})
    if fit._sample.offset is not None or fit._sample.link_offset is not None:
        description += ", without the offset"
    if Capability.LINK in fit.method._capabilities:
        description += ", on the scale of the link"
    if not np.isfinite(matrix).all():
        raise ValueError(f"The formula has no finite value on the grid{description}. Set at=.")
    return MeanRows(matrix.reshape(-1, p), [axes[name].levels for name in factors], description)
