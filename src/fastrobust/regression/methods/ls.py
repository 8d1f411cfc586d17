"""Least squares."""

from dataclasses import dataclass

from fastrobust._kernels.bindings.methods import MethodConfig
from fastrobust._kernels.design.model import EstimatorKind
from fastrobust._utils.types import Floats
from fastrobust.regression.methods.base import Capability, Method, Properties


@dataclass(frozen=True, kw_only=True)
class LS(Method):
    """Least squares, or weighted least squares when the fit has `weights`.

    The objective is the sum of squared residuals.

    References
    ----------
    Seber, G. A. F. and Lee, A. J. (2003). Linear Regression Analysis, 2nd edition. Wiley.

    Examples
    --------
    >>> phones = fr.datasets.load("phones")
    >>> fr.fit("calls ~ year", phones, method=fr.LS()).coef.round(2)
    array([-26.01,   0.5 ])
    """

    def _build_config(self) -> MethodConfig:
        return MethodConfig(EstimatorKind.LS)

    def _describe(self, n: float, p: int) -> str:
        return "Least squares"

    @property
    def _capabilities(self) -> Capability:
        return Capability.DROP_TEST | Capability.NONLINEAR | Capability.LINEAR_IN_RESPONSE

    def _compute_rho(self, u: Floats, counts: Floats) -> Floats:
        return u * u / 2

    def _compute_properties(self, n: int | None) -> Properties:
        return Properties(1, 0)
