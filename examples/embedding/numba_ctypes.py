"""The C functions from numba through ctypes, with one workspace for all the fits."""

import ctypes

import numba
import numpy as np
from numba.extending import get_cython_function_address

from fastrobust.capi import pack

POINTER, SIZE, INT = ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int


def load_function(name: str, result: type, *arguments: type) -> object:
    return ctypes.CFUNCTYPE(result, *arguments)(
        get_cython_function_address("fastrobust.capi", name)
    )


workspace_size = load_function("workspace_size", SIZE, POINTER, SIZE, SIZE, INT, POINTER, POINTER)
fit = load_function(
    "fit", INT, POINTER, POINTER, SIZE, SIZE, POINTER, SIZE, SIZE, INT, *[POINTER] * 6, SIZE
)


@numba.njit
def estimate_slopes(
    method: np.ndarray, rng: np.random.Generator, n: int, n_replicates: int
) -> np.ndarray:
    size = workspace_size(method.ctypes, n, 1, 1, 0, 0)
    workspace, coef = np.empty(size), np.empty(2)
    estimates = np.full(n_replicates, np.nan)
    for b in range(n_replicates):
        x = rng.standard_normal(n)
        y = x + rng.standard_t(3, n)
        status = fit(
            method.ctypes, x.ctypes, 1, 0, y.ctypes, n, 1, 1, 0, 0,
            coef.ctypes, 0, 0, workspace.ctypes, size,
        )  # fmt: skip
        if status == 0:
            estimates[b] = coef[1]
    return estimates


if __name__ == "__main__":
    for name in "ls", "huber", "mm":
        spread = estimate_slopes(pack(name), np.random.default_rng(0), 100, 2000).std()
        print(f"{name}: the slope's standard deviation under t3 errors is {spread:.4f}")
