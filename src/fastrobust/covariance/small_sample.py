"""Small-sample factors of the MCD and the MVE, fitted by tools/calibrate_covariance.py.

One factor makes the size of the raw covariance, det(covariance)**(1/k), unbiased at the normal. The
other widens the reweighting cutoff, so that the final estimate flags 2.5% of normal rows.
"""

import math
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from fastrobust._utils.types import Floats

type EllipsoidKind = Literal["mcd", "mve"]


class SmallSampleFactors(NamedTuple):
    covariance: float
    cutoff: float


# For each factor, the constants of `evaluate_power_law`.
POWER_LAW_CONSTANTS = {
    "mcd": ((3.627, 1.344, 0.668, 0.97), (7.567, 1.329, 0.664, 0.994)),
    "mve": ((4.494, 0.382, 0.302, 0.678), (4.939, 0.997, 0.666, 0.941)),
}
# For each factor, the coefficients of `compute_low_ratio_terms` in its logarithm.
LOW_RATIO_COEFFICIENTS = {
    "mcd": (
        (0.202, 0.724, -1.398, 5.291, 0.238, -0.769, -0.131, -0.635, -1.133, -0.191, -0.123,
         2.628, 1.14, -0.587, 1.285, 1.1, -4.362, -1.292, -0.002, -0.146, 0.436),
        (0.431, -0.74, -2.829, -6.405, 2.299, -3.753, 0.384, 2.034, 2.069, 9.938, -0.142,
         2.894, -7.564, -0.867, 2.435, 3.276, 6.523, -7.281, -1.24, -0.047, 2.278),
    ),
    "mve": (
        (0.354, 0.664, -1.958, 2.587, 0.358, -0.422, -0.136, -0.956, -0.414, 0.878, -0.264,
         2.98, 2.062, -0.732, 4.282, 0.467, -2.201, -0.709, -0.232, -0.241, 0.5),
        (0.753, -1.362, -3.075, -9.077, 1.842, -4.497, 0.552, 0.432, 2.38, 13.666, -0.15,
         2.245, -5.878, -0.308, 2.602, 3.956, 6.618, -8.095, -1.144, 0.489, 2.546),
    ),
}  # fmt: skip
MAX_CALIBRATED_COLUMNS = 36


def has_low_row_ratio(n: int, k: int) -> bool:
    """Whether the power law fails, because some subsets of h rows are nearly singular."""
    return n < 25 or n < 5 * k


def evaluate_power_law(constants: Any, n: Any, k: Any, h: Any) -> Any:
    """The logarithm of a factor."""
    multiplier, trimming_power, column_power, row_power = constants
    return multiplier * (2 * (1 - h / n)) ** trimming_power * k**column_power / (n - k) ** row_power


def compute_low_ratio_terms(n: int, k: int, h: int) -> Floats:
    """The terms of a quadratic in five functions of n, k and h.

    The factors of wide data depend mostly on the proportions n : k : h, so a problem beyond the
    calibrated range is scaled down to it.
    """
    ratio = min(MAX_CALIBRATED_COLUMNS / k, 1)
    n_columns, n_spare, n_trimmed = (max(ratio * count, 1) for count in (k, h - k, n - h))
    variables = [
        1,
        math.log(1 + n_columns / n_spare),
        n_trimmed / (n_columns + n_spare + n_trimmed),
        1 / n_spare,
        n_columns**-0.5,
        n_trimmed**-0.5,
    ]
    return np.outer(variables, variables)[np.triu_indices(len(variables))]


@lru_cache(maxsize=1024)
def get_small_sample_factors(kind: EllipsoidKind, n: int, k: int, h: int) -> SmallSampleFactors:
    if h < n and has_low_row_ratio(n, k):
        logarithms = np.array(LOW_RATIO_COEFFICIENTS[kind]) @ compute_low_ratio_terms(n, k, h)
        logarithms[1] = max(logarithms[1], 0)
    else:
        logarithms = [evaluate_power_law(c, n, k, h) for c in POWER_LAW_CONSTANTS[kind]]
    return SmallSampleFactors(*map(math.exp, logarithms))
