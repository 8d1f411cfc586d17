"""The interface of a linear method."""

from dataclasses import dataclass, fields
from enum import Flag, auto
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from fastrobust._kernels.bindings.methods import MethodConfig
from fastrobust._kernels.design.model import ScaleRule
from fastrobust._utils.types import Floats
from fastrobust.losses import Loss
lazy from fastrobust.regression.data import RegressionData


class NoFormulaError(ValueError):
    """The method has no formula for its standard errors."""


class Capability(Flag):
    """What a driver may assume of a method. Drivers test these, and never a method's class."""

    CONVEX = auto()  # the optimum does not depend on the start, so a refit can be warm-started
    DROP_TEST = auto()  # the objective is a sum of `_compute_rho`
    FAST_BOOTSTRAP = auto()  # it solves estimating equations in `_loss` at an S scale
    HIGH_BREAKDOWN = auto()  # it starts with a global search, from random subsets
    LINEAR_IN_RESPONSE = auto()
    LINK = auto()  # a GLM: the mean is a function of X @ coef, and errors are not additive
    NONLINEAR = auto()  # `fit_nonlinear` takes it
    START = auto()  # `fit` takes start=
    TRIMMED = auto()  # it fits a subset, so its bootstrap distribution has heavy tails


class Properties(NamedTuple):
    """In large samples: efficiency at the normal, and the fraction of arbitrary rows withstood.

    The efficiency is NaN where it depends on the data.
    """

    efficiency: float
    breakdown: float


@dataclass(frozen=True, kw_only=True)
class ScaleParameters:
    """The `Scale` struct of the kernels."""

    rule: ScaleRule
    constant: float
    tuning: float = 0


@dataclass(frozen=True, kw_only=True)
class Method:
    """The base class of the estimators: immutable, hashable values that hold their options.

    Pass an instance of a subclass as `method`, to `fit` or any other driver.

    Examples
    --------
    >>> method = fr.MM(efficiency=0.85)
    >>> isinstance(method, fr.Method), method == fr.MM(efficiency=0.85)
    (True, True)
    >>> fr.fit("calls ~ year", fr.datasets.load("phones"), method=method).method.efficiency
    0.85
    """

    _result_type: ClassVar[Any] = None  # a subclass of Fit with no further fields, or None for Fit

    def _build_config(self) -> MethodConfig:
        raise TypeError("Method is a base class; use one such as fr.MM().")

    @cached_property
    def _config(self) -> MethodConfig:
        return self._build_config()

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _describe(self, n: float, p: int) -> str:
        """The method and its constants, for a summary."""
        raise NotImplementedError

    def _compute_properties(self, n: int | None) -> Properties:
        raise NotImplementedError

    @property
    def _capabilities(self) -> Capability:
        return Capability(0)

    @property
    def _loss(self) -> Loss | None:
        """The loss of the residuals over the scale, if the fit is a stationary point of its sum."""
        return None

    @property
    def _tau(self) -> float | None:
        """The quantile of the response that the fit estimates exactly, if any."""
        return None

    def _compute_rho(self, u: Floats, counts: Floats) -> Floats:
        """Each row's term of the objective, at the standardised residuals `u`."""
        if self._loss is None:
            raise NotImplementedError
        return self._loss.rho(u)

    @cached_property
    def _first_stage(self) -> Method | None:
        """The method of a fit's `initial`."""
        return None

    @property
    def _needs_initial_fit(self) -> bool:
        """Whether the covariance depends on the first stage."""
        return self._first_stage is not None and Capability.TRIMMED in self._capabilities

    @property
    def _reduced(self) -> Method:
        """The method for a model with some of the terms dropped."""
        return self

    @property
    def _has_residual_scores(self) -> bool:
        """Whether the residuals and the scale determine its scores, with no robust weights."""
        is_linear = Capability.LINEAR_IN_RESPONSE in self._capabilities
        return is_linear or self._loss is not None or self._tau is not None

    @property
    def _no_formula_message(self) -> str:
        return f"{self!r} has no sound formula for standard errors. Use fr.bootstrap(fit)."

    def _invert_link(self, eta: Floats) -> Floats:
        """The fitted values at X @ coef."""
        return eta

    def _describe_failure(self, status: int, sample: RegressionData) -> str:
        """The message for a status that only this method returns."""
        raise NotImplementedError

    def _invert_test(
        self, sample: RegressionData, coef: Floats, level: float, is_robust: bool
    ) -> Floats | None:
        """Confidence limits for a method that has them without a covariance."""
        return None


def check_linear(method: Method, operation: str) -> None:
    """Refuse a GLM for an operation that needs y = X @ coef + error."""
    if Capability.LINK in method._capabilities:
        raise ValueError(
            f"{operation} does not apply to {method!r}. A GLM works in fit_glm, fit_batch, "
            "fit_groups, fit_rolling, simulate, bootstrap, wald_test, anova, "
            "estimate_contrasts and estimate_means."
        )
