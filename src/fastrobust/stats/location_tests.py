"""Tests and confidence intervals for the location of one sample, and for the difference of two."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import bdtr, bdtrik, fdtri, stdtr

from fastrobust._kernels.bindings.statistics import CompiledStatistic
from fastrobust._kernels.statistics.univariate import TIE_TOLERANCE, StatisticKind
from fastrobust._utils.options import check_choice, check_number
from fastrobust._utils.types import Floats, Seed
from fastrobust.losses import Huber
from fastrobust.stats.estimators import Missing, compute_harrell_davis_weights, m_location, mad
from fastrobust.stats.resampling import (
    Resampler,
    compute_percentile_interval,
    compute_percentile_pvalue,
    compute_upper_pvalue,
    evaluate_statistics,
)
from fastrobust.stats.results import SampleTest
from fastrobust.stats.samples import (
    create_tie_error,
    get_resolution,
    read_samples,
    summarize_trimmed,
)

type LocationEstimator = Literal["trimmed", "median", "huber", "harrell-davis", "hodges-lehmann"]

# For each estimator: its kernel, and its name in a report.
_ESTIMATORS = {
    "trimmed": (StatisticKind.TRIMMED_MEAN, "{percent:g}% trimmed mean"),
    "median": (StatisticKind.MEDIAN, "median"),
    "huber": (StatisticKind.M_LOCATION, "Huber location"),
    "harrell-davis": (StatisticKind.HARRELL_DAVIS, "median (Harrell-Davis)"),
    "hodges-lehmann": (StatisticKind.HODGES_LEHMANN, "Hodges-Lehmann location"),
}


@dataclass(frozen=True, repr=False)
class LocationTest(SampleTest):
    """A two-sided test of a location, or of the difference of two locations, x − y.

    A field that the test does not define is NaN.

    Attributes
    ----------
    estimate : float
    interval : tuple of float
        The confidence interval, at `level`.
    pvalue, statistic, df, stderr : float
    seed
        Passed as `rng`, it repeats a bootstrap.
    level : float
    method, hypothesis : str
        The name of the test, and its null hypothesis.

    Examples
    --------
    >>> fr.stats.one_sample([1, 2, 3, 4, 5, 6, 7, 8, 9, 100], null=2)
    Tukey-McLaughlin t test
    Null hypothesis: the 20% trimmed mean is 2
    estimate = 5.5, 95% interval [2.4404, 8.5596]
    statistic = 2.9406, df = 5, p = 0.03223
    """


def _describe_null(estimator: str, trim: float, level: float, null: float | None) -> dict[str, Any]:
    """The fields of a result that state what is tested. `null` is None for two samples."""
    check_choice("estimator", estimator, _ESTIMATORS)
    check_number("level", level, 0, 1)
    name = _ESTIMATORS[estimator][1].format(percent=100 * trim)
    hypothesis = f"x and y have the same {name}" if null is None else f"the {name} is {null:.15g}"
    return {"level": level, "hypothesis": hypothesis}


def _compile_estimator(estimator: str, n: int, trim: float) -> CompiledStatistic:
    weights = compute_harrell_davis_weights(n, 0.5) if estimator == "harrell-davis" else None
    kind = _ESTIMATORS[estimator][0]
    return CompiledStatistic(kind, loss=Huber()._parameters, trim=trim, weights=weights)


def _run_t_test(
    estimate: float, null: float, stderr: float, df: float, level: float, **labels: Any
) -> LocationTest:
    if stderr == 0:
        raise create_tie_error("the estimate")
    t, half_width = (estimate - null) / stderr, math.sqrt(fdtri(1, df, level)) * stderr
    interval, pvalue = (estimate - half_width, estimate + half_width), 2 * float(stdtr(df, -abs(t)))
    return LocationTest(estimate, interval, pvalue, t, df, stderr, level=level, **labels)


def _run_sign_test(x: Floats, null: float, level: float, hypothesis: str) -> LocationTest:
    """The exact test of a median. Values tied with `null` count in favour of the hypothesis."""
    n, resolution = len(x), get_resolution(x)
    n_below = int(np.count_nonzero(x < null - resolution))
    n_at_most = int(np.count_nonzero(x <= null + resolution))
    statistic = n_at_most if n_at_most < n - n_below else n_below
    pvalue = min(2 * float(bdtr(min(n_at_most, n - n_below), n, 0.5)), 1.0)

    # The interval spans from the order statistic of this rank to its mirror image.
    tail = (1 - level) / 2
    rank = math.ceil(bdtrik(tail, n, 0.5)) if 0.5**n < tail else 0
    middle = x.copy()
    if rank:
        middle.partition(rank - 1)
        middle[rank:].partition(n - 2 * rank)
        middle = middle[rank - 1 : n + 1 - rank]
    middle.sort()
    median = float(middle[(len(middle) - 1) // 2] / 2 + middle[len(middle) // 2] / 2)
    interval = (float(middle[0]), float(middle[-1])) if rank else (-np.inf, np.inf)
    return LocationTest(
        median, interval, pvalue, statistic, level=level, method="Sign test", hypothesis=hypothesis
    )


def _run_huber_test(x: Floats, null: float, **labels: Any) -> LocationTest:
    n, estimate, bound = len(x), float(m_location(x)), Huber.tuning * float(mad(x))
    if bound <= TIE_TOLERANCE * abs(estimate):
        raise create_tie_error("the estimate")
    residuals = x - estimate
    n_inside = int(np.count_nonzero(np.abs(residuals) <= bound))
    scores = np.clip(residuals, -bound, bound, out=residuals)
    scores /= bound
    stderr = bound * math.sqrt(scores @ scores * n / (n - 1)) / n_inside
    return _run_t_test(estimate, null, stderr, n_inside - 1, method="Huber t test", **labels)


def _run_percentile_test(
    samples: list[Floats],
    paired: bool,
    estimator: str,
    trim: float,
    null: float,
    resampler: Resampler,
    **labels: Any,
) -> LocationTest:
    estimate, draws = 0.0, np.zeros(resampler.n_resamples)
    for group, x in enumerate(samples):
        statistics, sign = [_compile_estimator(estimator, len(x), trim)], (-1) ** group
        estimate += sign * float(evaluate_statistics(statistics, x)[0])
        draws += sign * resampler.draw_statistics(statistics, x, 0 if paired else group)[0]
    with np.errstate(all="ignore"):  # a few resamples may be dominated by an extreme outlier
        stderr = float(draws.std(ddof=1))
    return LocationTest(
        estimate,
        compute_percentile_interval(draws, labels["level"]),
        compute_percentile_pvalue(draws, null, sum(map(get_resolution, samples))),
        stderr=stderr,
        seed=resampler.recorded_seed,
        method=f"Percentile bootstrap{' of pairs' * paired}, {resampler.n_resamples} resamples",
        **labels,
    )


def _run_bootstrap_t_test(
    samples: list[Floats], trim: float, null: float, resampler: Resampler, **labels: Any
) -> LocationTest:
    kinds = StatisticKind.TRIMMED_MEAN, StatisticKind.WINSORIZED_VARIANCE
    statistics = [CompiledStatistic(kind, trim=trim) for kind in kinds]
    estimate = variance = 0.0
    draws, draw_variances = np.zeros((2, resampler.n_resamples))
    for group, x in enumerate(samples):
        summary = summarize_trimmed(x, trim)
        means, winsorized_variances = resampler.draw_statistics(statistics, x, group)
        sign, h = (-1) ** group, summary.df + 1
        estimate, variance = estimate + sign * summary.mean, variance + summary.variance
        draws += sign * means
        draw_variances += winsorized_variances * ((len(x) - 1) / (h * (h - 1)))
    if variance == 0:
        raise create_tie_error("the estimate")
    stderr, resolution = math.sqrt(variance), sum(map(get_resolution, samples))
    t = (estimate - null) / stderr if abs(estimate - null) > resolution else 0.0
    deviations = np.abs(draws - estimate)
    deviations[deviations <= resolution] = 0
    # A resample of tied values has an infinite t, which the floor keeps finite for np.quantile.
    t_draws = np.minimum(deviations, 1e100 * stderr) / np.fmax(
        np.sqrt(draw_variances), 1e-100 * stderr
    )
    critical = float(np.quantile(t_draws, labels["level"]))
    half_width = critical * stderr if critical < 1e10 else np.inf
    return LocationTest(
        estimate,
        (estimate - half_width, estimate + half_width),
        compute_upper_pvalue(t_draws, abs(t)),
        t,
        stderr=stderr,
        seed=resampler.recorded_seed,
        method=f"Symmetric bootstrap-t, {resampler.n_resamples} resamples",
        **labels,
    )


def _check_bootstrap_t(estimator: str, paired: bool) -> None:
    if estimator != "trimmed" or paired:
        raise ValueError(
            'kind="bootstrap-t" requires estimator="trimmed" and paired=False; got '
            f'estimator={estimator!r} and paired={paired}. Use kind="percentile".'
        )


def one_sample(
    x: ArrayLike,
    *,
    null: float = 0.0,
    estimator: LocationEstimator = "trimmed",
    kind: Literal["formula", "percentile", "bootstrap-t"] = "formula",
    trim: float = 0.2,
    level: float = 0.95,
    n_resamples: int = 2000,
    missing: Missing = "raise",
    rng: Seed = None,
    workers: int | None = None,
) -> LocationTest:
    """Test that the location of a sample is `null`.

    Parameters
    ----------
    x : array_like
        The sample.
    null : float
        The location under the null hypothesis.
    estimator : {"trimmed", "median", "huber", "harrell-davis", "hodges-lehmann"}
        The measure of location. The last two require kind="percentile".
    kind : {"formula", "percentile", "bootstrap-t"}
        "formula" gives a t test or, for the median, the exact sign test. The others are
        bootstraps. "bootstrap-t" is symmetric, and is for trimmed means only.
    trim : float
        The fraction trimmed from each end, for estimator="trimmed".
    level : float
        The confidence level.
    n_resamples : int
        The number of bootstrap resamples.
    missing : {"raise", "drop"}
        Whether NaN is an error or is ignored.
    rng : seed or Generator, optional
        For the bootstrap. None gives a new seed, which the result records.
    workers : int, optional
        The number of threads. The default is all cores.

    Returns
    -------
    LocationTest

    References
    ----------
    Wilcox, R. R. (2022). Introduction to Robust Estimation and Hypothesis Testing, 5th edition.
    Academic Press.

    Examples
    --------
    >>> test = fr.stats.one_sample([1, 2, 3, 4, 5, 6, 7, 8, 9, 100], estimator="median")
    >>> test.estimate, test.interval, round(test.pvalue, 4)
    (5.5, (2.0, 9.0), 0.002)
    """
    check_choice("kind", kind, ("formula", "percentile", "bootstrap-t"))
    check_number("null", null, -np.inf)
    (values,) = read_samples({"x": x}, missing, trim=trim)
    labels = _describe_null(estimator, trim, level, float(null))
    if kind != "formula":
        resampler = Resampler.create(n_resamples, rng, workers)
        if kind == "percentile":
            return _run_percentile_test([values], False, estimator, trim, null, resampler, **labels)
        _check_bootstrap_t(estimator, False)
        return _run_bootstrap_t_test([values], trim, null, resampler, **labels)
    check_choice('With kind="formula", estimator', estimator, ("trimmed", "median", "huber"))
    if estimator == "median":
        return _run_sign_test(values, null, **labels)
    if estimator == "huber":
        return _run_huber_test(values, null, **labels)
    mean, variance, df, *_ = summarize_trimmed(values, trim)
    return _run_t_test(mean, null, variance**0.5, df, method="Tukey-McLaughlin t test", **labels)


def yuen(
    x: ArrayLike,
    y: ArrayLike,
    *,
    paired: bool = False,
    trim: float = 0.2,
    level: float = 0.95,
    missing: Missing = "raise",
) -> LocationTest:
    """Yuen's test of equal trimmed means.

    A trimmed mean of h out of n values has the variance (n − 1)s²/(h(h − 1)), where s² is the
    Winsorized variance. Independent samples need not have equal variances: their degrees of freedom
    are Welch's. Paired samples use the Winsorized covariance too, and h − 1 degrees of freedom.

    Parameters
    ----------
    x, y : array_like
        The samples.
    paired : bool
        Whether x[i] and y[i] belong to the same subject.
    trim : float
        The fraction trimmed from each end.
    level : float
        The confidence level.
    missing : {"raise", "drop"}
        Whether NaN is an error or is ignored. An incomplete pair is dropped whole.

    Returns
    -------
    LocationTest
        For the difference x − y.

    Raises
    ------
    ValueError
        If ties make the standard error zero.

    References
    ----------
    Yuen, K. K. (1974). The two-sample trimmed t for unequal population variances. Biometrika, 61,
    165–170.

    Examples
    --------
    >>> test = fr.stats.yuen([1, 2, 3, 4, 100], [5, 7, 8, 9, 11])
    >>> test.estimate, round(test.pvalue, 4)
    (-5.0, 0.0123)
    """
    x, y = read_samples({"x": x, "y": y}, missing, paired=paired, trim=trim)
    labels = _describe_null("trimmed", trim, level, None)
    first, second = summarize_trimmed(x, trim), summarize_trimmed(y, trim)
    estimate = first.mean - second.mean
    if paired:
        stderr = float(np.linalg.norm(first.compute_influence(x) - second.compute_influence(y)))
        stderr *= stderr > first.rounding_error + second.rounding_error
        method = "Yuen's test for paired samples"
        return _run_t_test(estimate, 0, stderr, first.df, method=method, **labels)
    variance = first.variance + second.variance
    fraction = first.variance / variance if variance else 0
    df = 1 / (fraction**2 / first.df + (1 - fraction) ** 2 / second.df)
    return _run_t_test(estimate, 0, variance**0.5, df, method="Yuen's test", **labels)


def two_sample(
    x: ArrayLike,
    y: ArrayLike,
    *,
    estimator: LocationEstimator = "trimmed",
    kind: Literal["percentile", "bootstrap-t"] = "percentile",
    paired: bool = False,
    trim: float = 0.2,
    level: float = 0.95,
    n_resamples: int = 2000,
    missing: Missing = "raise",
    rng: Seed = None,
    workers: int | None = None,
) -> LocationTest:
    """Test by the bootstrap that two samples have the same location.

    Parameters
    ----------
    x, y : array_like
        The samples.
    estimator : {"trimmed", "median", "huber", "harrell-davis", "hodges-lehmann"}
        The measure of location.
    kind : {"percentile", "bootstrap-t"}
        "bootstrap-t" is symmetric, and is for trimmed means of independent samples only.
    paired : bool
        Whether x[i] and y[i] belong to the same subject, and are resampled together.
    trim, level, n_resamples, missing, rng, workers
        As for `one_sample`.

    Returns
    -------
    LocationTest
        For the difference x − y.

    References
    ----------
    Wilcox, R. R. (2022). Introduction to Robust Estimation and Hypothesis Testing, 5th edition.
    Academic Press.

    Examples
    --------
    >>> x = np.arange(20.0)
    >>> test = fr.stats.two_sample(x, x + 10, estimator="median", rng=0)
    >>> test.estimate, test.pvalue < 0.01
    (-10.0, True)
    """
    check_choice("kind", kind, ("percentile", "bootstrap-t"))
    samples = read_samples({"x": x, "y": y}, missing, paired=paired, trim=trim)
    labels = _describe_null(estimator, trim, level, None)
    resampler = Resampler.create(n_resamples, rng, workers)
    if kind == "percentile":
        return _run_percentile_test(samples, paired, estimator, trim, 0, resampler, **labels)
    _check_bootstrap_t(estimator, paired)
    return _run_bootstrap_t_test(samples, trim, 0, resampler, **labels)
