"""S-estimators."""

from dataclasses import dataclass, field

from fastrobust._kernels.bindings.methods import MethodConfig
from fastrobust._kernels.design.model import EstimatorKind, ScaleRule
from fastrobust._utils.options import check_count, check_number
from fastrobust.losses import Loss, check_bounded_loss, get_resistant_bisquare
from fastrobust.regression.methods.base import (
    Capability,
    Method,
    Properties,
    ScaleParameters,
)


@dataclass(frozen=True, kw_only=True)
class S(Method):
    """The fit with the smallest M-scale, which is also the objective.

    The scale s solves Σ ρ(r / s) / max ρ = breakdown · (n − p).

    Parameters
    ----------
    breakdown : float, default 0.5
        The fraction of arbitrary rows that the fit withstands. At 0.5 it is only 29% efficient.
    loss : Loss, default bisquare
        `Bisquare`, `LQQ`, `Hampel` or `Welsch`. It gives only the shape of ρ, since `breakdown`
        determines the width at which the scale is consistent. The attribute has that width.
    max_iter : int, default 1000
        The iteration limit.

    References
    ----------
    Rousseeuw, P. J. and Yohai, V. J. (1984). Robust regression by means of S-estimators. In Robust
    and Nonlinear Time Series Analysis, 256-272. Springer.

    Examples
    --------
    >>> plant = fr.datasets.load("stackloss")
    >>> round(fr.fit("loss ~ air + temp + acid", plant, method=fr.S(loss=fr.LQQ())).scale, 3)
    1.973
    """

    breakdown: float = 0.5
    loss: Loss = field(default=get_resistant_bisquare(0.5), metadata={"is_rescaled": True})
    max_iter: int = 1000

    def __post_init__(self) -> None:
        check_number("breakdown", self.breakdown, 0, 0.5, "(]")
        check_bounded_loss(self.loss)
        check_count("max_iter", self.max_iter)
        object.__setattr__(self, "loss", self.loss._with_breakdown(self.breakdown))

    @property
    def _scale_rule(self) -> ScaleParameters:
        tuning = get_resistant_bisquare(self.breakdown).tuning
        return ScaleParameters(rule=ScaleRule.S_SCALE, constant=self.breakdown, tuning=tuning)

    def _build_config(self) -> MethodConfig:
        return MethodConfig(
            EstimatorKind.S,
            loss=self.loss._parameters,
            scale=self._scale_rule,
            scale_loss=self.loss._parameters,
            max_iter=self.max_iter,
        )

    def _describe(self, n: float, p: int) -> str:
        return (
            f"S-estimator: {self.loss}, {self.breakdown:.0%} breakdown, "
            f"{self.loss.efficiency:.0%} efficient"
        )

    @property
    def _loss(self) -> Loss:
        return self.loss

    @property
    def _capabilities(self) -> Capability:
        return Capability.HIGH_BREAKDOWN | Capability.FAST_BOOTSTRAP

    def _compute_properties(self, n: int | None) -> Properties:
        return Properties(self.loss.efficiency, self.breakdown)
