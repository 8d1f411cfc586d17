"""Fit the constants of fastrobust/covariance/small_sample.py, by simulation on normal data.

Usage: python tools/calibrate_covariance.py {mcd,mve} {power-law,few-rows}

Each run takes a minute or two, and prints the constants of the covariance and cutoff factors.
"""

import itertools
import math
import sys
from collections.abc import Callable

import numpy as np
from scipy import optimize

from fastrobust.covariance import small_sample
from fastrobust.covariance.ellipsoids import fit_raw, reweight
from fastrobust.covariance.moments import CUTOFF_PROBABILITY, Moments, get_cutoff

type Case = tuple[int, int, int]  # n, k, h
type LogFactors = Callable[[np.ndarray], np.ndarray]  # from constants to a value for each case


def list_power_law_cases() -> list[Case]:
    grid = itertools.product((25, 50, 100, 250, 800), (1, 2, 4, 8, 16), (0.5, 0.75))
    return [(n, k, max((n + k + 1) // 2, int(f * n))) for n, k, f in grid if n >= 5 * k]


def list_low_ratio_cases() -> list[Case]:
    grid = itertools.product((3, 4, 5, 6, 7, 8, 10, 13, 16, 20, 24), (1, 2, 3, 5, 8, 12, 18))
    wide = [
        (30, 8),
        (30, 14),
        (30, 25),
        (45, 10),
        (45, 20),
        (45, 36),
        (70, 16),
        (70, 35),
        (120, 30),
    ]
    cases = set()
    for n, k in itertools.chain(grid, wide):
        default = (n + k + 1) // 2
        subset_sizes = [default, (default + n + 1) // 2]
        if (n + k) % 3 == 0:
            subset_sizes += [n - 1, max((n + 1) // 2, k + 1)]
        cases |= {(n, k, h) for h in subset_sizes if k < h <= 0.96 * n}
    return sorted(cases)


def solve_log_cutoff(samples: np.ndarray, raw: Moments) -> float:
    """The logarithm of the cutoff factor at which the nominal fraction of rows is flagged."""
    cutoff = get_cutoff(samples.shape[2])

    def compute_excess(log_factor: float) -> float:
        final = reweight(samples, raw, cutoff * math.exp(log_factor))
        return np.mean(final.distances > cutoff) - (1 - CUTOFF_PROBABILITY)

    return optimize.brentq(compute_excess, -3, 10, xtol=0.005) if compute_excess(10) < 0 else 10


def simulate_log_factors(kind: small_sample.EllipsoidKind, case: Case) -> tuple[float, float]:
    """The logarithms of the covariance factor, and of the cutoff factor on the uncorrected fit."""
    n, k, h = case
    samples = np.random.default_rng(case).normal(size=(10 + 5000 // (n + k * k // 2), n, k))
    raw = fit_raw(samples, kind, h, seed=0, workers=1)
    sizes = np.exp(2 * np.log(np.diagonal(raw.factor, axis1=1, axis2=2)).mean(axis=1))
    return -math.log(sizes.mean()), solve_log_cutoff(samples, raw)


def fit_constants(model: LogFactors, start: list[float], targets: np.ndarray) -> np.ndarray:
    def compute_residuals(constants: np.ndarray) -> np.ndarray:
        return (model(constants) - targets) / (0.3 + np.abs(targets))

    return optimize.least_squares(compute_residuals, start, loss="soft_l1", f_scale=0.1).x


def main(kind: small_sample.EllipsoidKind, region: str) -> None:
    if region == "power-law":
        cases, start = list_power_law_cases(), [3, 1, 0.5, 0.7]

        def model(constants: np.ndarray) -> np.ndarray:
            return small_sample.evaluate_power_law(constants, *np.array(cases, float).T)
    else:
        cases = list_low_ratio_cases()
        terms = np.array([small_sample.compute_low_ratio_terms(*case) for case in cases])
        model, start = terms.dot, [0] * terms.shape[1]
    log_covariance, log_cutoff = np.transpose([simulate_log_factors(kind, case) for case in cases])
    covariance = fit_constants(model, start, log_covariance)
    cutoff = fit_constants(model, start, log_cutoff - model(covariance) / 2)
    print(kind, region, covariance.round(3).tolist(), cutoff.round(3).tolist())


if __name__ == "__main__":
    main(*sys.argv[1:])
