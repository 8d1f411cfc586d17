"""What all plots share."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D
lazy import matplotlib.pyplot as plt

GUIDE_STYLE: dict[str, Any] = {"color": "0.3", "linewidth": 0.8, "linestyle": "--"}


def get_axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    return plt.subplots(layout="constrained")[1]


def get_panels(ax: Any, count: int) -> Any:
    """An array of `count` axes: those in `ax`, or those of a new figure."""
    if ax is not None:
        if np.size(ax) != count:
            raise ValueError(f"ax must hold {count} axes; got {np.size(ax)}.")
        return np.atleast_1d(np.asarray(ax, object))
    column_count = math.ceil(math.sqrt(count))
    row_count = math.ceil(count / column_count)
    size = 4.5 * column_count, 3.4 * row_count
    figure = plt.figure(figsize=size, layout="constrained")
    return np.array([figure.add_subplot(row_count, column_count, k + 1) for k in range(count)])


def escape_label(text: object) -> str:
    """Keep matplotlib from reading a user's name as mathematics, or hiding it from a legend."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def merge_style(style: dict[str, Any], **defaults: Any) -> dict[str, Any]:
    """The caller's Line2D options over the defaults, whatever aliases they use."""
    return defaults | normalize_kwargs(style, Line2D)


def draw_points(ax: Axes, x: Any, y: Any, **style: Any) -> None:
    is_large = len(x) > 2000
    style = merge_style(
        style, color="0.55", marker=".", linestyle="none", markersize=1 if is_large else 4,
        rasterized=is_large,
    )  # fmt: skip
    ax.plot(x, np.clip(y, -1e290, 1e290), **style)
