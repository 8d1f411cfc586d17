"""Control of the familywise error rate."""

import numpy as np
lazy from scipy.special import erfc, gammainccinv, gammaincinv, stdtrit

from fastrobust._utils.types import Floats


def adjust_hochberg(pvalues: Floats) -> Floats:
    """Hochberg's step-up adjusted p-values."""
    order = np.argsort(-pvalues)
    adjusted = np.empty_like(pvalues)
    adjusted[order] = np.minimum.accumulate(pvalues[order] * np.arange(1, len(pvalues) + 1))
    return adjusted


def solve_maximum_modulus(level: float, count: int, df: Floats) -> Floats:
    """The quantile of max(abs(Z)) / S, for `count` standard normals and S² = χ²(df) / df.

    The tail probability is integrated over log S by the trapezoidal rule, which converges
    geometrically. Newton's method on its logarithm starts from Šidák's upper bound.
    """
    shape, tail = df[:, None] / 2, 1 - level
    first, last = (np.log(f(shape, 1e-12 * tail) / shape) / 2 for f in (gammaincinv, gammainccinv))
    log_s = first + (last - first) * np.linspace(0, 1, 600)
    weights = np.exp(shape * (2 * log_s - np.expm1(2 * log_s)))
    weights /= weights.sum(axis=1, keepdims=True)
    quantiles = -stdtrit(df, -np.expm1(np.log(level) / count) / 2)
    for _ in range(50):
        z = quantiles[:, None] * np.exp(log_s)
        log_cdf = np.log1p(-np.minimum(erfc(z / 2**0.5), 1 - 1e-16))
        survival = -np.vecdot(weights, np.expm1(count * log_cdf))
        densities = count * np.exp((count - 1) * log_cdf - z * z / 2) * (2 / np.pi) ** 0.5
        step = np.log(survival / tail) * survival / np.vecdot(weights, z * densities)
        quantiles *= np.exp(step.clip(-1, 1))
        if np.abs(step).max() < 1e-7:
            break
    return quantiles
