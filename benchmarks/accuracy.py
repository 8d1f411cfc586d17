"""The simulated figures of docs/accuracy.md. Takes a few minutes.

Usage: python -m benchmarks.accuracy
"""

import itertools
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

import fastrobust as fr
from fastrobust.simulation import Contaminated, LinearWorld

ERRORS = {"normal": "normal", "t3": "t3", "5% at 5 times the spread": Contaminated(0.05, 5)}


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    for cells in itertools.chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(cells), "|", flush=True)
    print()


def clean_fits(method: str, geometry: str) -> str:
    rng, found = np.random.default_rng(0), 0
    for share, k, _ in itertools.product([0.2, 0.3, 0.45], [4, 9, 19, 29], range(10)):
        X, bad = rng.normal(0, 10, (400, k)), rng.permutation(400) < share * 400
        y = 1 + X.sum(axis=1) + rng.normal(size=400)
        X[bad, 0] += 40 if geometry == "near" else 100
        if geometry == "rotated and correlated":
            root = np.linalg.cholesky(0.7 ** abs(np.subtract.outer(range(k), range(k))))
            X = X @ np.linalg.qr(rng.normal(size=(k, k)))[0] @ root.T
        found += fr.fit(X, y, method=method).residuals[~bad].std() < 2
    return str(found)


def modal_row(name: str, errors: Any) -> list[str]:
    world = LinearWorld(n=400, coef=(0, 0), errors=errors)
    table = fr.simulate(world, ["ls", "modal"], n_replicates=20_000, rng=0).estimates
    rng, squares = np.random.default_rng(0), np.zeros(2)
    for noise in world.draw(rng, 500)[1]:
        x = rng.uniform(size=400)
        for k, smoother in enumerate([fr.smooth.local_modal, fr.smooth.local_polynomial]):
            curve = smoother(x, 2 * np.sin(2 * np.pi * x) + noise)
            squares[k] += np.mean((curve.fitted - 2 * np.sin(2 * np.pi * curve.at)) ** 2)
    efficiency, coverage = table["efficiency"][3], 100 * table["coverage"][3]
    return [name, f"{efficiency:.2f}", f"{coverage:.1f}", f"{squares[0] / squares[1]:.2f}"]


def flagged_share(estimate: Any, n: int, k: int) -> str:
    samples = np.random.default_rng(0).normal(size=(60_000 // n, n, k))
    return f"{100 * np.mean([len(estimate(x).outliers) / n for x in samples]):.1f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", fr.RobustWarning)
    geometries = ["along an axis", "rotated and correlated", "near"]
    print_table(
        ["clean fits in 120", *geometries],
        ([m, *(clean_fits(m, g) for g in geometries)] for m in ("lts", "mm")),
    )
    header = [
        "errors",
        "modal linear: efficiency",
        "coverage, %",
        "MSE of local modal / local linear",
    ]
    print_table(header, itertools.starmap(modal_row, ERRORS.items()))
    sizes = [(100, 2), (100, 5), (100, 10), (1000, 5)]
    estimators = fr.covariance.mcd, fr.covariance.mve
    rows = ([e.__name__, *(flagged_share(e, *size) for size in sizes)] for e in estimators)
    print_table(["clean rows flagged, %", *(f"{n}x{k}" for n, k in sizes)], rows)
