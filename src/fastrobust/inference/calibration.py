"""Corrections that bring a bootstrap interval's coverage to its level."""

import numpy as np
lazy from scipy.special import ndtri

from fastrobust._utils.types import Floats
from fastrobust.regression import variance
from fastrobust.regression.methods.base import Capability, NoFormulaError
from fastrobust.regression.methods.ls import LS
from fastrobust.regression.results.estimates import compute_t_quantile
from fastrobust.regression.results.fit import Fit


def estimate_acceleration(fit: Fit, gradient: Floats) -> Floats | float:
    """BCa's constant, from each row's influence, which needs no refits and holds for quantiles."""
    sample, counts = fit._sample, fit._sample.active_counts
    if Capability.LINK in fit.method._capabilities:
        return 0.0
    try:
        model = variance.resolve_kind("model", sample)
        psi = variance.estimate_covariance(fit, fit.method, model, with_psi=True).psi
    except NoFormulaError:
        return 0.0
    whitened = variance.whiten_design(sample, fit.method, fit.robust_weights, with_rows=True)
    with np.errstate(all="ignore"):  # an exact fit has no influences
        influences = whitened.rows * psi[: len(counts), None] @ (gradient @ whitened.transform).T
        if sample.clusters is not None:
            codes = variance.cluster_codes(sample)
            influences = np.array([np.bincount(codes, counts * v) for v in influences.T]).T
            counts = np.ones(len(influences))
        influences = influences / np.abs(influences).max(axis=0)
        return np.nan_to_num(counts @ influences**3 / (6 * (counts @ influences**2) ** 1.5))


def compute_cluster_factors(fit: Fit, gradient: Floats, level: float) -> Floats:
    """How much too narrow the cluster bootstrap of each value is.

    Like any bootstrap of df + 1 units, its variance has the divisor df + 1, and its quantiles are
    normal where they should be Student's. The df depend only on the design and the clusters.
    """
    kind = variance.resolve_kind("cr2", fit._sample)
    contrasts = np.ascontiguousarray(gradient)
    df = variance.estimate_covariance(fit, LS(), kind, contrasts=contrasts).df
    return compute_t_quantile(df, level) / ndtri((1 + level) / 2) * np.sqrt(1 + 1 / df)


def get_trimming_factor(fit: Fit) -> float:
    """The factor on the normal scores of the percentiles, for raw LTS and LMS.

    Their draws scatter over many local optima around a centre that varies less than the estimate,
    so plain percentiles cover almost always. The power comes from simulation.
    """
    if Capability.TRIMMED not in fit.method._capabilities or fit.initial is not None:
        return 1.0
    breakdown = fit.method._compute_properties(fit.n).breakdown
    return float(min(len(fit.coef), 8) ** (-0.6 * breakdown))
