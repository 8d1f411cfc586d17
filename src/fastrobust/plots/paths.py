"""The plot of a penalised path."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from fastrobust._utils.types import Floats
from fastrobust.plots.canvas import escape_label, get_axes

MAX_LABELS = 8


def draw_path(alphas: Floats, slopes: Floats, names: Sequence[str], ax: Axes | None) -> Axes:
    """`slopes` has a row for each alpha. Those with the largest mean magnitude are labelled."""
    ax, order = get_axes(ax), np.argsort(-alphas)
    alphas, slopes = alphas[order], slopes[order]
    sizes = np.abs(slopes).mean(axis=0)
    ranking = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    marker = "o" if len(alphas) < 10 else None
    if len(ranking) > MAX_LABELS:
        ax.plot(alphas, slopes[:, ranking[MAX_LABELS:]], color="0.75", linewidth=0.7, marker=marker)
    for j in ranking[:MAX_LABELS]:
        ax.plot(alphas, slopes[:, j], label=escape_label(names[j]), marker=marker)
    if alphas[-1] > 0:
        ax.set_xscale("log")
    elif alphas[0] > 0:
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0][-1])
    ax.xaxis.set_inverted(True)
    ax.set(xlabel="alpha", ylabel="coefficient × scale of its column")
    if len(ranking):
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax
