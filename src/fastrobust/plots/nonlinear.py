"""The plot of a fitted curve."""

from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastrobust._utils.options import check_number
from fastrobust.plots.canvas import draw_points, escape_label, get_axes, merge_style
from fastrobust.regression.nonlinear.fitting import NonlinearFit

GRID_SIZE = 400


def curve(fit: NonlinearFit, *, level: float = 0.95, ax: Axes | None = None, **style: Any) -> Axes:
    """A nonlinear fit over its data, with a pointwise confidence band and the outliers in colour.

    Parameters
    ----------
    fit
        A result of `fit_nonlinear`, whose x is one column of numbers.
    level
        The confidence level of the band.
    ax
        The axes to draw on; by default, those of a new figure.
    **style
        Line2D options for the curve, such as `label` and `color`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> x = np.arange(1.0, 21)
    >>> fit = fr.fit_nonlinear(lambda x, a, b: a * x**b, x, np.sqrt(x) + 0.1 * np.sin(7 * x))
    >>> fr.plots.curve(fit).get_xlabel()
    'x'
    """
    if not isinstance(fit, NonlinearFit):
        raise TypeError(f"fit must be a result of fit_nonlinear; got {type(fit).__name__}.")
    check_number("level", level, 0, 1)
    x, y, rows = fit._get_abscissa(), fit._sample.y, fit._sample.active
    if x is None:
        raise ValueError('A curve needs x as one column of numbers. Use fit.plot("residuals").')
    ax, regular = get_axes(ax), np.setdiff1d(np.arange(len(x))[rows], fit.outliers)
    draw_points(ax, x[regular], y[regular])
    draw_points(ax, x[fit.outliers], y[fit.outliers], color="C3")
    # The quantiles resolve the curve where x is dense, as when it is spaced logarithmically.
    fractions = np.linspace(0, 1, GRID_SIZE)
    grid = np.union1d(x[rows].min() + np.ptp(x[rows]) * fractions, np.quantile(x[rows], fractions))
    new_x = grid.reshape([-1 if size > 1 else 1 for size in fit._curve.x.shape])
    (line,) = ax.plot(grid, fit.predict(new_x).ravel(), **merge_style(style, linewidth=2))
    with suppress(ValueError):  # the fit has no covariance
        _, lower, upper = fit.predict(new_x, interval="confidence", level=level).T
        ax.fill_between(grid, lower, upper, color=line.get_color(), alpha=0.25, linewidth=0)
    ax.set(xlabel=escape_label(fit._labels[0]), ylabel=escape_label(fit._labels[1]))
    return ax
