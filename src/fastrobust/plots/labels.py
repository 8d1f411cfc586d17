"""Flagged points and their labels, which are laid out when the figure is drawn."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

from fastrobust._utils.tables import escape_controls
from fastrobust._utils.types import Floats, Mask
from fastrobust.plots.canvas import draw_points, escape_label

MAX_COORDINATE = 1e100
MAX_LABELS = 15
MAX_LABEL_LENGTH = 24
_HORIZONTAL = {"left": 3, "right": -3}  # the offset in points for each alignment
_VERTICAL = {"center": 0, "bottom": 1, "top": -1}


class _LabelLayout(Artist):
    """Moves each label to a free position beside its point, or hides it if there is none.

    It is drawn before the labels, when the final size and limits of the axes are known.
    """

    def __init__(self, ax: Axes) -> None:
        super().__init__()
        self.ax = ax
        self.labels: list[Annotation] = []
        self.set(zorder=-1, in_layout=False)

    def draw(self, renderer: RendererBase) -> None:
        frame, radius = self.ax.bbox, self.ax.figure.dpi / 72  # one point
        centres = (self.ax.transData.transform(label.xy) for label in self.labels)
        occupied = [Bbox([centre - radius, centre + radius]) for centre in centres]
        for label in self.labels:
            label.set_visible(True)
            for vertical, horizontal in itertools.product(_VERTICAL, _HORIZONTAL):
                label.xyann = _HORIZONTAL[horizontal], _VERTICAL[vertical]
                label.set(horizontalalignment=horizontal, verticalalignment=vertical)
                box = label.get_window_extent(renderer)
                is_inside = frame.contains(box.x0, box.y0) and frame.contains(box.x1, box.y1)
                if is_inside and not box.count_overlaps(occupied):
                    occupied.append(box.padded(radius))
                    break
            else:
                label.set_visible(False)


def _label_points(ax: Axes, points: Iterable[tuple[float, float, str]]) -> None:
    """Label each (x, y, text). Where labels would collide, the earlier one is shown."""
    layout = next((artist for artist in ax.artists if isinstance(artist, _LabelLayout)), None)
    if layout is None:
        ax.add_artist(layout := _LabelLayout(ax))
    for x, y, text in points:
        text = text if len(text) <= MAX_LABEL_LENGTH else f"{text[: MAX_LABEL_LENGTH - 1]}…"
        layout.labels.append(
            ax.annotate(
                escape_label(text), (x, y), xytext=(3, 0), textcoords="offset points", size=8,
                in_layout=False,
            )
        )  # fmt: skip


def draw_flagged_points(
    ax: Axes,
    x: Floats,
    y: Floats,
    is_flagged: Mask,
    priorities: Floats,
    row_labels: Any = None,
    **style: Any,
) -> None:
    """Draw all rows, with the flagged ones in colour. Label those of the highest priority."""
    x, y = (np.clip(values, -MAX_COORDINATE, MAX_COORDINATE) for values in (x, y))
    draw_points(ax, x[~is_flagged], y[~is_flagged], **style)
    draw_points(ax, x[is_flagged], y[is_flagged], color="C3")
    rows = np.flatnonzero(is_flagged)
    rows = rows[np.argsort(-priorities[rows], kind="stable")][:MAX_LABELS]
    labels = rows if row_labels is None else row_labels[rows].to_flat_index().astype(str)
    texts = (escape_controls(str(label)) for label in labels)
    _label_points(ax, zip(x[rows], y[rows], texts, strict=True))
