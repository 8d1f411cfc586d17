"""Comparisons of the quantiles of two samples."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastrobust._kernels.bindings.statistics import CompiledStatistic
from fastrobust._kernels.statistics.univariate import StatisticKind
from fastrobust._utils.arrays import as_floats
from fastrobust._utils.options import check_choice, check_number
from fastrobust._utils.parallel import check_memory
from fastrobust._utils.tables import Table
from fastrobust._utils.types import Floats, Seed
from fastrobust.stats.estimators import Missing, compute_harrell_davis_weights
from fastrobust.stats.multiplicity import adjust_hochberg
from fastrobust.stats.resampling import (
    Resampler,
    compute_percentile_interval,
    compute_percentile_pvalue,
)
from fastrobust.stats.results import create_table
from fastrobust.stats.samples import get_resolution, read_samples
lazy from fastrobust.plots.shift import plot_shift

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DECILES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
MAX_QUANTILES = 1000


class QuantileComparison(Table):
    """A `Table` with a row for each quantile.

    Its columns are `quantile`; `x` and `y`, the quantiles of the two samples; their difference
    `estimate`, with the interval from `lower` to `upper`; and `pvalue`. The attribute `seed`,
    passed as `rng`, repeats the bootstrap.

    Examples
    --------
    >>> x = np.arange(50.0)
    >>> list(fr.stats.shift_function(x, 2 * x, rng=0))
    ['quantile', 'x', 'y', 'estimate', 'lower', 'upper', 'pvalue']
    """

    seed: Seed = None

    def plot(self, ax: Axes | None = None, **style: Any) -> Axes:
        """Plot the differences and their intervals against the quantiles of x.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on; by default, new ones.
        **style
            Line2D options, such as `label` and `color`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return plot_shift(self, ax, **style)


class QuantileDraws(NamedTuple):
    columns: dict[str, Floats]
    differences: Floats  # a row of draws for each quantile
    pvalues: Floats
    resampler: Resampler


def _draw_quantiles(
    x: ArrayLike,
    y: ArrayLike,
    quantiles: ArrayLike,
    paired: bool,
    n_resamples: int,
    missing: Missing,
    rng: Seed,
    workers: int | None,
) -> QuantileDraws:
    levels = np.array(as_floats(quantiles, "quantiles"), ndmin=1)
    if levels.ndim != 1 or not 0 < len(levels) <= MAX_QUANTILES:
        raise ValueError(
            f"quantiles must be 1 to {MAX_QUANTILES} numbers; got shape {levels.shape}."
        )
    for quantile in levels.tolist():
        check_number("quantiles", quantile, 0, 1)
    samples = read_samples({"x": x, "y": y}, missing, paired=paired)
    resampler = Resampler.create(n_resamples, rng, workers, len(levels))
    check_memory(len(levels) * max(map(len, samples)), f"The weights of {len(levels)} quantiles")
    estimates, draws = [], []
    for group, values in enumerate(samples):
        weights = [compute_harrell_davis_weights(len(values), quantile) for quantile in levels]
        statistics = [CompiledStatistic(StatisticKind.HARRELL_DAVIS, weights=w) for w in weights]
        ordered = np.sort(values)
        estimates.append(np.array([ordered @ w for w in weights]))
        draws.append(resampler.draw_statistics(statistics, values, 0 if paired else group))
    differences, resolution = draws[0] - draws[1], sum(map(get_resolution, samples))
    differences[np.abs(differences) <= resolution] = 0
    pvalues = np.array([compute_percentile_pvalue(row, 0, 0) for row in differences])
    columns = {"quantile": levels, "x": estimates[0], "y": estimates[1]}
    columns["estimate"] = estimates[0] - estimates[1]
    return QuantileDraws(columns, differences, pvalues, resampler)


def _create_comparison(
    draws: QuantileDraws, intervals: Floats, pvalues: Floats, paired: bool, adjustment: str
) -> QuantileComparison:
    title = (
        f"Harrell-Davis quantiles; percentile bootstrap{' of pairs' * paired}, "
        f"{draws.resampler.n_resamples} resamples\n"
        f"Null hypothesis: x and y have the same quantile\n{adjustment}"
    )
    columns = draws.columns | {
        "lower": intervals[:, 0],
        "upper": intervals[:, 1],
        "pvalue": pvalues,
    }
    table = create_table(QuantileComparison, title, columns)
    table.seed = draws.resampler.recorded_seed
    return table


def compare_quantiles(
    x: ArrayLike,
    y: ArrayLike,
    *,
    quantiles: ArrayLike = (0.25, 0.5, 0.75),
    paired: bool = False,
    level: float = 0.95,
    adjust: Literal["hochberg", "none"] = "hochberg",
    n_resamples: int = 2000,
    missing: Missing = "raise",
    rng: Seed = None,
    workers: int | None = None,
) -> QuantileComparison:
    """Test that two samples have the same quantiles.

    The quantiles are Harrell and Davis's, and their differences are tested by the percentile
    bootstrap, which allows ties. Each sample should have about five values beyond each quantile.

    Parameters
    ----------
    x, y : array_like
        The samples.
    quantiles : float or array_like
        Probabilities in (0, 1).
    paired : bool
        Whether x[i] and y[i] belong to the same subject, and are resampled together.
    level : float
        The confidence level of each interval, which is not adjusted.
    adjust : {"hochberg", "none"}
        The adjustment of the p-values for the number of quantiles.
    n_resamples, missing, rng, workers
        As for `one_sample`.

    Returns
    -------
    QuantileComparison

    References
    ----------
    Wilcox, R. R., Erceg-Hurn, D. M., Clark, F. and Carlson, M. (2014). Comparing two independent
    groups via the lower and upper quantiles. Journal of Statistical Computation and Simulation, 84,
    1543–1551.

    Examples
    --------
    >>> x = np.arange(-50.0, 51)
    >>> table = fr.stats.compare_quantiles(x, 3 * x, rng=0)
    >>> table["pvalue"] < 0.05
    array([ True, False,  True])
    """
    check_number("level", level, 0, 1)
    check_choice("adjust", adjust, ("hochberg", "none"))
    draws = _draw_quantiles(x, y, quantiles, paired, n_resamples, missing, rng, workers)
    intervals = np.array([compute_percentile_interval(row, level) for row in draws.differences])
    pvalues = draws.pvalues if adjust == "none" else adjust_hochberg(draws.pvalues)
    rule = "not adjusted" if adjust == "none" else "adjusted by Hochberg's rule"
    adjustment = f"{100 * level:g}% intervals are pointwise; p-values are {rule}"
    return _create_comparison(draws, intervals, pvalues, paired, adjustment)


def shift_function(
    x: ArrayLike,
    y: ArrayLike,
    *,
    quantiles: ArrayLike = DECILES,
    paired: bool = False,
    level: float = 0.95,
    n_resamples: int = 2000,
    missing: Missing = "raise",
    rng: Seed = None,
    workers: int | None = None,
) -> QuantileComparison:
    """The difference x − y at each decile, with a simultaneous confidence band.

    A constant difference is a shift in location, and a trend is a difference in spread. The band
    consists of percentile intervals of Harrell-Davis estimates, all at the smallest pointwise level
    at which a fraction `level` of the bootstrap curves lie inside every interval. The p-values are
    adjusted in the same way, by the bootstrap distribution of the smallest p-value.

    Parameters
    ----------
    x, y, quantiles, paired, n_resamples, missing, rng, workers
        As for `compare_quantiles`.
    level : float
        The confidence level of the whole band.

    Returns
    -------
    QuantileComparison
        Its `plot` method draws the function.

    References
    ----------
    Doksum, K. A. and Sievers, G. L. (1976). Plotting with confidence: graphical comparisons of two
    populations. Biometrika 63, 421-434.

    Examples
    --------
    >>> x = np.arange(100.0)
    >>> shift = fr.stats.shift_function(x + 50, x, rng=0)
    >>> shift["estimate"].round(6), bool((shift["lower"] > 0).all())
    (array([50., 50., 50., 50., 50., 50., 50., 50., 50.]), True)
    """
    check_number("level", level, 0, 1)
    draws = _draw_quantiles(x, y, quantiles, paired, n_resamples, missing, rng, workers)
    count, ordered = draws.resampler.n_resamples, np.sort(draws.differences, axis=1)
    # The depth of a bootstrap curve is the fewest draws that lie beyond it at any quantile.
    depths = np.full(count, count)
    for row, values in zip(draws.differences, ordered, strict=True):
        n_at_most, n_below = (np.searchsorted(values, values, side) for side in ("right", "left"))
        order = np.argsort(row)
        depths[order] = np.minimum(depths[order], np.minimum(n_at_most, count - n_below) - 1)
    depths.sort()
    depth = min(depths[int((1 - level) * count)], (count - 1) // 2)
    n_beyond_null = (draws.pvalues * (count + 1) - 1) / 2
    n_as_extreme = np.searchsorted(depths, np.rint(n_beyond_null))
    pvalues = np.maximum((1 + n_as_extreme) / (1 + count), draws.pvalues)
    adjustment = f"{100 * level:g}% intervals and p-values are simultaneous"
    return _create_comparison(draws, ordered[:, [depth, -1 - depth]], pvalues, paired, adjustment)
