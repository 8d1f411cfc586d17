"""Smoothers: densities, local polynomial and local modal regression, lowess, and splines."""

from fastrobust.smooth.density import Density, kde
from fastrobust.smooth.local import kernel_regression, local_modal, local_polynomial
from fastrobust.smooth.nearest_neighbours import lowess
from fastrobust.smooth.result import Smooth
from fastrobust.smooth.splines import Spline, spline

__all__ = [
    "Density",
    "Smooth",
    "Spline",
    "kde",
    "kernel_regression",
    "local_modal",
    "local_polynomial",
    "lowess",
    "spline",
]
