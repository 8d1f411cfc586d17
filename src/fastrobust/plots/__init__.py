"""Plots, which need matplotlib. Each takes `ax=`, and returns the axes that it drew on."""

from fastrobust.plots.coefficients import lines, quantile_process
from fastrobust.plots.fits import (
    diagnostics,
    outlier_map,
    qq,
    residuals,
    response,
    scale_location,
    weights,
)
from fastrobust.plots.methods import bootstrap, losses, power
from fastrobust.plots.nonlinear import curve

__all__ = [
    "bootstrap",
    "curve",
    "diagnostics",
    "lines",
    "losses",
    "outlier_map",
    "power",
    "qq",
    "quantile_process",
    "residuals",
    "response",
    "scale_location",
    "weights",
]
