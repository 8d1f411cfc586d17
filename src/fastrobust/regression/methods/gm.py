"""GM-estimators."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from fastrobust._kernels.bindings.methods import MethodConfig
from fastrobust._kernels.design.model import EstimatorKind
from fastrobust._utils.options import check_choice, check_count
from fastrobust.losses import (
    Huber,
)
from fastrobust.regression.methods.base import (
    Capability,
    Method,
    Properties,
)
from fastrobust.regression.methods.s import S


@dataclass(frozen=True, kw_only=True)
class GM(Method):
    """A Huber fit in which no row, however far out in X, has more than a bounded influence.

    Each row gets a leverage weight w = min(1, c / d²), where d is its Mahalanobis distance among
    the k continuous predictors and c is the 95% point of χ²(k). The mean and covariance behind d
    are weighted by w itself and by each row's bisquare weight at an S fit, so bad leverage points
    cannot mask each other. The scale is that of the S fit.

    Parameters
    ----------
    kind : {"mallows", "schweppe"}, default "mallows"
        With u = r / scale, "mallows" solves Σ w ψ(u) x = 0. "schweppe" solves Σ w ψ(u / w) x = 0,
        which does not downweight the leverage points that fit well.
    tuning : float, default 1.345
        The constant of Huber's ψ.
    max_iter : int, default 1000
        The iteration limit of each stage.

    References
    ----------
    Hampel, Ronchetti, Rousseeuw and Stahel (1986). Robust Statistics, chapter 6. Wiley.

    Examples
    --------
    >>> fit = fr.fit("loss ~ air + temp + acid", fr.datasets.load("stackloss"), method=fr.GM())
    >>> np.asarray(fit.coef).round(1)
    array([-40.4,   0.8,   0.9,  -0.1])
    """

    kind: Literal["mallows", "schweppe"] = "mallows"
    tuning: float = 1.345
    max_iter: int = 1000

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, ("mallows", "schweppe"))
        Huber(self.tuning)
        check_count("max_iter", self.max_iter)

    @cached_property
    def _first_stage(self) -> S:
        return S(max_iter=self.max_iter)

    def _build_config(self) -> MethodConfig:
        return MethodConfig(
            EstimatorKind.GM,
            loss=Huber(self.tuning)._parameters,
            scale=self._first_stage._scale_rule,
            max_iter=self.max_iter,
            schweppe=self.kind == "schweppe",
        )

    def _describe(self, n: float, p: int) -> str:
        return f"GM-estimator: {self.kind.title()} weights, {Huber(self.tuning)}; S scale"

    @property
    def _capabilities(self) -> Capability:
        return Capability.HIGH_BREAKDOWN

    def _compute_properties(self, n: int | None) -> Properties:
        return Properties(math.nan, 0.5)
