"""Plots of losses, bootstrap distributions and power."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from fastrobust._utils.options import check_choice
from fastrobust.inference.bootstrap import Bootstrap
from fastrobust.losses import LQQ, Bisquare, Cauchy, Hampel, Huber, Loss, Welsch
from fastrobust.plots.canvas import GUIDE_STYLE, escape_label, get_axes, merge_style
from fastrobust.simulation import Study


def losses(
    chosen: Iterable[Loss] | None = None,
    *,
    part: Literal["rho", "psi", "dpsi", "weight"] = "psi",
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Plot loss functions against the standardised residual, with a legend.

    Parameters
    ----------
    chosen : list of Loss, optional
        The default is Huber, bisquare, Hampel, Welsch, Cauchy and LQQ.
    part : {"rho", "psi", "dpsi", "weight"}
        The function to plot.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default, those of a new figure.
    **style
        Line2D options for every curve, such as `label` and `linestyle`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> fr.plots.losses([fr.Huber()], part="weight").get_legend_handles_labels()[1]
    ['Huber(1.345)']
    """
    check_choice("part", part, ("rho", "psi", "dpsi", "weight"))
    ax, u = get_axes(ax), np.linspace(-9, 9, 721)
    for loss in chosen or (Huber(), Bisquare(), Hampel(), Welsch(), Cauchy(), LQQ()):
        ax.plot(u, getattr(loss, part)(u), **merge_style(style, label=str(loss)))
    ax.set(xlabel="standardised residual", ylabel=part)
    ax.legend(fontsize="small")
    return ax


def bootstrap(
    result: Bootstrap,
    term: str | int = -1,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw a histogram of one coefficient's draws, with its estimate and its interval.

    Parameters
    ----------
    result : Bootstrap
        A result of `fr.bootstrap`.
    term : str or int
        A coefficient's name or index.
    level : float
        The confidence level of the interval.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default, those of a new figure.
    **style
        Options of `Axes.hist`, such as `label`, `color` and `histtype`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> fit = fr.fit("food ~ income", fr.datasets.load("engel"), method="huber")
    >>> fr.plots.bootstrap(fr.bootstrap(fit, n_resamples=99, rng=0)).get_xlabel()
    'income'
    """
    if isinstance(term, str):
        check_choice("term", term, result.names)
        term = result.names.index(term)
    ax, draws = get_axes(ax), result.distribution[:, term]
    low, high = np.quantile(draws, [0.002, 0.998])
    defaults: dict[str, Any] = {"bins": 40, "range": (low, high), "color": "0.7"}
    ax.hist(draws, **defaults | style)
    ax.axvline(result.estimate[term], color="C3")
    for limit in result.conf_int(level)[term]:
        ax.axvline(limit, **GUIDE_STYLE)
    ax.set(xlabel=escape_label(result.names[term]), ylabel="resamples")
    return ax


def power(
    study: Study, x: Any = None, *, label: str = "scenario", ax: Axes | None = None, **style: Any
) -> Axes:
    """Plot each test's rejection rate over the scenarios, with bars of two standard errors.

    Parameters
    ----------
    study : Study
        A result of `fr.simulate`, with tests in several scenarios.
    x : array_like, optional
        A number for each scenario. By default the scenarios are categories.
    label : str
        The label of the x axis. The curves are labelled by the names of the tests.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default, those of a new figure.
    **style
        Line2D options for every curve, such as `linestyle`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> worlds = fr.simulation.grid(fr.simulation.LinearWorld(n=20), n=[10, 20])
    >>> study = fr.simulate(worlds, [fr.simulation.WaldTest("ls", drop=1)], n_replicates=20, rng=0)
    >>> fr.plots.power(study, [10, 20], label="n").get_ylabel()
    'rejection rate'
    """
    if "scenario" not in study.tests:
        raise ValueError("A power curve needs a study of tests over several scenarios.")
    ax, table = get_axes(ax), study.tests
    for name in dict.fromkeys(table["procedure"]):
        rows = table["procedure"] == name
        abscissas = (
            [escape_label(scenario) for scenario in table["scenario"][rows]] if x is None else x
        )
        ax.errorbar(
            abscissas,
            table["rate"][rows],
            2 * table["rate_se"][rows],
            **merge_style(style, marker=".", label=escape_label(name)),
        )
    ax.set(xlabel=escape_label(label), ylabel="rejection rate", ylim=(0, 1.02))
    ax.legend(fontsize="small")
    return ax
