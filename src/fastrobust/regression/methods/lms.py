"""Least median of squares."""

from dataclasses import dataclass

from fastrobust._kernels.bindings.methods import MethodConfig
from fastrobust._kernels.design.model import EstimatorKind
from fastrobust.regression.methods.base import (
    Capability,
    Method,
    Properties,
)
from fastrobust.regression.methods.coverage import check_coverage, get_coverage_fraction


@dataclass(frozen=True, kw_only=True)
class LMS(Method):
    """Least median of squares.

    The objective is the `h`-th smallest squared residual. LTS and MM have the same breakdown
    point, and are more accurate.

    Parameters
    ----------
    h : int, optional
        The rank of the residual, from n / 2 to n, and above p. The default is (n + 1) // 2.
    fraction : float, optional
        Instead of `h`: use floor(fraction * n), or the default if that is larger.

    References
    ----------
    Rousseeuw (1984). Least median of squares regression. JASA 79, 871-880.

    Examples
    --------
    >>> fr.fit(np.arange(7), [1.1, 2.9, 5.1, 6.9, 9.1, 40, 50], method=fr.LMS()).coef.round(1)
    array([1., 2.])
    """

    h: int | None = None
    fraction: float | None = None

    def __post_init__(self) -> None:
        check_coverage(self.h, self.fraction)

    def _build_config(self) -> MethodConfig:
        return MethodConfig(EstimatorKind.LMS, h=self.h or 0, fraction=self.fraction or 0)

    def _describe(self, n: float, p: int) -> str:
        return f"Least median of squares (LMS): h = {self._config.resolve_coverage(n, p)}"

    @property
    def _capabilities(self) -> Capability:
        return Capability.HIGH_BREAKDOWN | Capability.TRIMMED

    def _compute_properties(self, n: int | None) -> Properties:
        return Properties(0, 1 - get_coverage_fraction(self.h, self.fraction, n))
