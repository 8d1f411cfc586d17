"""A parallel, cached simulation loop in numba: the coverage of a slope's 95% interval."""

import numba
import numpy as np
from scipy.special import stdtrit

from fastrobust.numba import fit_with_covariance, pack


@numba.njit(parallel=True, cache=True)
def compute_t_statistics(method: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each row of x and y, the t statistic of slope = 1 and its degrees of freedom."""
    statistics = np.empty((2, len(y)))
    for b in numba.prange(len(y)):
        result = fit_with_covariance(method, x[b], y[b])
        statistics[0, b] = (result.coef[1] - 1) / result.stderr[1]
        statistics[1, b] = result.df[1]
    return statistics


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2000, 100))
    y = x + rng.standard_t(3, x.shape)
    for name in "ls", "huber", "mm":
        t, df = compute_t_statistics(pack(name), x, y)
        print(f"{name}: coverage {np.mean(np.abs(t) < stdtrit(df, 0.975)):.3f}")
