"""Robust correlations of two variables, with tests."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import stdtr

from fastrobust._kernels.bindings.sample_resampling import correlate_pairs, resample_pairs
from fastrobust._kernels.statistics.correlation import CorrelationKind
from fastrobust._utils.options import check_choice, check_number
from fastrobust._utils.types import Floats, Seed
from fastrobust.stats.estimators import Missing, check_trim
from fastrobust.stats.resampling import (
    Resampler,
    compute_percentile_interval,
    compute_percentile_pvalue,
    compute_upper_pvalue,
)
from fastrobust.stats.results import SampleTest
from fastrobust.stats.samples import count_untrimmed, read_samples
lazy from fastrobust.covariance.ellipsoids import estimate_mcd_seconds, mcd_batch

_NAMES = {"percentage-bend": "Percentage-bend", "winsorized": "Winsorized", "mcd": "MCD"}


@dataclass(frozen=True, repr=False)
class CorrelationTest(SampleTest):
    """A robust correlation, and its two-sided test. The fields are those of `LocationTest`.

    Examples
    --------
    >>> fr.stats.correlation([1, 2, 3, 4, 5, 6], [2, 1, 4, 3, 6, 50], kind="formula")
    Percentage-bend correlation, t test
    Null hypothesis: x and y are independent
    estimate = 0.91474
    statistic = 4.5281, df = 4, p = 0.01059
    """


def _correlate(pairs: Floats, method: str, trim: float) -> Floats:
    """For samples of shape (B, 2, n), which it may overwrite. NaN if a variable has no spread."""
    if method == "mcd":
        return mcd_batch(pairs.mT, workers=1, progress=False).correlation[:, 0, 1]
    kind = CorrelationKind.WINSORIZED if method == "winsorized" else CorrelationKind.PERCENTAGE_BEND
    return correlate_pairs(kind, trim, pairs)


def correlation(
    x: ArrayLike,
    y: ArrayLike,
    *,
    method: Literal["percentage-bend", "winsorized", "mcd"] = "percentage-bend",
    kind: Literal["percentile", "permutation", "formula"] = "percentile",
    trim: float | None = None,
    level: float = 0.95,
    n_resamples: int = 2000,
    missing: Missing = "raise",
    rng: Seed = None,
    workers: int | None = None,
) -> CorrelationTest:
    """Estimate and test a robust correlation.

    Parameters
    ----------
    x, y : array_like
        Paired values.
    method : {"percentage-bend", "winsorized", "mcd"}
        The first two clip each variable separately: at the 1 − `trim` quantile of its absolute
        deviations, or at its `trim` and 1 − `trim` quantiles. They resist values that are extreme
        in either variable. "mcd" is the correlation of `fr.covariance.mcd`, which also resists
        points that are outlying only jointly.
    kind : {"percentile", "permutation", "formula"}
        "percentile" bootstraps the pairs. It gives an interval, and tests zero correlation even if
        the spread of y depends on x. The others test independence, and give no interval.
        "formula" is the t test of r√((n − 2)/(1 − r²)), and is not for the MCD.
    trim : float, optional
        In [0, 0.5), and 0.2 by default. It is not for the MCD.
    level, n_resamples, missing, rng, workers
        As for `one_sample`.

    Returns
    -------
    CorrelationTest

    References
    ----------
    Wilcox, R. R. (1994). The percentage bend correlation coefficient. Psychometrika, 59, 601–616.

    Examples
    --------
    >>> x = np.arange(30.0)
    >>> y = np.r_[1000, x[1:] + np.sin(x[1:])]
    >>> test = fr.stats.correlation(x, y, method="mcd", n_resamples=200, rng=0)
    >>> round(test.estimate, 2), test.pvalue < 0.01
    (1.0, True)
    """
    check_choice("method", method, _NAMES)
    check_choice("kind", kind, ("percentile", "permutation", "formula"))
    check_number("level", level, 0, 1)
    if method == "mcd" and (kind == "formula" or trim is not None):
        raise ValueError(
            f'method="mcd" takes neither kind="formula" nor trim; got {kind=} and {trim=}.'
        )
    fraction = 0.2 if trim is None else trim
    check_trim(fraction)
    df_trim = fraction if method == "winsorized" else 0
    first, second = read_samples(
        {"x": x, "y": y}, missing, paired=True, trim=df_trim, min_size=4 if method == "mcd" else 3
    )
    n, name = len(first), f"{_NAMES[method]} correlation"
    estimate = float(_correlate(np.array([[first, second]]), method, fraction)[0])
    if math.isnan(estimate):
        raise ValueError(
            f"The correlation with method={method!r} is undefined: so many values of x or of y are "
            "tied that its robust scale is zero."
        )
    fields: dict[str, Any] = {"level": level, "hypothesis": "x and y are independent"}
    interval = np.nan, np.nan
    if kind == "formula":
        df, residual = count_untrimmed(n, df_trim) - 2, 1 - estimate**2
        t = estimate * (math.sqrt((n - 2) / residual) if residual else math.inf)
        pvalue = 2 * float(stdtr(df, -abs(t)))
        return CorrelationTest(
            estimate, interval, pvalue, t, df, method=f"{name}, t test", **fields
        )

    resampler, permute = Resampler.create(n_resamples, rng, workers), kind == "permutation"

    def draw(start: int, count: int) -> Floats:
        pairs = resample_pairs(first, second, permute, resampler.seed, start, count)
        return np.nan_to_num(_correlate(pairs, method, fraction))

    draws = resampler.run(draw, estimate_mcd_seconds(n, 2) if method == "mcd" else 4e-8 * n)
    if permute:
        pvalue = compute_upper_pvalue(np.abs(draws), abs(estimate) - 1e-12)
        fields["method"] = f"{name}, {n_resamples} permutations"
    else:
        pvalue = compute_percentile_pvalue(draws, 0, 1e-12)
        interval = compute_percentile_interval(draws, level)
        fields["method"] = f"{name}, percentile bootstrap, {n_resamples} resamples"
        fields |= {"hypothesis": "the correlation is zero", "stderr": float(draws.std(ddof=1))}
    return CorrelationTest(estimate, interval, pvalue, seed=resampler.recorded_seed, **fields)
