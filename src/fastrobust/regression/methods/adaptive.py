"""A two-stage method that adapts its loss to the errors."""

from dataclasses import dataclass

from fastrobust._kernels.bindings.methods import MethodConfig
from fastrobust._kernels.design.model import EstimatorKind
from fastrobust.regression.methods.base import (
    Capability,
    Method,
    Properties,
)
from fastrobust.regression.methods.mm import MM


@dataclass(frozen=True, kw_only=True)
class Adaptive(Method):
    """An MM fit, followed by a bisquare fit whose tuning depends on the tails of its residuals.

    The tail weight is the 90% point of |r| over its median, which is 2.44 for normal errors. Up to
    2.75 the bisquare is 99% efficient at the normal, up to 4.5 it is 95%, and beyond that 85%.
    The fit's `bandwidth` is the size of residual from which it gives no weight.

    References
    ----------
    Hogg, R. V. (1974). Adaptive robust procedures: a partial review and some suggestions for future
    applications and theory. JASA 69, 909-923.

    Examples
    --------
    >>> phones = fr.datasets.load("phones")
    >>> fr.fit("calls ~ year", phones, method=fr.Adaptive()).coef[1].round(2).item()
    0.11
    """

    def _build_config(self) -> MethodConfig:
        mm = MM()
        return MethodConfig(
            EstimatorKind.ADAPTIVE,
            loss=mm.loss._parameters,
            scale=mm._s_stage._scale_rule,
            max_iter=mm.max_iter,
        )

    def _describe(self, n: float, p: int) -> str:
        return "Adaptive estimator: a bisquare tuned to the tail weight of an MM fit's residuals"

    @property
    def _capabilities(self) -> Capability:
        return Capability.HIGH_BREAKDOWN

    def _compute_properties(self, n: int | None) -> Properties:
        return Properties(0.99, 0.5)
