"""Lines and intervals from the order statistics of the slopes between all pairs of points."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
lazy from scipy.special import ndtri
lazy from scipy.stats import rankdata

from fastrobust._kernels.bindings import slopes as kernels
from fastrobust._utils.arrays import DROP_HINT, as_vector, check_finite, check_same_index
from fastrobust._utils.frozen import Frozen
from fastrobust._utils.options import check_choice, check_number
from fastrobust._utils.tables import Report, format_number
from fastrobust._utils.types import Floats


def _standardise(values: Floats) -> tuple[Floats, float]:
    """The unit is a power of two, so that equal slopes stay equal."""
    centred = values - np.quantile(values, 0.5, method="lower")
    distances = np.abs(centred[centred != 0])
    unit = 2.0 ** math.frexp(np.median(distances) if len(distances) else 1)[1]
    return np.clip(centred / unit, -1e100, 1e100), unit


class PairwiseSlopes:
    """The slopes between all pairs of points with distinct x, in O(n) memory."""

    def __init__(self, x: Floats, y: Floats) -> None:
        (self._x, x_unit), (self._y, y_unit) = _standardise(x), _standardise(y)
        self._unit = y_unit / x_unit
        self.count = self.count_below(math.inf)

    def count_below(self, bound: float, inclusive: bool = False) -> int:
        return kernels.count_slopes(self._x, self._y, bound / self._unit, inclusive)

    def select(self, rank: int) -> float:
        """The slope of that rank, from 1; infinite if there is none."""
        return self._unit * kernels.select_slope(self._x, self._y, rank)


def _compute_kendall_variance(n: int, *columns: Floats) -> float:
    """Of the concordant less the discordant pairs, with the correction for ties in `columns`."""
    sizes = [np.unique(column, return_counts=True)[1].astype(float) for column in columns]
    tied = sum(float(t * (t - 1) @ (2 * t + 5)) for t in sizes)
    return max(n * (n - 1) * (2 * n + 5) - tied, 0) / 18


def _compute_sen_limits(x: Floats, y: Floats, coef: Floats, z: float, is_robust: bool) -> Floats:
    n, residuals = len(x), y - coef[0] - coef[1] * x
    variance = _compute_kendall_variance(n, x, y)
    if is_robust:
        # To first order, each row adds the product of its two centred ranks to Kendall's sum.
        a, b = ((rankdata(values) - (n + 1) / 2) ** 2 for values in (x, residuals))
        variance *= np.mean(a * b) / (a.mean() * b.mean()) * n / (n - 2)
    slopes, margin = PairwiseSlopes(x, y), z * math.sqrt(variance)
    ranks = round((slopes.count - margin) / 2), round((slopes.count + margin) / 2) + 1
    slope_limits = np.array([slopes.select(rank) for rank in ranks])

    # The line's height at the median of x has a sign interval, and is nearly independent of it.
    index = max(math.floor((n - z * math.sqrt(n)) / 2 + 0.5), 1) - 1
    heights = np.sort(residuals)[[index, n - 1 - index]]
    centre = np.median(x)
    shifts = np.sort((coef[1] - slope_limits) * centre) if centre else np.zeros(2)
    return np.array([coef[0] + np.hypot(heights, shifts) * [-1, 1], slope_limits])


def compute_sen_intervals(
    x: Floats, y: Floats, coef: Floats, level: float, is_robust: bool
) -> Floats:
    """Limits for the intercept and the slope of a Theil-Sen line, by inverting Kendall's test.

    `is_robust` estimates the variance of that statistic, for errors whose spread depends on x.
    """
    z = float(ndtri((1 + level) / 2))
    limits = _compute_sen_limits(x, y, coef, z, is_robust)
    steps = np.diff(np.unique(y))
    if len(steps) + 1 < len(y) and np.isclose(limits, coef[:, None], rtol=1e-9, atol=0).any():
        # Rounding has tied the slopes. Uniform noise of one step gives back their spread.
        order = np.lexsort([y, x])
        noise = np.median(steps) * np.random.default_rng(0).uniform(-0.5, 0.5, len(y))
        smooth = _compute_sen_limits(x[order], y[order] + noise, coef, z, is_robust)
        limits = np.sort(np.column_stack([limits, smooth]))[:, [0, -1]]
    return limits


@dataclass(frozen=True, eq=False, repr=False)
class PassingBablokFit(Frozen):
    """The result of `passing_bablok`. It prints as a short report.

    Attributes
    ----------
    coef : ndarray of shape (2,)
        The intercept and the slope.
    limits : ndarray of shape (2, 2)
        The lower and upper confidence limits of each.
    level : float
        Their coverage.
    n : int
        The number of complete pairs.

    Examples
    --------
    >>> x = np.arange(20.0)
    >>> fit = fr.stats.passing_bablok(x, 1 + 2 * x + np.sin(7 * x) / 10)
    >>> fit.coef[1].round(1).item(), fit.limits.shape, fit.n
    (2.0, (2, 2), 20)
    """

    coef: Floats
    limits: Floats
    level: float
    n: int

    def __repr__(self) -> str:
        header = ["", "coef", f"lower {100 * self.level:g}%", f"upper {100 * self.level:g}%"]
        rows = zip(("Intercept", "slope"), np.column_stack([self.coef, self.limits]), strict=True)
        table = [header, *([name, *map(format_number, values)] for name, values in rows)]
        return Report(f"Passing-Bablok regression: {self.n} pairs.", table)


def passing_bablok(
    x: Any, y: Any, *, level: float = 0.95, missing: Literal["raise", "drop"] = "raise"
) -> PassingBablokFit:
    """Passing-Bablok regression, for two methods of measurement that both have errors.

    The slope is the median of the slopes between all pairs, where those below −1 rank above all
    others, and those equal to −1 are left out. The intercept is the median of y − slope·x. The
    methods agree if the intervals hold 0 and 1. It takes O(n log n) time and O(n) memory.

    Parameters
    ----------
    x, y : array_like of shape (n,)
        The two measurements of each item. They must be positively correlated.
    level : float
        The coverage of the intervals.
    missing : {"raise", "drop"}
        What to do with an incomplete pair.

    Returns
    -------
    PassingBablokFit

    References
    ----------
    Passing, H. and Bablok, W. (1983). A new biometrical procedure for testing the equality of
    measurements from two different analytical methods. Journal of Clinical Chemistry and Clinical
    Biochemistry 21, 709-720.

    Examples
    --------
    >>> x = np.arange(1.0, 11)
    >>> fr.stats.passing_bablok(x, 2 * x + np.sin(x) / 10).coef.round(1).tolist()
    [0.1, 2.0]
    """
    check_number("level", level, 0, 1)
    check_choice("missing", missing, ("raise", "drop"))
    check_same_index(x=x, y=y)
    x = as_vector(x, "x")
    y = as_vector(y, "y", len(x))
    for name, values in ("x", x), ("y", y):
        check_finite(values, name, allow_missing=missing == "drop", remedy=DROP_HINT)
    x, y = (values[~np.isnan(x + 0 * y)] for values in (x, y))
    if (n := len(x)) < 3:
        raise ValueError(f"x and y must have at least 3 complete pairs; got {n}.")

    slopes = PairwiseSlopes(x, y)
    if slopes.count_below(0) >= slopes.count - slopes.count_below(0, inclusive=True):
        raise ValueError("x and y must be positively correlated; Kendall's tau is at most 0.")
    repeats = np.unique(np.column_stack([x, y]), axis=0, return_counts=True)[1]
    offset = slopes.count_below(-1, inclusive=True)
    count = math.comb(n, 2) - int(repeats @ (repeats - 1)) // 2 - offset + slopes.count_below(-1)
    margin = ndtri((1 + level) / 2) * math.sqrt(_compute_kendall_variance(n))
    tail = round((count - margin) / 2)
    ranks = (count + 1) // 2, count // 2 + 1, tail, count + 1 - tail
    below, above, lower, upper = (slopes.select(offset + r) if r > 0 else -math.inf for r in ranks)
    if math.isinf(above):
        raise ValueError("The slope is infinite, because most pairs of rows have the same x.")

    def compute_intercept(slope: float) -> float:
        return float(np.median(y - slope * x)) if math.isfinite(slope) else -slope

    slope = (below + above) / 2
    intercept = compute_intercept(slope)
    intercepts = [compute_intercept(lower), intercept, compute_intercept(upper)]
    limits = np.array([[min(intercepts), max(intercepts)], [lower, upper]])
    return PassingBablokFit(np.array([intercept, slope]), limits, level, n)
