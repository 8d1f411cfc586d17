"""Robust location, scale and correlation, and tests that compare groups."""

from fastrobust.stats.anova import trimmed_anova
from fastrobust.stats.contrasts import trimmed_contrasts
from fastrobust.stats.correlations import CorrelationTest, correlation
from fastrobust.stats.effect_sizes import EffectSize, effect_size
from fastrobust.stats.estimators import (
    harrell_davis,
    hodges_lehmann,
    m_location,
    m_scale,
    mad,
    qn,
    sn,
    trimmed_mean,
    winsorized_variance,
)
from fastrobust.stats.filters import FilteredSeries, hampel_filter
from fastrobust.stats.location_tests import LocationTest, one_sample, two_sample, yuen
from fastrobust.stats.quantiles import QuantileComparison, compare_quantiles, shift_function
from fastrobust.stats.slopes import PassingBablokFit, passing_bablok

__all__ = [
    "CorrelationTest",
    "EffectSize",
    "FilteredSeries",
    "LocationTest",
    "PassingBablokFit",
    "QuantileComparison",
    "compare_quantiles",
    "correlation",
    "effect_size",
    "hampel_filter",
    "harrell_davis",
    "hodges_lehmann",
    "m_location",
    "m_scale",
    "mad",
    "one_sample",
    "passing_bablok",
    "qn",
    "shift_function",
    "sn",
    "trimmed_anova",
    "trimmed_contrasts",
    "trimmed_mean",
    "two_sample",
    "winsorized_variance",
    "yuen",
]
