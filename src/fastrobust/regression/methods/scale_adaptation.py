"""The constants of Koller and Stahel's design-adaptive scale, for any bounded loss."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fastrobust.losses import LQQ, Loss, get_efficient_bisquare


class ScaleAdaptation(NamedTuple):
    """The `ScaleAdaptation` struct of the kernels."""

    kappa: float
    variance_slope: float
    shape_slope: float


# With robustbase's values for its two standard losses, fits equal those of lmrob. Its kappa for LQQ
# is 0.1% below the exact integral.
LMROB_ADAPTATIONS: dict[Loss, ScaleAdaptation] = {
    LQQ(): ScaleAdaptation(0.8618074039, 0.94736359, 0.08594805),
    get_efficient_bisquare(0.95): ScaleAdaptation(0.8280774257, 0.9473684, 0.0900833),
}


def fit_shape_slope(loss: Loss, kappa: float, variance_slope: float) -> float:
    """The least-squares b in τ(h) ≈ √(1 − variance_slope·h) (1 − b·h), for h up to 0.8.

    To first order, a row of leverage h and normal error e has the residual R = e − h ψ(e) / E ψ'
    plus independent noise of variance (h − h²) / efficiency. τ solves E w(R/τ) (R²/τ² − κ) = 0.
    """
    nodes = np.linspace(-6, 6, 61)
    probabilities = np.exp(-(nodes[:, None] ** 2 + nodes**2) / 2)
    h = np.linspace(0.1, 0.8, 8)[:, None, None]
    influence = loss.psi(nodes) / loss._compute_normal_mean(loss.dpsi)
    residuals = nodes - h * influence + np.sqrt((h - h * h) / loss.efficiency) * nodes[:, None]
    tau = standard_deviation = np.sqrt(1 - variance_slope * h)
    for _ in range(40):
        weights = probabilities * loss.weight(residuals / tau)
        variance = np.average(residuals**2, axis=(1, 2), weights=weights, keepdims=True)
        tau = np.sqrt(variance / kappa)
    return float(np.sum(h * (1 - tau / standard_deviation)) / np.sum(h * h))


@lru_cache(maxsize=256)
def compute_scale_adaptation(loss: Loss) -> ScaleAdaptation:
    """κ = E Zψ(Z) / E w(Z) makes the scale consistent at the normal."""
    kappa = loss._compute_normal_mean(loss.dpsi) / loss._compute_normal_mean(loss.weight)
    variance_slope = 2 - 1 / loss.efficiency
    return ScaleAdaptation(kappa, variance_slope, fit_shape_slope(loss, kappa, variance_slope))


def get_scale_adaptation(loss: Loss) -> ScaleAdaptation:
    return LMROB_ADAPTATIONS.get(loss) or compute_scale_adaptation(loss)
