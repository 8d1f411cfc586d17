"""The plot of a shift function."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastrobust._utils.types import Floats
from fastrobust.plots.canvas import get_axes


def plot_shift(table: Mapping[str, Floats], ax: Axes | None, **style: Any) -> Axes:
    """Differences of quantiles with their intervals, against the quantiles of x."""
    ax = get_axes(ax)
    order = np.argsort(table["quantile"])
    x, estimate, lower, upper = (table[k][order] for k in ("x", "estimate", "lower", "upper"))
    ax.axhline(0, color="0.3", linewidth=0.8, linestyle="--")
    (line,) = ax.plot(x, estimate, "o-", **style)
    ax.vlines(x, lower, upper, color=line.get_color(), linewidth=1)
    ax.set(xlabel="quantile of x", ylabel="difference of quantiles, x − y")
    return ax
