"""Least trimmed squares."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

lazy from scipy.special import ndtri

from fastrobust._kernels.bindings.methods import MethodConfig
from fastrobust._kernels.design.model import EstimatorKind
from fastrobust._utils.options import check_flag
from fastrobust.regression.methods.base import (
    Capability,
    Method,
    Properties,
)
from fastrobust.regression.methods.coverage import check_coverage, get_coverage_fraction


def _compute_edge_mass(fraction: float) -> float:
    """2 z φ(z), where the interval ±z holds that fraction of a standard normal."""
    z = float(ndtri((1 + min(fraction, 1 - 1e-15)) / 2))
    return z * math.exp(-z * z / 2) * math.sqrt(2 / math.pi)


@dataclass(frozen=True, kw_only=True)
class LTS(Method):
    """Least trimmed squares.

    The objective is the sum of the `h` smallest squared residuals.

    Parameters
    ----------
    h : int, optional
        The number of rows to fit, from n / 2 to n, and above p. The default is
        n // 2 + (p + 1) // 2, which gives the highest breakdown point.
    fraction : float, optional
        Instead of `h`: use floor(fraction * n), or the default if that is larger.
    reweight : bool, default False
        Then fit least squares to the rows within 2.24 scales, which is far more efficient and has
        standard errors. The objective is then the sum of squares of those rows.

    References
    ----------
    Rousseeuw and Van Driessen (2006). Computing LTS regression for large data sets. Data Mining
    and Knowledge Discovery 12, 29-45.

    Examples
    --------
    >>> plant = fr.datasets.load("stackloss")
    >>> round(fr.fit("loss ~ air + temp + acid", plant, method=fr.LTS(h=13)).objective, 4)
    2.9324
    """

    h: int | None = None
    fraction: float | None = None
    reweight: bool = False

    def __post_init__(self) -> None:
        check_coverage(self.h, self.fraction)
        check_flag("reweight", self.reweight)

    def _build_config(self) -> MethodConfig:
        return MethodConfig(
            EstimatorKind.LTS, h=self.h or 0, fraction=self.fraction or 0, reweight=self.reweight
        )

    def _describe(self, n: float, p: int) -> str:
        text = f"Least trimmed squares (LTS): h = {self._config.resolve_coverage(n, p)}"
        return text + "; reweighted at 2.24 scales" if self.reweight else text

    @cached_property
    def _first_stage(self) -> LTS | None:
        return replace(self, reweight=False) if self.reweight else None

    @property
    def _capabilities(self) -> Capability:
        return Capability.HIGH_BREAKDOWN | Capability.TRIMMED

    def _compute_properties(self, n: int | None) -> Properties:
        fraction = get_coverage_fraction(self.h, self.fraction, n)
        raw = fraction - _compute_edge_mass(fraction)
        if not self.reweight:
            return Properties(raw, 1 - fraction)
        kept, inherited = 0.975, _compute_edge_mass(0.975)
        variance = (
            kept - inherited + inherited**2 / raw + 2 * inherited * min((kept - inherited) / raw, 1)
        )
        return Properties(kept**2 / variance, 1 - fraction)

    @property
    def _no_formula_message(self) -> str:
        return (
            "Raw LTS has no sound formula for standard errors. Use fr.bootstrap(fit), or fit "
            "with fr.LTS(reweight=True)."
        )
