"""Wilcoxon rank regression."""

import math
from dataclasses import dataclass

import numpy as np

from fastrobust._kernels.bindings.methods import MethodConfig
from fastrobust._kernels.design.model import EstimatorKind
from fastrobust._utils.types import Floats
from fastrobust.regression.methods.base import Capability, Method, Properties


@dataclass(frozen=True, kw_only=True)
class Rank(Method):
    """Wilcoxon rank regression, solved exactly.

    The slopes minimise Jaeckel's dispersion, Σ √12 (Rᵢ / (n + 1) − ½) rᵢ, where Rᵢ is the rank of
    the residual rᵢ. That is the objective, and is proportional to Σ |rᵢ − rⱼ| over all pairs. The
    intercept is the Hodges-Lehmann estimate of the residuals, the median of (rᵢ + rⱼ) / 2 over
    i ≤ j. It has no tuning constant and is 95.5% efficient at the normal. It resists outliers in
    y, but not bad leverage points. If several slopes are optimal, the fit is one of them.

    With precision weights, or with no intercept, the rescaled columns need not span a constant.
    The fit then includes a constant, and its fitted values are projected onto the columns.

    References
    ----------
    Jaeckel, L. A. (1972). Estimating regression coefficients by minimizing the dispersion of the
    residuals. Annals of Mathematical Statistics 43, 1449-1458.

    Koul, H. L., Sievers, G. L. and McKean, J. W. (1987). An estimator of the scale parameter for
    the rank analysis of linear models under general score functions. Scandinavian Journal of
    Statistics 14, 131-141.

    Examples
    --------
    >>> y = [1.1, 2.9, 5.2, 6.8, 9.1, 40.0]
    >>> fr.fit(range(6), y, method=fr.Rank()).coef.round(2)
    array([0.97, 2.07])
    """

    def _build_config(self) -> MethodConfig:
        return MethodConfig(EstimatorKind.RANK)

    def _describe(self, n: float, p: int) -> str:
        return "Wilcoxon rank regression"

    @property
    def _capabilities(self) -> Capability:
        return Capability.CONVEX | Capability.DROP_TEST

    def _compute_rho(self, u: Floats, counts: Floats) -> Floats:
        order = np.argsort(u, axis=-1)
        sorted_counts = np.take_along_axis(np.broadcast_to(counts, u.shape), order, axis=-1)
        last_ranks = np.empty(u.shape)
        np.put_along_axis(last_ranks, order, np.cumsum(sorted_counts, axis=-1), axis=-1)
        total = counts.sum(axis=-1, keepdims=True)
        return u * math.sqrt(12) * ((last_ranks - (counts - 1) / 2) / (total + 1) - 0.5)

    def _compute_properties(self, n: int | None) -> Properties:
        return Properties(3 / math.pi, 0)
