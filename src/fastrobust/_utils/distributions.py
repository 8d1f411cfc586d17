"""Error distributions for simulations and Monte Carlo tests."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastrobust._utils.options import check_number
from fastrobust._utils.types import Floats

type Errors = Callable[[np.random.Generator, tuple[int, ...]], Floats]


@dataclass(frozen=True)
class Contaminated:
    """The error distribution (1 − share)·N(0, 1) + share·N(shift, spread²).

    Call it with a generator and a shape to draw from it.

    Parameters
    ----------
    share
        The probability that an error is contaminated.
    spread, shift
        The standard deviation and the mean of a contaminated error.

    Examples
    --------
    >>> errors = fr.simulation.Contaminated(0.2, shift=50)(np.random.default_rng(0), (10_000,))
    >>> round(float(np.mean(errors > 25)), 1)
    0.2
    """

    share: float = 0.1
    spread: float = 3.0
    shift: float = 0.0

    def __post_init__(self) -> None:
        check_number("share", self.share, 0, 1, "[]")
        check_number("spread", self.spread, 0, ends="[)")
        check_number("shift", self.shift, -np.inf)

    def __call__(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        errors = rng.standard_normal(shape)
        return np.where(rng.random(shape) < self.share, self.shift + self.spread * errors, errors)


@dataclass(frozen=True)
class _NamedDistribution:
    name: str

    def __call__(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        if self.name == "normal":
            return rng.standard_normal(shape)
        if self.name == "laplace":
            return rng.laplace(size=shape)
        if self.name == "slash":
            return rng.standard_normal(shape) / (1 - rng.random(shape))
        return rng.standard_t(1 if self.name == "cauchy" else float(self.name[1:]), shape)


def as_errors(errors: Any) -> Errors:
    if callable(errors):
        return errors
    if errors == "contaminated":
        return Contaminated()
    if isinstance(errors, str) and re.fullmatch(
        r"normal|laplace|slash|cauchy|t[1-9][0-9]*(\.\d+)?", errors
    ):
        return _NamedDistribution(errors)
    raise ValueError(
        'errors must be "normal", "laplace", "slash", "cauchy", "contaminated", a t distribution '
        f'such as "t3", or a function of a generator and a shape, not {errors!r}.'
    )
