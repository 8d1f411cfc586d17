"""MM-estimators."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from fastrobust._kernels.bindings.methods import MethodConfig
from fastrobust._kernels.design.model import EstimatorKind
from fastrobust._utils.options import check_choice, check_number
from fastrobust.losses import Loss, check_bounded_loss, get_efficient_bisquare
from fastrobust.regression.methods.base import (
    Capability,
    Method,
    Properties,
)
from fastrobust.regression.methods.s import S
from fastrobust.regression.methods.scale_adaptation import get_scale_adaptation

DEFAULT_EFFICIENCY = 0.95
DEFAULT_LOSS = get_efficient_bisquare(DEFAULT_EFFICIENCY)


@dataclass(frozen=True, kw_only=True)
class MM(Method):
    """An S fit, followed by an M fit at the S fit's scale, with a wider loss of the same shape.

    It has the breakdown point of the first and the normal efficiency of the second. The objective
    is the sum of ρ(r / scale).

    Parameters
    ----------
    efficiency : float, optional
        The efficiency at the normal, in large samples. If it is given, `loss` is rescaled to have
        it. By default it is that of `loss`.
    breakdown : float, default 0.5
        The fraction of arbitrary rows that the fit withstands.
    loss : Loss, default the bisquare that is 95% efficient
        `Bisquare`, `LQQ`, `Hampel` or `Welsch`.
    scale : {"s", "design-adaptive"}, default "s"
        The S scale is too small when there are few rows for each coefficient, which costs
        efficiency. "design-adaptive" estimates the scale again from the residuals, each adjusted
        for its leverage, and repeats the M fit; `fit.initial` is then the MM fit at the S scale.
        With `loss=fr.LQQ()`, that is the setting "KS2014" of R's lmrob.
    max_iter : int, default 1000
        The iteration limit of each stage.

    References
    ----------
    Yohai, V. J. (1987). High breakdown-point and high efficiency robust estimates for regression.
    Annals of Statistics 15, 642-656.

    Koller, M. and Stahel, W. A. (2011). Sharpening Wald-type inference in robust regression for
    small samples. Computational Statistics & Data Analysis 55, 2504-2515.

    Examples
    --------
    >>> method = fr.MM(loss=fr.LQQ(), scale="design-adaptive")
    >>> fit = fr.fit("loss ~ air + temp + acid", fr.datasets.load("stackloss"), method=method)
    >>> fit.coef.round(3).tolist(), round(fit.scale, 3)
    ([-41.686, 0.836, 0.934, -0.126], 2.881)
    """

    efficiency: float | None = None
    breakdown: float = 0.5
    loss: Loss = field(default=DEFAULT_LOSS, metadata={"is_rescaled": True})
    scale: Literal["s", "design-adaptive"] = "s"
    max_iter: int = 1000

    def __post_init__(self) -> None:
        check_bounded_loss(self.loss)
        check_choice("scale", self.scale, ("s", "design-adaptive"))
        efficiency = self.efficiency
        if efficiency is None:
            efficiency = DEFAULT_EFFICIENCY if self.loss == DEFAULT_LOSS else self.loss.efficiency
        check_number("efficiency", efficiency, 0, 1)
        object.__setattr__(self, "efficiency", efficiency)
        object.__setattr__(self, "loss", self.loss._with_efficiency(efficiency))
        first = self._s_stage.loss
        if self.loss._parameters.tuning < first._parameters.tuning:
            raise ValueError(
                f"efficiency must be at least {first.efficiency:.3f}, which the S fit already has "
                f"at breakdown={self.breakdown}; got {efficiency:.3g}."
            )

    @property
    def _adapts_scale(self) -> bool:
        return self.scale == "design-adaptive"

    @cached_property
    def _s_stage(self) -> S:
        return S(breakdown=self.breakdown, loss=self.loss, max_iter=self.max_iter)

    @cached_property
    def _first_stage(self) -> Method:
        return replace(self, scale="s") if self._adapts_scale else self._s_stage

    def _build_config(self) -> MethodConfig:
        return MethodConfig(
            EstimatorKind.DESIGN_ADAPTIVE if self._adapts_scale else EstimatorKind.MM,
            loss=self.loss._parameters,
            scale=self._s_stage._scale_rule,
            scale_loss=self._s_stage.loss._parameters,
            adaptation=get_scale_adaptation(self.loss) if self._adapts_scale else None,
            max_iter=self.max_iter,
        )

    def _describe(self, n: float, p: int) -> str:
        scale = "design-adaptive scale, from an S fit" if self._adapts_scale else "S scale"
        return (
            f"MM-estimator: {self.loss}, {self.efficiency:.0%} efficient; "
            f"{scale} by {self._s_stage.loss}, {self.breakdown:.0%} breakdown"
        )

    @property
    def _loss(self) -> Loss:
        return self.loss

    @property
    def _capabilities(self) -> Capability:
        common = Capability.HIGH_BREAKDOWN | Capability.DROP_TEST
        if self._adapts_scale:
            return common
        return common | Capability.FAST_BOOTSTRAP | Capability.NONLINEAR

    @property
    def _needs_initial_fit(self) -> bool:
        return self._adapts_scale

    @property
    def _has_residual_scores(self) -> bool:
        return not self._adapts_scale

    def _compute_properties(self, n: int | None) -> Properties:
        return Properties(self.loss.efficiency, self.breakdown)
