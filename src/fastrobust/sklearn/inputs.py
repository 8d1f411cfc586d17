"""scikit-learn's conventions for data, weights and seeds, converted to the library's."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from fastrobust._utils.options import check_number
from fastrobust._utils.parallel import check_memory
from fastrobust._utils.types import Floats
from fastrobust.regression.data import read_weights

ARRAY_OPTIONS = {"dtype": np.float64, "accept_sparse": ("csr", "csc", "coo")}
MAX_TOTAL_WEIGHT = 1e15
# The kernels take counts that are multiples of this, and float64 sums them exactly below the limit.
COUNT_RESOLUTION = 2.0**-20
MAX_FRACTIONAL_TOTAL = 2.0**32


class SparseInputEstimator(BaseEstimator):  # type: ignore[misc]
    """The base of every estimator here: with `ARRAY_OPTIONS`, they accept sparse X."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def convert_random_state(random_state: Any) -> int:
    return 0 if random_state is None else int(check_random_state(random_state).randint(2**31))


def convert_fraction(fraction: float | None, n: int, dimension: int) -> int | None:
    """Return the subset size h, which is at least that of the highest breakdown point."""
    if fraction is None:
        return None
    check_number("fraction", fraction, 0.5, 1, "[]")
    return max(int(fraction * n), (n + dimension + 1) // 2)


def convert_to_dense(x: Any) -> Floats:
    if not issparse(x):
        return x
    check_memory(x.shape[0] * x.shape[1], f"A dense copy of sparse X, of shape {x.shape},")
    return x.toarray()


def convert_sample_weight(sample_weight: Any, n: int, p: int) -> Floats | None:
    """Return frequencies proportional to `sample_weight`, whose sum is a whole number.

    The sum is that of the weights, but at least their effective sample size (Σw)² / Σw², and
    at least p + 1. So whole numbers count rows, and weights that sum to 1 keep their information.
    """
    if sample_weight is None:
        return None
    given = np.full(n, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = read_weights(given, "sample_weight", n, False)
    assert weights is not None
    if not weights.any():
        raise ValueError("sample_weight must not be zero in every row.")
    relative = weights / weights.max()
    total = float(weights.max()) * float(relative.sum())
    if total >= MAX_TOTAL_WEIGHT:
        raise ValueError(
            f"sample_weight must sum to less than {MAX_TOTAL_WEIGHT:g}; got {total:g}."
        )
    if (weights == np.floor(weights)).all():
        return weights.copy()
    total = round(max(total, float(relative.sum() ** 2 / (relative @ relative)), p + 1))
    resolution = COUNT_RESOLUTION if total < MAX_FRACTIONAL_TOTAL else 1.0
    # Rounding the running sum keeps the total exact, and a zero weight zero.
    cumulative = np.cumsum(relative)
    units = np.round(cumulative / cumulative[-1] * (total / resolution))
    return np.diff(units, prepend=0) * resolution
