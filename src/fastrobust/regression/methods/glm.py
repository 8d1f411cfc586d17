"""Generalised linear models, as a method."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from fastrobust._kernels.bindings.methods import MethodConfig
from fastrobust._kernels.design.model import EstimatorKind, Status
from fastrobust._kernels.primitives.families import Family, GLMEquations, Link
from fastrobust._utils.options import check_choice, check_count, check_number
from fastrobust._utils.types import Floats
from fastrobust.losses import Huber
from fastrobust.regression.data import RegressionData
from fastrobust.regression.methods.base import Capability, Method, Properties
lazy from fastrobust._kernels.bindings.glm import invert_link
lazy from fastrobust.regression.glm.result import GLMFit

type FamilyName = Literal["binomial", "poisson", "gamma"]
type LinkName = Literal["logit", "probit", "cloglog", "log", "identity", "sqrt", "inverse"]
type GLMMethodName = Literal["robust", "quasi-likelihood", "mle"]

# The first link of each family is its default.
_LINKS = {
    "binomial": ("logit", "probit", "cloglog"),
    "poisson": ("log", "identity", "sqrt"),
    "gamma": ("log", "inverse", "identity"),
}
_EQUATIONS = {
    "robust": GLMEquations.RESISTANT,
    "quasi-likelihood": GLMEquations.QUASI_LIKELIHOOD,
    "mle": GLMEquations.LIKELIHOOD,
}


@dataclass(frozen=True)
class GLM(Method):
    """A generalised linear model, for `fit_batch`, `fit_groups`, `fit_rolling` and `simulate`.

    `fit_glm` defines the methods. In those drivers, a binomial y is the proportion of successes,
    and `weights` are the trials. The objective is the deviance of all the rows.

    Parameters
    ----------
    family, link, method
        As for `fit_glm`.
    tuning : float
        Huber's constant for the Pearson residuals, from 0.5 to 10.
    max_iter : int
        The limit on the iterations of each solve.

    References
    ----------
    Cantoni, E. and Ronchetti, E. (2001). Robust inference for generalized linear models. JASA 96,
    1022-1030.

    Examples
    --------
    >>> counts = np.random.default_rng(0).poisson(3, (500, 40))
    >>> fr.fit_batch(np.arange(40), counts, method=fr.GLM("poisson")).coef.shape
    (500, 2)
    """

    family: FamilyName
    _: KW_ONLY
    link: LinkName | None = None
    method: GLMMethodName = "robust"
    tuning: float = 1.345
    max_iter: int = 500

    def __post_init__(self) -> None:
        check_choice("family", self.family, _LINKS)
        if self.link is not None:
            check_choice(f"link, for family={self.family!r},", self.link, _LINKS[self.family])
        check_choice("method", self.method, _EQUATIONS)
        check_number("tuning", self.tuning, 0.5, 10, "[]")
        if self.method == "mle" and self.tuning != GLM.tuning:
            raise ValueError(f'tuning={self.tuning} does not apply to method="mle".')
        check_count("max_iter", self.max_iter)

    @property
    def _link(self) -> Link:
        return Link[(self.link or _LINKS[self.family][0]).upper()]

    @property
    def _result_type(self) -> Any:
        return GLMFit

    @property
    def _capabilities(self) -> Capability:
        return Capability.LINK

    def _build_config(self) -> MethodConfig:
        return MethodConfig(
            EstimatorKind.GLM, loss=Huber(self.tuning)._parameters, max_iter=self.max_iter,
            family=Family[self.family.upper()], link=self._link, equations=_EQUATIONS[self.method],
        )  # fmt: skip

    def _invert_link(self, eta: Floats) -> Floats:
        return invert_link(self._link, eta)

    def _describe(self, n: float, p: int) -> str:
        how = {
            "robust": f"quasi-likelihood with {Huber(self.tuning)} and weights against outliers",
            "quasi-likelihood": f"quasi-likelihood with {Huber(self.tuning)}",
            "mle": "maximum likelihood",
        }[self.method]
        return f"Generalised linear model: {self.family}, {self._link.name.lower()} link; {how}"

    def _compute_properties(self, n: int | None) -> Properties:
        return Properties(1, 0) if self.method == "mle" else Properties(math.nan, math.nan)

    def _describe_failure(self, status: int, sample: RegressionData) -> str:
        y = sample.y
        if status == Status.BAD_RESPONSE:
            is_invalid, rule = {
                "binomial": ((y < 0) | (y > 1), "lie in [0, 1], or be successes out of trials="),
                "poisson": (y < 0, "not be negative"),
                "gamma": (y < 1e-100, "be positive"),
            }[self.family]
            row = np.arange(len(y))[sample.active][np.argmax(is_invalid[sample.active])]
            return f"For family={self.family!r}, y must {rule}; got {y[row]:g} at row {row}."
        cause = "the two outcomes" if self.family == "binomial" else "some rows whose y is all zero"
        outliers = "" if self.method == "mle" else " once outliers are given less weight"
        return (
            f"The data show separation: a combination of the columns separates {cause}{outliers}, "
            "so a coefficient is infinite. Drop the term or merge the level that does it"
            + ("." if self.method == "mle" else ', or try method="mle".')
        )
