"""Lp regression."""

import math
from dataclasses import dataclass

from fastrobust._kernels.bindings.methods import MethodConfig
from fastrobust._kernels.design.model import EstimatorKind
from fastrobust._utils.options import check_number
from fastrobust.regression.methods.base import (
    Capability,
    Method,
    Properties,
)


@dataclass(frozen=True)
class Lp(Method):
    """The fit whose residuals have the smallest Lp norm.

    The objective is (Σ |r|^power)^(1 / power). Above power 1, a single outlier can move the fit
    without bound.

    Parameters
    ----------
    power : float
        From 1 (LAD) through 2 (least squares) to `math.inf` (the Chebyshev fit, which minimises
        the largest |r|).

    References
    ----------
    Gonin, R. and Money, A. H. (1989). Nonlinear Lp-Norm Estimation. Marcel Dekker.

    Examples
    --------
    >>> fit = fr.fit([0, 1, 2], [0, 2, 2], method=fr.Lp(np.inf))
    >>> fit.coef.round(3), round(fit.objective, 3)
    (array([0.5, 1. ]), 0.5)
    """

    power: float

    def __post_init__(self) -> None:
        check_number("power", self.power, 1, math.inf, "[]")

    def _build_config(self) -> MethodConfig:
        return MethodConfig(EstimatorKind.LP, power=self.power)

    def _describe(self, n: float, p: int) -> str:
        return f"Lp regression: power = {self.power:g}"

    @property
    def _tau(self) -> float | None:
        return 0.5 if self.power == 1 else None

    @property
    def _capabilities(self) -> Capability:
        return Capability.CONVEX if self.power == 1 else Capability(0)

    def _compute_properties(self, n: int | None) -> Properties:
        power = min(self.power, 1e4)
        log_ratio = 2 * math.lgamma((power + 1) / 2) - math.lgamma(power - 0.5)
        return Properties(2 * math.exp(log_ratio) / math.sqrt(math.pi), 0)
