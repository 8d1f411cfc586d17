"""Fits with a factor of many levels, beside the same fit to data that have no factor."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import fastrobust as fr

from .job import Data, Job, regression_data
from .regression import Call


def make_panel(n: int, p: int, level_count: int, leverage: bool) -> Data:
    """The usual data, in which `shifted` is y plus the effects of a random factor."""
    data, rng = regression_data(n, p, leverage), np.random.default_rng(level_count)
    codes = rng.integers(level_count, size=n)
    return data | {"codes": codes, "shifted": data["y"] + 3 * rng.normal(size=level_count)[codes]}


def fit_absorbed(
    method: str, X: np.ndarray, shifted: np.ndarray, codes: np.ndarray, **_: Any
) -> fr.Fit:
    return fr.fit(X, shifted, absorb=codes, method=method, rng=1, workers=1)


def fit_by_formula(X: np.ndarray, shifted: np.ndarray, codes: np.ndarray, **_: Any) -> fr.Fit:
    columns = {f"x{j}": values for j, values in enumerate(X.T)}
    formula = f"y ~ C(level) + {' + '.join(columns)}"
    return fr.fit(formula, {"y": shifted, "level": codes, **columns}, rng=1, workers=1)


def prepare_plain_fit(method: str, X: np.ndarray, y: np.ndarray, **_: Any) -> Call:
    return lambda: fr.fit(X, y, method=method, rng=1, workers=1).coef[1:]


def has_same_slopes(_: Data, fit: fr.Fit, slopes: np.ndarray) -> bool:
    """Within sampling error, since the two models differ."""
    return bool(np.abs(fit.coef[-len(slopes) :] - slopes).max() < 3 / np.sqrt(fit.n))


def jobs() -> Iterator[Job]:
    for name, method, max_ratio in ("Huber", "huber", 5), ("MM", "mm", 10), ("LAD", "lad", 20):
        yield Job(
            f"{name}, 10,000 absorbed levels, 1,000,000 × 10",
            1 / max_ratio,
            partial(make_panel, 10**6, 10, 10_000, method == "mm"),
            partial(fit_absorbed, method),
            {"without the factor": partial(prepare_plain_fit, method)},
            has_same_slopes,
        )
    for level_count in 100, 300, 1000:
        make_data = partial(make_panel, 20_000, 4, level_count, True)
        name = f"{level_count:,} levels, 20,000 × 4"
        peers: dict[str, Any] = {"without the factor": partial(prepare_plain_fit, "mm")}
        yield Job(
            f"MM, absorbed factor of {name}", 1 / 3, make_data, partial(fit_absorbed, "mm"), peers,
            has_same_slopes,
        )  # fmt: skip
        yield Job(f"MM, formula with a factor of {name}", 0, make_data, fit_by_formula)
