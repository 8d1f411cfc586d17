"""Plots of mixtures, and of their draws."""

import numpy as np
from matplotlib.axes import Axes

from fastrobust._utils.options import check_choice
from fastrobust._utils.types import Floats
from fastrobust.plots.canvas import draw_points, escape_label, get_axes
lazy from fastrobust.mixture.estimation import Mixture

ELLIPSE_RADIUS = float(np.sqrt(-2 * np.log(0.05)))  # holds 95% of a bivariate normal


def draw_mixture(mixture: Mixture, columns: list[int], ax: Axes | None) -> Axes:
    ax = get_axes(ax)
    if len(columns) == 1:
        _draw_densities(mixture, columns[0], ax)
    else:
        _draw_ellipses(mixture, columns, ax)
    labels = [escape_label(mixture._names[j]) for j in columns] + ["density"]
    ax.set(xlabel=labels[0], ylabel=labels[1])
    ax.legend(title="component", fontsize="small", ncols=1 + len(mixture.weights) // 10)
    return ax


def _draw_densities(mixture: Mixture, column: int, ax: Axes) -> None:
    x, means = mixture.data[:, column], mixture.means[:, column, None]
    sds = np.sqrt(mixture.covariances[:, column, column, None])
    ax.hist(x, bins=int(np.clip(3 * len(x) ** 0.5, 10, 100)), density=True, color="0.85")
    grid = np.unique(means + sds * np.linspace(-4, 4, 161))
    densities = np.exp(-0.5 * ((grid - means) / sds) ** 2) / (sds * np.sqrt(2 * np.pi))
    densities *= mixture.weights[:, None]
    for k, density in enumerate(densities):
        ax.plot(grid, density, color=f"C{k}", label=str(k))
    ax.plot(grid, densities.sum(axis=0), "--", color="0.2", linewidth=1, label="total")


def _draw_ellipses(mixture: Mixture, columns: list[int], ax: Axes) -> None:
    labels, angles = mixture.probabilities().argmax(axis=1), np.linspace(0, 2 * np.pi, 200)
    circle = ELLIPSE_RADIUS * np.array([np.cos(angles), np.sin(angles)])
    for k, (mean, covariance) in enumerate(zip(mixture.means, mixture.covariances, strict=True)):
        draw_points(ax, *mixture.data[labels == k][:, columns].T, color=f"C{k}", alpha=0.5)
        ellipse = mean[columns] + (np.linalg.cholesky(covariance[columns][:, columns]) @ circle).T
        ax.plot(*ellipse.T, color=f"C{k}", label=str(k))


def draw_trace(parameters: dict[str, Floats], name: str | None, ax: Axes | None) -> Axes:
    name = name or list(parameters)[1]
    check_choice("parameter", name, parameters)
    ax = get_axes(ax)
    for k, values in enumerate(parameters[name].T):
        ax.plot(values, ".", markersize=1.5, alpha=0.6, label=str(k), rasterized=True)
    ax.set(xlabel="draw", ylabel=name)
    ax.margins(y=0.2)
    ax.legend(markerscale=6, fontsize="small", loc="upper center", ncols=6)
    return ax
