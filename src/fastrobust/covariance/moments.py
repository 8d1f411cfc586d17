"""The moments of weighted rows, for a stack of samples of shape (B, n, k)."""

from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
lazy from scipy.special import gammainc, gammaincinv, ndtri

from fastrobust._kernels.bindings.covariance import compute_weighted_moments, estimate_mcd_rows
from fastrobust._utils.types import Floats, Mask
from fastrobust.covariance.inputs import check_spread
from fastrobust.covariance.scatter import Scatter

CUTOFF_PROBABILITY = 0.975


@lru_cache(maxsize=256)
def chi_square_quantile(df: int, probability: float) -> float:
    return 2 * float(gammaincinv(df / 2, probability))


def get_cutoff(k: int) -> float:
    return chi_square_quantile(k, CUTOFF_PROBABILITY) ** 0.5


def estimate_cutoff(distances: Floats, h: int, *, is_conservative: bool = True) -> float:
    """The 97.5% point of distances whose degrees of freedom are unknown.

    Their 2/3 power is nearly normal, and the univariate MCD gives its mean and deviation. A
    conservative deviation treats all the values that the MCD rejects as the tails of that normal.
    """
    transformed = np.sort(np.minimum(distances, 1e150)) ** (2 / 3)
    location, scale = estimate_mcd_rows(transformed[None], h)[:, 0]
    if is_conservative:
        fraction = float(np.mean(np.abs(transformed - location) <= get_cutoff(1) * scale))
        nominal = compute_consistency_factor(1, CUTOFF_PROBABILITY)
        scale *= (compute_consistency_factor(1, max(fraction, 0.5)) / nominal) ** 0.5
    return float(location + ndtri(CUTOFF_PROBABILITY) * scale) ** 1.5


def compute_consistency_factor(k: int, fraction: float) -> float:
    """A normal covariance divided by the covariance of its central `fraction`."""
    return fraction / float(gammainc(k / 2 + 1, chi_square_quantile(k, fraction) / 2))


class Moments(NamedTuple):
    """Each field has a first axis for the samples."""

    location: Floats
    factor: Floats  # upper triangular, with covariance = factor.T @ factor
    distances: Floats
    is_well_conditioned: Mask  # if False, the support may lie on a hyperplane
    support: Mask

    @classmethod
    def compute(cls, samples: Floats, support: Mask, weights: Floats | None = None) -> Self:
        weights = support.astype(float) if weights is None else weights
        return cls(*compute_weighted_moments(samples, weights), support)

    @classmethod
    def compute_consistent(cls, samples: Floats, support: Mask, fraction: float) -> Self:
        """Consistent at the normal, if `support` is the central `fraction` of the rows."""
        sizes = np.count_nonzero(support, axis=1)
        consistency = compute_consistency_factor(samples.shape[2], fraction)
        return cls.compute(samples, support).rescale(consistency * sizes / (sizes - 1))

    def rescale(self, multiplier: float | Floats) -> Self:
        """Multiply each covariance."""
        root = np.sqrt(multiplier).reshape(-1, 1)
        with np.errstate(invalid="ignore", over="ignore"):
            return self._replace(
                factor=self.factor * root[:, None], distances=self.distances / root
            )

    def create_scatter(self, index: int, **fields: Any) -> Scatter:
        factor = self.factor[index]
        check_spread(np.abs(factor).max())
        return Scatter(
            self.location[index],
            factor.T @ factor,
            self.distances[index],
            self.support[index],
            get_cutoff(len(factor)),
            **fields,
        )
