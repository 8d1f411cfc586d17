"""Modal linear regression."""

import math
from dataclasses import dataclass
from typing import Literal

from fastrobust._kernels.bindings.methods import MethodConfig
from fastrobust._kernels.design.model import EstimatorKind
from fastrobust._utils.options import check_choice, check_count, check_number
from fastrobust.regression.methods.base import (
    Capability,
    Method,
    Properties,
)
from fastrobust.regression.methods.m import M
from fastrobust.regression.methods.mm import MM

_PILOTS = {"mm": EstimatorKind.MM, "huber": EstimatorKind.M, "ls": EstimatorKind.LS}


@dataclass(frozen=True, kw_only=True)
class Modal(Method):
    """Maximise Σ exp(−r² / (2 bandwidth²)) by modal EM. The objective is n less that sum.

    Parameters
    ----------
    bandwidth : float, optional
        In y's units. None chooses it from the data, and the fit reports it.
    start : {"mm", "huber", "ls"}
        The pilot fit. Only "mm" resists bad leverage points.
    target : {"centre", "mode"}
        "centre" chooses the bandwidth that makes the fit most efficient: wide for normal errors,
        narrower for heavy tails. "mode" chooses a small one and searches from many starts, so as
        to find the conditional mode under skewed errors, at a slower rate of n^(−2/7). Its
        prediction intervals are asymmetric.
    max_iter : int
        The limit on EM iterations.

    References
    ----------
    Yao, W. and Li, L. (2014). A new regression model: modal linear regression. Scandinavian
    Journal of Statistics 41, 656-671.

    Examples
    --------
    >>> fit = fr.fit("calls ~ year", fr.datasets.load("phones"), method=fr.Modal())
    >>> round(float(fit.coef[1]), 2)
    0.11
    """

    bandwidth: float | None = None
    start: Literal["mm", "huber", "ls"] = "mm"
    target: Literal["centre", "mode"] = "centre"
    max_iter: int = 1000

    def __post_init__(self) -> None:
        if self.bandwidth is not None:
            check_number("bandwidth", self.bandwidth, 0, math.inf, "(]")
        check_choice("start", self.start, _PILOTS)
        check_choice("target", self.target, ("centre", "mode"))
        check_count("max_iter", self.max_iter)

    def _build_config(self) -> MethodConfig:
        mm = self.start == "mm"
        return MethodConfig(
            EstimatorKind.MODAL,
            loss=(MM() if mm else M()).loss._parameters,
            scale=(MM()._s_stage if mm else M())._scale_rule,
            max_iter=self.max_iter,
            bandwidth=self.bandwidth or 0,
            pilot=_PILOTS[self.start],
            seeks_mode=self.target == "mode",
        )

    def _describe(self, n: float, p: int) -> str:
        source = "fixed" if self.bandwidth else f"chosen for the {self.target}"
        return f"Modal regression: start {self.start!r}; bandwidth {source}"

    @property
    def _capabilities(self) -> Capability:
        return Capability.HIGH_BREAKDOWN if self.start == "mm" else Capability(0)

    def _compute_properties(self, n: int | None) -> Properties:
        adapts = self.bandwidth is None and self.target == "centre"
        return Properties(1 if adapts else math.nan, 0.5 * (self.start == "mm"))
