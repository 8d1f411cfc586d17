"""Worlds, which draw data, and grids of scenarios."""

import itertools
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from fastrobust._utils.arrays import as_floats, as_matrix, as_vector, check_finite
from fastrobust._utils.distributions import Contaminated, as_errors
from fastrobust._utils.options import check_count, check_number
from fastrobust._utils.types import Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class LinearWorld:
    """The data-generating process y = coef[0] + X @ coef[1:] + scale × errors.

    Parameters
    ----------
    n, design
        Give the number of rows, for fresh standard normal predictors in each replicate, or a
        fixed design.
    coef
        The true intercept and slopes.
    errors
        "normal", "laplace", "slash", "cauchy", "contaminated", a t distribution such as "t3", a
        `Contaminated(...)`, or a function of a generator and a shape.
    scale
        A number, or for unequal variances a function of X, whose last axis is the predictors.
    leverage, leverage_shift
        This fraction of the rows then has its first predictor shifted, while y is unchanged.

    Examples
    --------
    >>> world = fr.simulation.LinearWorld(n=30, coef=(1, 2, 3), errors="t3")
    >>> X, Y = world.draw(np.random.default_rng(0), 5)
    >>> X.shape, Y.shape
    ((5, 30, 2), (5, 30))
    """

    n: int | None = None
    design: Any = None
    coef: Any = (0.0, 1.0)
    errors: Any = "normal"
    scale: float | Callable[[Floats], Any] = 1.0
    leverage: float = 0.0
    leverage_shift: float = 10.0

    def __post_init__(self) -> None:
        coef = as_vector(self.coef, "coef").copy()
        check_finite(coef, "coef")
        object.__setattr__(self, "coef", coef)
        if (self.n is None) == (self.design is None):
            raise ValueError("Exactly one of n and design must be given.")
        if self.design is None:
            check_count("n", self.n, len(coef) + 1)
        else:
            design = as_matrix(self.design, "design").copy()
            check_finite(design, "design")
            if design.shape[1] != len(coef) - 1:
                raise ValueError(
                    f"coef must have length {design.shape[1] + 1} for this design; got {len(coef)}."
                )
            object.__setattr__(self, "design", design)
        as_errors(self.errors)
        if not callable(self.scale):
            check_number("scale", self.scale)
        check_number("leverage", self.leverage, 0, 1, "[)")
        check_number("leverage_shift", self.leverage_shift, -np.inf)

    @property
    def n_rows(self) -> int:
        """The number of rows in each replicate."""
        return self.n or len(self.design)

    def draw(self, rng: np.random.Generator, size: int) -> tuple[Floats, Floats]:
        """Return X and Y for `size` replicates, as `fr.fit_batch` takes them.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of the draws.
        size : int
            The number of replicates.

        Returns
        -------
        X, Y : ndarray
        """
        n, X = self.n_rows, self.design
        if X is None:
            X = rng.standard_normal((size, n, len(self.coef) - 1))
        scale = as_floats(self.scale(X), "scale") if callable(self.scale) else self.scale
        Y = self.coef[0] + X @ self.coef[1:] + scale * as_errors(self.errors)(rng, (size, n))
        if self.leverage:
            X = X.copy()
            X[..., : round(self.leverage * n), 0] += self.leverage_shift
        return X, Y


type World = LinearWorld | Callable[..., Any]


class ScenarioName(str):
    """A scenario's name, which carries its factor levels through any merging of mappings."""

    factors: dict[str, Any]
    labels: dict[str, Any]  # the levels as table cells: numbers or text

    def __reduce__(self) -> Any:
        # A level may be a function that cannot be pickled, and a stored study needs only labels.
        return type(self), (str(self),), {"factors": self.labels, "labels": self.labels}


def get_factors(scenario: Any) -> dict[str, Any]:
    return dict(scenario.factors) if isinstance(scenario, ScenarioName) else {}


def _label_levels(levels: Iterable[Any]) -> list[tuple[Any, Any]]:
    """Return each level with a label that no other level of its factor has."""
    if isinstance(levels, Mapping):
        return list(levels.items())
    levels = list(levels)
    labels = [
        level if isinstance(level, Real | np.bool_) else getattr(level, "__name__", str(level))
        for level in levels
    ]
    if len(set(map(str, labels))) < len(labels):
        labels = [f"{label} #{index}" for index, label in enumerate(labels)]
    return list(zip(labels, levels, strict=True))


def grid(world: World, **choices: Iterable[Any]) -> dict[str, World]:
    """Create a named scenario for each combination of the choices.

    Parameters
    ----------
    world
        A `LinearWorld`, or a function of a generator and of the factors as keyword arguments.
    **choices
        The levels of each factor, as a list or as a mapping from labels. Each factor becomes a
        column of the study's tables, with the suffix `_factor` if a result column has its name.

    Returns
    -------
    dict
        A world for each scenario name, with the last factor varying fastest.

    Examples
    --------
    >>> from fastrobust.simulation import LinearWorld, grid
    >>> list(grid(LinearWorld(n=20), n=[20, 100], errors=["t3"]))
    ['n=20, errors=t3', 'n=100, errors=t3']
    """
    scenarios: dict[str, World] = {}
    for combination in itertools.product(*map(_label_levels, choices.values())):
        labels, factors = (
            {name: level[k] for name, level in zip(choices, combination, strict=True)}
            for k in (0, 1)
        )
        name = ScenarioName(", ".join(f"{factor}={label}" for factor, label in labels.items()))
        name.factors, name.labels = factors, labels
        scenarios[name] = (
            replace(world, **factors)
            if isinstance(world, LinearWorld)
            else partial(world, **factors)
        )
    return scenarios


def read_worlds(world: Any) -> dict[Any, World]:
    """Return the worlds by scenario name, which is None for a single world."""
    worlds = dict(world) if isinstance(world, Mapping) else {None: world}
    if not worlds:
        raise ValueError("world must not be an empty mapping.")
    for each in worlds.values():
        if not (isinstance(each, LinearWorld) or callable(each)):
            raise TypeError(
                f"world must be a LinearWorld or a function of a generator; got {each!r}."
            )
    return worlds


def describe_world(world: World) -> str:
    """Return the settings that can be compared between runs. Functions cannot be."""
    if not isinstance(world, LinearWorld):
        return "function"
    settings = {field.name: getattr(world, field.name) for field in fields(world)}
    settings["coef"] = world.coef.tolist()
    if world.design is not None:
        settings["design"] = f"checksum {zlib.crc32(world.design.tobytes())}"
    return ", ".join(
        f"{name}={'function' if callable(value) and not isinstance(value, Contaminated) else value}"
        for name, value in settings.items()
    )
