"""Checks of scalar options."""

import math
import operator
from collections.abc import Collection
from copy import deepcopy
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from fastrobust._utils.types import Seed


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_number(
    name: str, value: Any, low: float = 0, high: float = math.inf, ends: str = "()"
) -> None:
    """Require a number in an interval, whose `ends` are written as in mathematics."""
    if type(value) not in (float, int) and (isinstance(value, bool) or not isinstance(value, Real)):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    number = float(value)
    at_closed_end = (number == low and ends[0] == "[") or (number == high and ends[1] == "]")
    if not (low < number < high or at_closed_end):
        raise ValueError(f"{name} must lie in {ends[0]}{low:g}, {high:g}{ends[1]}, not {value!r}.")


def check_count(name: str, value: Any, low: int = 1, high: int = 2**31 - 1) -> None:
    """Require an integer from `low` to `high`, inclusive."""
    if type(value) is int and low <= value <= high:
        return
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    if not low <= operator.index(value) <= high:
        raise ValueError(f"{name} must be from {low} to {high}, not {value}.")


def check_workers(workers: Any) -> None:
    if workers is not None:
        check_count("workers", workers)


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")


def draw_seed(rng: Seed) -> int:
    """A seed for the kernels' own streams. None gives fresh entropy."""
    return _derive_seed_cached(rng) if type(rng) is int else _derive_seed(rng)


class _RecordedGenerator(np.random.Generator):
    """A snapshot of a caller's generator. `draw_seed` reads it without advancing it."""

    def __reduce__(self) -> Any:
        return type(self), (self.bit_generator,)


def _derive_seed(rng: Seed) -> int:
    source = deepcopy(rng) if isinstance(rng, _RecordedGenerator) else rng
    return int(np.random.default_rng(source).bit_generator.random_raw())


# Seeding a generator takes longer than a small fit.
_derive_seed_cached = lru_cache(maxsize=1024)(_derive_seed)


def draw_recorded_seed(rng: Seed) -> tuple[int, Seed]:
    """Return a seed as from `draw_seed`, and an `rng` that gives the same seed at every use."""
    rng = np.random.SeedSequence().entropy if rng is None else rng
    record = deepcopy(rng)
    if isinstance(rng, np.random.Generator | np.random.BitGenerator | np.random.RandomState):
        record = _RecordedGenerator(np.random.default_rng(record).bit_generator)
    return draw_seed(rng), record
