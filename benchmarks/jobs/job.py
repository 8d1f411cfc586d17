"""The definition of a benchmark job."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

Data = dict[str, np.ndarray]


@dataclass(frozen=True)
class R:
    """A peer in R: an expression in the job's data, and how to get numbers from its `value`."""

    package: str
    call: str
    answer: str = "coef(value)"
    setup: str = "NULL"  # not timed


@dataclass(frozen=True)
class Job:
    name: str
    goal: float  # the target ratio of the fastest peer's time to ours
    make_data: Callable[[], Data]
    run: Callable[..., Any]
    # A Python peer takes the data, does its imports, and returns a call that gives its answer.
    peers: dict[str, R | Callable[..., Callable[[], Any]]] = field(default_factory=dict)
    # Whether our result agrees with a peer's answer, or is better.
    agrees: Callable[[Data, Any, np.ndarray], bool] | None = None
    # Whether `run` returns a call, as a peer does. Passing the data costs a tiny fit a fifth more.
    returns_call: bool = False

    def call(self, data: Data) -> Callable[[], Any]:
        """What is timed."""
        return self.run(**data) if self.returns_call else partial(self.run, **data)


def regression_data(n: int, p: int, leverage: bool = False, seed: int = 0) -> Data:
    """Normal predictors and errors, with a tenth of the rows contaminated. A is X with ones."""
    rng = np.random.default_rng([seed, n, p])
    X = rng.normal(size=(n, p - 1))
    y = 1 + X.sum(axis=1) + rng.normal(size=n)
    y[: n // 10] += rng.normal(10, 3, n // 10)
    if leverage:
        X[: n // 10, 0] -= 10
    return {"X": X, "A": np.column_stack([np.ones(n), X]), "y": y}
