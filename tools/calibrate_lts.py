"""Fit the constants of `estimate_selection_bias` in _kernels/regression/lts.pyx. Takes a minute.

The LTS scale is biased low in small samples, because the fit selects the rows from which the
scale is computed. The factor makes its mean 1 under normal predictors and errors.
"""

import itertools

import numpy as np
from scipy import optimize, stats

import fastrobust as fr


def simulate_uncorrected_scale(n: int, p: int, h: int, rng: np.random.Generator) -> float:
    z = stats.norm.ppf((1 + h / n) / 2)
    variance = 1 - 2 * z * stats.norm.pdf(z) * n / h
    objectives = [
        fr.fit(
            rng.normal(multiplier=(n, p - 1)), rng.normal(multiplier=n), method=fr.LTS(h=h)
        ).objective
        for _ in range(30 + 20000 // n)
    ]
    return float(np.mean(np.sqrt(np.array(objectives) / h / variance)))


def compute_log_factor(
    constants: np.ndarray, n: np.ndarray, p: np.ndarray, h: np.ndarray
) -> np.ndarray:
    multiplier, trimming_power, p_power, n_power = constants
    selection_bias = (
        multiplier * (2 * (1 - h / n)) ** trimming_power * p**p_power / (n - p) ** n_power
    )
    return np.log(h / (h - p)) / 2 + selection_bias


def main() -> None:
    rng = np.random.default_rng(0)
    rows = []
    for n, p, fraction in itertools.product(
        (10, 20, 40, 100, 300, 1000), (1, 2, 3, 5, 10, 20), (0.5, 0.75, 0.9)
    ):
        if n >= 3 * p:
            h = max(n // 2 + (p + 1) // 2, int(fraction * n))
            rows.append((n, p, h, -np.log(simulate_uncorrected_scale(n, p, h, rng))))
    *grid, expected = np.array(rows).T
    best = optimize.least_squares(lambda c: compute_log_factor(c, *grid) - expected, np.ones(4))
    print("constants", best.x.round(3))
    print(f"relative error: rms {best.fun.std():.3f}, largest {np.abs(best.fun).max():.3f}")


if __name__ == "__main__":
    main()
