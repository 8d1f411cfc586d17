"""Diagnostic plots of a fit's rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
lazy from scipy.special import betaincinv, ndtri

from fastrobust._utils.options import check_flag, check_number
from fastrobust._utils.types import Floats, Mask
from fastrobust.diagnostics.rows import tabulate_rows
from fastrobust.plots.canvas import (
    GUIDE_STYLE,
    draw_points,
    escape_label,
    get_axes,
    get_panels,
    merge_style,
)
from fastrobust.plots.labels import MAX_COORDINATE, draw_flagged_points
from fastrobust.regression.results.fit import Fit
from fastrobust.regression.results.summary import OUTLIER_CUTOFF
lazy from fastrobust.smooth import lowess

MAX_SMOOTHED_ROWS = 5000


def _flag_outliers(fit: Fit) -> Mask:
    if not isinstance(fit, Fit):
        raise TypeError(f"fit must be a result of fr.fit; got {type(fit).__name__}.")
    return np.isin(np.arange(len(fit.residuals)), fit.outliers)


def _draw_rows(
    ax: Axes, fit: Fit, x: Floats, y: Floats, is_flagged: Mask, style: dict[str, Any]
) -> None:
    """The flagged rows are in colour, and those with the largest residuals are labelled."""
    priorities = np.abs(fit._standardised_residuals)
    draw_flagged_points(ax, x, y, is_flagged, priorities, fit._sample.row_labels, **style)


def _draw_trend(ax: Axes, fit: Fit, y: Floats) -> None:
    """Lowess of y on the fitted values; or, if those have few distinct values, medians."""
    sample = fit._sample
    rows, counts = np.arange(len(y))[sample.active], sample.active_counts
    # Beyond the other rows, the curve would have only bad leverage points to follow.
    if len(regular := fit.fitted[np.setdiff1d(rows, fit.outliers)]):
        is_within = (regular.min() <= fit.fitted[rows]) & (fit.fitted[rows] <= regular.max())
        rows, counts = rows[is_within], counts[is_within]
    order, size = np.argsort(fit.fitted[rows]), int(min(counts.sum(), MAX_SMOOTHED_ROWS))
    ranks = (np.arange(size) + 0.5) * counts.sum() / size
    rows = rows[order][np.searchsorted(np.cumsum(counts[order]), ranks)]
    x, y = (np.clip(values[rows], -MAX_COORDINATE, MAX_COORDINATE) for values in (fit.fitted, y))
    grid = np.unique(x)
    if len(grid) <= 10:
        trend = np.array([np.median(y[x == value]) for value in grid])
    else:
        grid = np.unique(np.quantile(x, np.linspace(0, 1, 201), method="nearest"))
        trend = lowess(x, y, at=grid, workers=1).fitted
    ax.plot(grid, trend, color="C0", linewidth=1.5, scaley=False)


def _get_plotted_residuals(fit: Fit) -> tuple[Floats, str]:
    if fit.exact_fit:
        return fit.residuals, "residual"
    return fit._standardised_residuals, "standardised residual"


def _draw_residuals(
    fit: Fit, x: Floats, is_flagged: Mask, x_label: str, ax: Axes | None, style: dict[str, Any]
) -> Axes:
    ax, (y, y_label) = get_axes(ax), _get_plotted_residuals(fit)
    _draw_rows(ax, fit, x, y, is_flagged, style)
    for level in () if fit.exact_fit else (-OUTLIER_CUTOFF, OUTLIER_CUTOFF):
        ax.axhline(level, **GUIDE_STYLE)
    ax.set(xlabel=x_label, ylabel=y_label)
    return ax


def outlier_map(fit: Fit, *, ax: Axes | None = None, **style: Any) -> Axes:
    """Plot residuals against robust distances. Bad leverage points are in the right corners.

    Parameters
    ----------
    fit : Fit
        Its flagged rows are red, and labelled from the data's pandas index or else counted from 0.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default, those of a new figure.
    **style
        Line2D options for the other rows, such as `label` and `color`.

    Returns
    -------
    matplotlib.axes.Axes

    References
    ----------
    Rousseeuw, P. J. and van Zomeren, B. C. (1990). Unmasking multivariate outliers and leverage
    points. JASA 85, 633-639.

    Examples
    --------
    >>> fr.plots.outlier_map(fr.fit("y ~ .", fr.datasets.load("hbk"))).get_xlabel()
    'robust distance'
    """
    is_outlier, (table, cutoff) = _flag_outliers(fit), tabulate_rows(fit)
    distances = table["robust_distance"]
    is_flagged = is_outlier | (distances > cutoff)
    ax = _draw_residuals(fit, distances, is_flagged, "robust distance", ax, style)
    if np.isfinite(cutoff):
        ax.axvline(cutoff, **GUIDE_STYLE)
    return ax


def residuals(fit: Fit, *, smooth: bool = True, ax: Axes | None = None, **style: Any) -> Axes:
    """Plot residuals against fitted values. A trend shows a missing term.

    Parameters
    ----------
    fit, ax, **style
        As for `outlier_map`.
    smooth : bool
        Whether to add a lowess curve.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> fr.plots.residuals(fr.fit("food ~ income", fr.datasets.load("engel"))).get_xlabel()
    'fitted value'
    """
    check_flag("smooth", smooth)
    is_outlier = _flag_outliers(fit)
    ax = _draw_residuals(fit, fit.fitted, is_outlier, "fitted value", ax, style)
    ax.axhline(0, **merge_style({"linestyle": "-"}, **GUIDE_STYLE))
    if smooth and not fit.exact_fit:
        _draw_trend(ax, fit, fit._standardised_residuals)
    return ax


def scale_location(fit: Fit, *, smooth: bool = True, ax: Axes | None = None, **style: Any) -> Axes:
    """Plot the square roots of |residuals| against fitted values. A trend shows unequal variances.

    Parameters
    ----------
    fit, smooth, ax, **style
        As for `residuals`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> fr.plots.scale_location(fr.fit("food ~ income", fr.datasets.load("engel"))).get_ylabel()
    '√|standardised residual|'
    """
    check_flag("smooth", smooth)
    is_outlier, (y, label), ax = _flag_outliers(fit), _get_plotted_residuals(fit), get_axes(ax)
    y = np.sqrt(np.abs(y))
    _draw_rows(ax, fit, fit.fitted, y, is_outlier, style)
    if smooth and not fit.exact_fit:
        _draw_trend(ax, fit, y)
    ax.set(xlabel="fitted value", ylabel=f"√|{label}|")
    return ax


def response(fit: Fit, *, ax: Axes | None = None, **style: Any) -> Axes:
    """Plot the response against the fitted values, with the line on which they are equal.

    Parameters
    ----------
    fit, ax, **style
        As for `outlier_map`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> fr.plots.response(fr.fit("food ~ income", fr.datasets.load("engel"))).get_ylabel()
    'food'
    """
    is_outlier, ax = _flag_outliers(fit), get_axes(ax)
    _draw_rows(ax, fit, fit.fitted, fit.fitted + fit.residuals, is_outlier, style)
    centre = float(np.nanmedian(fit.fitted))
    ax.axline((centre, centre), slope=1, **GUIDE_STYLE)
    ax.set(xlabel="fitted value", ylabel=escape_label(fit._sample.response or "response"))
    return ax


def weights(fit: Fit, *, ax: Axes | None = None, **style: Any) -> Axes:
    """Plot the robust weight of each row.

    Parameters
    ----------
    fit, ax, **style
        As for `outlier_map`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> fr.plots.weights(fr.fit("calls ~ year", fr.datasets.load("phones"))).get_ylabel()
    'robust weight'
    """
    is_outlier, ax = _flag_outliers(fit), get_axes(ax)
    rows = np.arange(len(is_outlier), dtype=float)
    _draw_rows(ax, fit, rows, fit.robust_weights, is_outlier, style)
    ax.set(xlabel="row", ylabel="robust weight", ylim=(-0.05, 1.05))
    return ax


def qq(fit: Fit, *, level: float = 0.95, ax: Axes | None = None, **style: Any) -> Axes:
    """Draw a normal Q-Q plot of the residuals, with a pointwise envelope for normal errors.

    Parameters
    ----------
    fit, ax, **style
        As for `outlier_map`.
    level : float
        The coverage of the envelope.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> fr.plots.qq(fr.fit("food ~ income", fr.datasets.load("engel"))).get_xlabel()
    'normal quantile'
    """
    check_number("level", level, 0, 1)
    ax, u = (
        get_axes(ax),
        np.sort(fit._standardised_residuals[fit._sample.get_expanded_row_indices()]),
    )
    expected = ndtri((np.arange(len(u)) + 0.5) / len(u))
    grid = np.linspace(expected[0], expected[-1], 300)
    indices = np.unique(np.minimum(np.searchsorted(expected, grid), len(u) - 1))
    tails = (1 - level) / 2, (1 + level) / 2
    lower, upper = (ndtri(betaincinv(indices + 1, len(u) - indices, tail)) for tail in tails)
    ax.fill_between(expected[indices], lower, upper, color="C0", alpha=0.25, linewidth=0)
    draw_points(ax, expected, u, **merge_style(style, color="0.25"))
    ax.set(xlabel="normal quantile", ylabel="standardised residual")
    return ax


def diagnostics(fit: Fit, *, ax: Any = None, **style: Any) -> NDArray[np.object_]:
    """Draw four panels: `residuals`, `qq`, `scale_location` and `outlier_map`.

    Parameters
    ----------
    fit, **style
        As for `outlier_map`.
    ax : array_like of matplotlib.axes.Axes, optional
        Four axes; by default, those of a new figure.

    Returns
    -------
    ndarray of matplotlib.axes.Axes, of shape (2, 2)

    Examples
    --------
    >>> fr.plots.diagnostics(fr.fit("y ~ .", fr.datasets.load("hbk")))[1, 1].get_title()
    'Outlier map'
    """
    panels = get_panels(ax, 4).reshape(2, 2)
    plots: dict[str, Callable[..., Axes]] = {
        "Residuals": residuals, "Normal Q-Q": qq, "Scale-location": scale_location,
        "Outlier map": outlier_map,
    }  # fmt: skip
    for panel, (title, plot) in zip(panels.flat, plots.items(), strict=True):
        plot(fit, ax=panel, **style).set_title(title)
    return panels
