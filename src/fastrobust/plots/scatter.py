"""Plots of multivariate estimates."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from fastrobust.plots.canvas import GUIDE_STYLE, get_axes
from fastrobust.plots.labels import draw_flagged_points

if TYPE_CHECKING:
    from fastrobust.covariance.components import PrincipalComponents


def plot_component_outliers(fit: PrincipalComponents, ax: Axes | None = None) -> Axes:
    """The outlier map of a robust PCA. Bad leverage points are at the upper right."""
    ax = get_axes(ax)
    is_outlier = np.isin(np.arange(len(fit.scores)), fit.outliers)
    distances = fit.orthogonal_distances
    draw_flagged_points(ax, fit.score_distances, distances, is_outlier, distances)
    ax.axvline(fit.score_cutoff, **GUIDE_STYLE)
    ax.axhline(fit.orthogonal_cutoff, **GUIDE_STYLE)
    ax.set(xlabel="score distance", ylabel="orthogonal distance")
    return ax
