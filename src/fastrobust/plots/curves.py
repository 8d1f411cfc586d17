"""Plots of smoothers."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from fastrobust._utils.types import Floats
from fastrobust.plots.canvas import draw_points, escape_label, get_axes
from fastrobust.smooth.scatterplot import Scatterplot


def draw_curve(
    data: Scatterplot,
    at: Any,
    fitted: Floats,
    band: Floats | None,
    derivative: int,
    with_points: bool,
    ax: Axes | None,
    style: dict[str, Any],
) -> Axes:
    ax, order = get_axes(ax), np.argsort(at)
    if with_points and not derivative:  # below every curve, also those drawn earlier
        draw_points(ax, data.axis.restore_type(data.x), data.y, zorder=0.9)
    style = {"linewidth": 2} | normalize_kwargs(style, Line2D)
    (line,) = ax.plot(at[order], fitted[order], **style)
    if band is not None:
        ax.fill_between(at[order], *band[order].T, color=line.get_color(), alpha=0.25, linewidth=0)
    name = f"derivative {derivative} of {data.label}" if derivative else data.label
    ax.set(xlabel=escape_label(data.axis.label), ylabel=escape_label(name))
    return ax


def draw_density(
    grid: Any, density: Floats, x_label: str, ax: Axes | None, style: dict[str, Any]
) -> Axes:
    ax = get_axes(ax)
    ax.plot(grid, density, **style)
    ax.set(xlabel=escape_label(x_label), ylabel="density")
    return ax
