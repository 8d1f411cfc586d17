"""M-estimators."""

from dataclasses import dataclass, field
from typing import Literal

from fastrobust._kernels.bindings.methods import MethodConfig
from fastrobust._kernels.design.model import EstimatorKind, ScaleRule
from fastrobust._utils.options import check_choice, check_count, check_number
from fastrobust.losses import Huber, Loss, check_loss, compute_clipped_square_mean
from fastrobust.regression.methods.base import (
    Capability,
    Method,
    Properties,
    ScaleParameters,
)

MAD_CONSTANT = 1 / 0.6745


@dataclass(frozen=True, kw_only=True)
class M(Method):
    """An M-estimator. It resists outliers in y, but not bad leverage points.

    It solves Σ ψ(r / scale) x = 0 jointly with the scale. The objective is the sum of ρ(r / scale).

    Parameters
    ----------
    loss : Loss, default Huber()
        Any loss.
    scale : {"mad", "proposal2"} or float, default "mad"
        `mad_constant` times the median absolute residual; Huber's proposal 2, with the constant of
        a Huber loss or else 1.345; or a fixed number.
    mad_constant : float, default 1 / 0.6745
        The default makes the scale consistent at the normal.
    max_iter : int, default 1000
        The iteration limit.

    References
    ----------
    Huber, P. J. (1973). Robust regression: asymptotics, conjectures and Monte Carlo. Annals of
    Statistics 1, 799-821.

    Examples
    --------
    >>> fit = fr.fit("loss ~ air + temp + acid", fr.datasets.load("stackloss"), method=fr.M())
    >>> fit.coef.round(2).tolist()
    [-41.03, 0.83, 0.93, -0.13]
    """

    loss: Loss = field(default=Huber())
    scale: Literal["mad", "proposal2"] | float = "mad"
    mad_constant: float = MAD_CONSTANT
    max_iter: int = 1000

    def __post_init__(self) -> None:
        check_loss(self.loss)
        if isinstance(self.scale, str):
            check_choice("scale", self.scale, ("mad", "proposal2"))
        else:
            check_number("scale", self.scale)
        if self.mad_constant != MAD_CONSTANT:
            check_number("mad_constant", self.mad_constant)
            if self.scale != "mad":
                raise ValueError('mad_constant applies only to scale="mad".')
        check_count("max_iter", self.max_iter)

    @property
    def _scale_rule(self) -> ScaleParameters:
        if not isinstance(self.scale, str):
            return ScaleParameters(rule=ScaleRule.FIXED, constant=self.scale)
        if self.scale == "mad":
            return ScaleParameters(rule=ScaleRule.MAD, constant=self.mad_constant)
        tuning = self.loss.tuning if isinstance(self.loss, Huber) else Huber.tuning
        return ScaleParameters(
            rule=ScaleRule.PROPOSAL_2,
            constant=compute_clipped_square_mean(tuning) / tuning**2,
            tuning=tuning,
        )

    def _build_config(self) -> MethodConfig:
        return MethodConfig(
            EstimatorKind.M,
            loss=self.loss._parameters,
            scale=self._scale_rule,
            max_iter=self.max_iter,
        )

    def _describe(self, n: float, p: int) -> str:
        rule = self._scale_rule
        scale = {
            ScaleRule.FIXED: f"scale fixed at {rule.constant:g}",
            ScaleRule.MAD: f"scale {rule.constant:.5g} times the median absolute residual",
            ScaleRule.PROPOSAL_2: f"scale by Huber's proposal 2 at {rule.tuning:g}",
        }[rule.rule]
        return f"M-estimator: {self.loss}, {self.loss.efficiency:.0%} efficient; {scale}"

    @property
    def _loss(self) -> Loss:
        return self.loss

    @property
    def _capabilities(self) -> Capability:
        common = Capability.DROP_TEST | Capability.NONLINEAR
        return common if self.loss.redescending else common | Capability.CONVEX

    def _compute_properties(self, n: int | None) -> Properties:
        return Properties(self.loss.efficiency, 0.0)
