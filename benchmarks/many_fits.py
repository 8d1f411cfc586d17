"""The cost of one small fit through each interface, and the memory of ten million.

Usage: python -m benchmarks.many_fits
"""

import tracemalloc
from functools import partial

import numba
import numpy as np

import fastrobust as fr
from examples.embedding.numba_ctypes import fit as c_fit
from examples.embedding.numba_ctypes import workspace_size
from fastrobust.numba import fit, fit_with_covariance, pack
from fastrobust.simulation import LinearWorld

from .accuracy import print_table
from .compare import time_call

COUNT = 2000


@numba.njit
def fit_in_numba(method: np.ndarray, X: np.ndarray, Y: np.ndarray) -> None:
    for b in range(len(Y)):
        fit(method, X[b], Y[b])


@numba.njit
def fit_with_covariance_in_numba(method: np.ndarray, X: np.ndarray, Y: np.ndarray) -> None:
    for b in range(len(Y)):
        fit_with_covariance(method, X[b], Y[b])


@numba.njit
def fit_through_capi(method: np.ndarray, X: np.ndarray, Y: np.ndarray) -> None:
    n = Y.shape[1]
    size = workspace_size(method.ctypes, n, 1, 1, 0, 0)
    workspace, coef = np.empty(size), np.empty(2)
    for b in range(len(Y)):
        c_fit(
            method.ctypes, X[b].ctypes, 1, 0, Y[b].ctypes, n, 1, 1, 0, 0,
            coef.ctypes, 0, 0, workspace.ctypes, size,
        )  # fmt: skip


def measure_costs(method: str) -> list[str]:
    X, Y = LinearWorld(n=100, errors="t3").draw(np.random.default_rng(0), COUNT)
    loops = fit_through_capi, fit_in_numba, fit_with_covariance_in_numba
    for loop in loops:
        loop(pack(method), X[:1], Y[:1])  # compile before the timing
    calls = [
        lambda: [fr.fit(x, y, method=method) for x, y in zip(X, Y, strict=True)],
        partial(fr.fit_batch, X, Y, method=method, workers=1),
        *(partial(loop, pack(method), X, Y) for loop in loops),
    ]
    return [method, *(f"{1e6 * time_call(call)[0] / COUNT:.1f}" for call in calls)]


if __name__ == "__main__":
    header = ["µs for one fit, 100x2", "`fit`", "`fit_batch`", "`capi`", "numba", "with errors"]
    print_table(header, map(measure_costs, ["huber", "lad", "mm"]))
    tracemalloc.start()
    seconds, _ = time_call(partial(fr.simulate, LinearWorld(n=20), "huber", n_replicates=10**7))
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    print(
        f"Ten million Huber fits at n = 20: {seconds:.0f} s, with at most {peak:.0f} MB allocated."
    )
