"""Plots of estimates: fitted lines, and the quantile process."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from fastrobust._utils.options import check_flag, check_number
from fastrobust.inference.hypothesis import Terms, find_coefficients
from fastrobust.plots.canvas import draw_points, escape_label, get_axes, get_panels, merge_style
from fastrobust.regression.methods.base import check_linear
from fastrobust.regression.nonlinear.fitting import NonlinearFit
from fastrobust.regression.results.comparison import read_named_fits
from fastrobust.regression.results.fit import Fit

MAX_PANELS = 36


def lines(fits: Any, *, points: bool = True, ax: Axes | None = None, **style: Any) -> Axes:
    """Draw the lines of fits with one predictor, over the data of the first, with a legend.

    Parameters
    ----------
    fits : Fit, list or mapping
        A mapping gives the labels; otherwise they are the names of the methods.
    points : bool
        Whether to draw the data.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default, those of a new figure.
    **style
        Line2D options for every line, such as `label` and `linestyle`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> fits = fr.fit_quantiles("food ~ income", fr.datasets.load("engel"), [0.1, 0.9])
    >>> fr.plots.lines(fits).get_legend_handles_labels()[1]
    ['0.1', '0.9']
    """
    check_flag("points", points)
    named = read_named_fits(fits)
    for fit in named.values():
        fit._sample.check_no_offset("plots.lines")
        check_linear(fit.method, "plots.lines")
        if fit._sample.x.shape[1] != 1 or isinstance(fit, NonlinearFit):
            raise ValueError("Lines can be drawn only for linear fits with one predictor.")
    ax, sample = get_axes(ax), next(iter(named.values()))._sample
    x = sample.x[sample.active, 0]
    if points:
        draw_points(ax, x, sample.y[sample.active])
    ends = np.array([x.min(), x.max()])
    for name, fit in named.items():
        y = fit._sample.intercept * fit.coef[0] + fit.coef[-1] * ends
        ax.plot(ends, y, **merge_style(style, label=escape_label(name)))
    ax.set(xlabel=escape_label(sample.names[-1]), ylabel=escape_label(sample.response or "y"))
    ax.legend()
    return ax


def quantile_process(
    fits: Mapping[float, Fit],
    terms: Terms | None = None,
    *,
    level: float = 0.95,
    band: bool = True,
    ax: Any = None,
    **style: Any,
) -> NDArray[np.object_]:
    """Plot each coefficient against the quantile level, with a pointwise confidence band.

    Parameters
    ----------
    fits : QuantileFits
        A result of `fit_quantiles`.
    terms : str, int or list, optional
        Term names or indices in `coef`. The default is all the coefficients.
    level : float
        The confidence level of the band.
    band : bool
        Whether to draw the band. It has a gap at any level that has no interval.
    ax : matplotlib.axes.Axes or array_like of them, optional
        One for each coefficient; by default, those of a new figure.
    **style
        Line2D options for the curves, such as `label` and `color`.

    Returns
    -------
    ndarray of matplotlib.axes.Axes

    Examples
    --------
    >>> fits = fr.fit_quantiles("food ~ income", fr.datasets.load("engel"), [0.25, 0.5, 0.75])
    >>> [panel.get_ylabel() for panel in fr.plots.quantile_process(fits)]
    ['Intercept', 'income']
    """
    check_number("level", level, 0, 1)
    check_flag("band", band)
    if not isinstance(fits, Mapping) or not fits:
        raise TypeError(f"fits must be a result of fit_quantiles; got {type(fits).__name__}.")
    taus = sorted(fits)
    ordered = [fits[tau] for tau in taus]
    names = ordered[0].names
    indices = range(len(names)) if terms is None else find_coefficients(ordered[0], terms, "terms")
    if len(indices) > MAX_PANELS:
        raise ValueError(f"terms selects {len(indices)} coefficients; the maximum is {MAX_PANELS}.")
    limits = np.full((len(taus), len(names), 2), np.nan)
    for row, fit in enumerate(ordered if band else ()):
        with suppress(ValueError):  # a level beyond the data has no interval
            limits[row] = fit.conf_int(level)
    panels, style = get_panels(ax, len(indices)), merge_style(style, marker=".")
    for panel, index in zip(panels.flat, indices, strict=True):
        (line,) = panel.plot(taus, [fit.coef[index] for fit in ordered], **style)
        if band:
            color = line.get_color()
            panel.fill_between(taus, *limits[:, index].T, color=color, alpha=0.25, linewidth=0)
        panel.set(xlabel="quantile level", ylabel=escape_label(names[index]))
    return panels
