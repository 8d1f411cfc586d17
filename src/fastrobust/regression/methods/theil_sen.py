"""The Theil-Sen line."""

import math
from dataclasses import dataclass

from fastrobust._kernels.bindings.methods import MethodConfig
from fastrobust._kernels.design.model import EstimatorKind
from fastrobust._utils.types import Floats
from fastrobust.regression.data import RegressionData
from fastrobust.regression.methods.base import (
    Method,
    Properties,
)
from fastrobust.regression.methods.quantile import Quantile
lazy from fastrobust.stats.slopes import compute_sen_intervals


@dataclass(frozen=True, kw_only=True)
class TheilSen(Method):
    """The median of the slopes between all pairs of rows, for one predictor.

    The intercept is the median of y − slope·x. The objective is the scale. `conf_int` inverts
    Kendall's test: with `cov="model"` that is Sen's interval, and by default the variance of the
    test statistic is estimated, so that the errors' spread may depend on x.

    References
    ----------
    Sen, P. K. (1968). Estimates of the regression coefficient based on Kendall's tau. JASA 63,
    1379-1389.

    Examples
    --------
    >>> fit = fr.fit(range(6), [1.1, 2.9, 5.2, 6.8, 9.1, 40.0], method=fr.TheilSen())
    >>> fit.coef.round(1).tolist()
    [1.0, 2.1]
    """

    def _build_config(self) -> MethodConfig:
        return MethodConfig(EstimatorKind.THEIL_SEN)

    def _describe(self, n: float, p: int) -> str:
        return "Theil-Sen line"

    @property
    def _reduced(self) -> Quantile:
        return Quantile()

    def _compute_properties(self, n: int | None) -> Properties:
        return Properties(9 / math.pi**2, 1 - math.sqrt(0.5))  # for a normal predictor

    @property
    def _no_formula_message(self) -> str:
        return (
            "Theil-Sen has no formula for standard errors. A single fit without clusters has Sen's "
            "intervals, from conf_int(); otherwise use fr.bootstrap(fit)."
        )

    def _invert_test(
        self, sample: RegressionData, coef: Floats, level: float, is_robust: bool
    ) -> Floats | None:
        rows = sample.expand_frequency_weights()
        if not rows.intercept:
            return None
        return compute_sen_intervals(rows.x[:, 0], rows.y, coef, level, is_robust)
