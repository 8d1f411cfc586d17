"""The true values of a scenario, and how they match a procedure's values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastrobust._utils.arrays import as_vector
from fastrobust._utils.tables import format_list
from fastrobust._utils.types import Floats
from fastrobust.simulation.outputs import OutputSchema
from fastrobust.simulation.worlds import LinearWorld, World, get_factors


@dataclass(frozen=True)
class Truth:
    """True values by index, by name, or both."""

    by_index: tuple[float, ...] | None = None
    by_name: dict[str, float] | None = None

    def get_values(self, schema: OutputSchema) -> Floats:
        """Return the true value of each estimate or tested coefficient; NaN where unknown."""
        if schema.is_test:
            indices, by_index = schema.tested_indices, self.by_index
            if indices is None:
                return np.array([np.nan])
            if by_index is not None and max(indices) < len(by_index):
                return np.array(by_index)[list(indices)]
            names = tuple(map(_get_coefficient_name, indices))
        elif self.by_index is not None and not (schema.is_mapping and self.by_name is not None):
            is_match = schema.shape == (len(self.by_index),)
            return np.array(self.by_index) if is_match else np.full(schema.shape, np.nan)
        else:
            names = schema.names or tuple(map(str, range(schema.shape[0])))
        return np.array([(self.by_name or {}).get(name, np.nan) for name in names])


def _get_coefficient_name(index: int) -> str:
    return f"x{index}" if index else "Intercept"


def read_truths(truth: Any, worlds: Mapping[Any, World]) -> list[Truth]:
    """Return the truth of each scenario, from the `truth` argument of `simulate`."""
    if isinstance(truth, Mapping) and truth.keys() & worlds.keys():
        if missing := [name for name in worlds if name not in truth]:
            raise ValueError(f"truth has no entry for the scenarios {format_list(missing)}.")
        values = [truth[name] for name in worlds]
    else:
        values = [truth(get_factors(name)) if callable(truth) else truth for name in worlds]
    return list(map(_read_truth, values, worlds.values(), strict=True))


def _read_truth(truth: Any, world: World) -> Truth:
    if isinstance(truth, Mapping):
        values = as_vector(list(truth.values()), "truth").tolist()
        return Truth(by_name=dict(zip(map(str, truth), values, strict=True)))
    if truth is not None:
        return Truth(tuple(as_vector(np.ravel(truth), "truth").tolist()))
    if not isinstance(world, LinearWorld):
        return Truth()
    coef = tuple(world.coef.tolist())
    return Truth(coef, {_get_coefficient_name(index): value for index, value in enumerate(coef)})
