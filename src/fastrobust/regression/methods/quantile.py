"""Quantile regression."""

import math
from dataclasses import dataclass

lazy from scipy.special import ndtri

from fastrobust._kernels.bindings.methods import MethodConfig
from fastrobust._kernels.design.model import EstimatorKind
from fastrobust._utils.options import check_number
from fastrobust._utils.types import Floats
from fastrobust.regression.methods.base import (
    Capability,
    Method,
    Properties,
)


@dataclass(frozen=True)
class Quantile(Method):
    """Quantile regression, solved exactly; at `tau` = 0.5, least absolute deviations (LAD).

    The objective is the sum of r (tau − [r < 0]), which for LAD is half the sum of |r|. It resists
    outliers in y, but not bad leverage points.

    Parameters
    ----------
    tau : float
        The quantile level, strictly between 0 and 1.

    References
    ----------
    Koenker, R. and Bassett, G. (1978). Regression quantiles. Econometrica 46, 33-50.

    Examples
    --------
    >>> fr.fit("food ~ income", fr.datasets.load("engel"), method=fr.Quantile(0.25)).coef.round(3)
    array([95.484,  0.474])
    """

    tau: float = 0.5

    def __post_init__(self) -> None:
        check_number("tau", self.tau, 0, 1)

    def _build_config(self) -> MethodConfig:
        return MethodConfig(EstimatorKind.QUANTILE, tau=self.tau)

    def _describe(self, n: float, p: int) -> str:
        name = "Least absolute deviations (LAD)" if self.tau == 0.5 else "Quantile regression"
        return f"{name}: tau = {self.tau:g}"

    @property
    def _tau(self) -> float:
        return self.tau

    @property
    def _capabilities(self) -> Capability:
        return Capability.CONVEX | Capability.DROP_TEST | Capability.START

    def _compute_rho(self, u: Floats, counts: Floats) -> Floats:
        return u * (self.tau - (u < 0))

    def _compute_properties(self, n: int | None) -> Properties:
        squared_density = math.exp(-(ndtri(self.tau) ** 2)) / (2 * math.pi)
        return Properties(squared_density / (self.tau * (1 - self.tau)), 0)
