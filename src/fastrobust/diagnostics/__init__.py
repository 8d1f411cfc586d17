"""Checks of a fit's rows and residuals, and of how a method reacts to bad data."""

from fastrobust.diagnostics.projection import outlyingness
from fastrobust.diagnostics.residuals import box_cox, check_residuals, variance_weights
from fastrobust.diagnostics.resistance import empirical_breakdown, properties, sensitivity_curve

__all__ = [
    "box_cox",
    "check_residuals",
    "empirical_breakdown",
    "outlyingness",
    "properties",
    "sensitivity_curve",
    "variance_weights",
]
