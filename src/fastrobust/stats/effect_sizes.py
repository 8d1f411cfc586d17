"""Robust effect sizes."""

import math
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fastrobust._kernels.bindings.sample_resampling import (
    compute_pooled_variance,
    resample_pooled_variance,
)
from fastrobust._kernels.bindings.statistics import CompiledStatistic
from fastrobust._kernels.statistics.univariate import TIE_TOLERANCE, StatisticKind
from fastrobust._utils.options import check_choice, check_number
from fastrobust._utils.types import Floats, Seed
from fastrobust.stats.estimators import Missing
from fastrobust.stats.resampling import (
    Resampler,
    compute_percentile_interval,
    evaluate_statistics,
    rank_values,
)
from fastrobust.stats.results import format_estimate
from fastrobust.stats.samples import read_samples


@dataclass(frozen=True, repr=False)
class EffectSize:
    """An effect size with its percentile bootstrap interval.

    Attributes
    ----------
    estimate : float
    interval : tuple of float
        The confidence interval, at `level`.
    level : float
    method : str
        The name of the measure.
    seed
        Passed as `rng`, it repeats the bootstrap.

    Examples
    --------
    >>> effect = fr.stats.effect_size(np.arange(30) + 10, np.arange(30), rng=0)
    >>> effect.interval[0] < effect.estimate < effect.interval[1]
    True
    """

    estimate: float
    interval: tuple[float, float]
    level: float
    method: str
    seed: Seed = None

    def __repr__(self) -> str:
        return f"{self.method}\n{format_estimate(self.estimate, self.interval, self.level)}"


def _compute_normal_winsorized_variance(trim: float) -> float:
    if trim == 0:
        return 1
    z = -NormalDist().inv_cdf(trim)
    return 1 - 2 * trim - 2 * z * NormalDist().pdf(z) + 2 * trim * z * z


def _replicate(
    kinds: list[StatisticKind], samples: list[Floats], trim: float, resampler: Resampler
) -> Floats:
    """Of shape (statistics, samples, 1 + resamples), with the observed values first."""
    statistics = [CompiledStatistic(kind, trim=trim) for kind in kinds]
    replicates = [
        np.c_[evaluate_statistics(statistics, x), resampler.draw_statistics(statistics, x, group)]
        for group, x in enumerate(samples)
    ]
    return np.stack(replicates, axis=1)


def _replicate_standardized(
    samples: list[Floats], trim: float, resampler: Resampler
) -> tuple[Floats, Floats]:
    """The difference of trimmed means, and the pooled within-sample Winsorized variance."""
    kinds = [StatisticKind.TRIMMED_MEAN, StatisticKind.WINSORIZED_VARIANCE]
    means, variances = _replicate(kinds, samples, trim, resampler)
    df = np.array([len(x) - 1 for x in samples])
    return means[0] - means[1:].sum(axis=0), df / df.sum() @ variances


def _replicate_explanatory(
    samples: list[Floats], trim: float, resampler: Resampler
) -> tuple[Floats, Floats]:
    """The standard deviation of the trimmed means, and the Winsorized variance of all values."""
    (means,) = _replicate([StatisticKind.TRIMMED_MEAN], samples, trim, resampler)
    means -= means.mean(axis=0)
    # A resample's own standard deviation is biased upward, and is never zero. Its component along
    # the observed pattern of means has neither fault.
    norm = np.linalg.norm(means[:, 0])
    spreads = means[:, 0] / norm @ means if norm else np.linalg.norm(means, axis=0)
    sizes = np.array([len(x) for x in samples])
    ordered, ranks = rank_values(np.concatenate(samples))
    weights = np.empty(len(ordered))
    weights[ranks] = np.repeat(sizes.min() / sizes, sizes)
    tail = int(trim * (sizes.min() * len(sizes)))
    draw = partial(resample_pooled_variance, ordered, weights, tail, ranks, sizes, resampler.seed)
    variances = np.r_[
        compute_pooled_variance(ordered, weights, tail), resampler.run(draw, 1e-8 * len(ordered))
    ]
    return np.maximum(spreads, 0) / math.sqrt(len(samples) - 1), variances


def effect_size(
    *samples: ArrayLike,
    measure: Literal["standardized", "explanatory"] = "standardized",
    trim: float = 0.2,
    level: float = 0.95,
    n_resamples: int = 2000,
    missing: Missing = "raise",
    rng: Seed = None,
    workers: int | None = None,
) -> EffectSize:
    """A robust effect size for independent samples, with a percentile bootstrap interval.

    Both measures divide by a Winsorized standard deviation that is rescaled to be consistent at the
    normal.

    Parameters
    ----------
    *samples : array_like
        The samples. For paired data, pass their differences as one sample.
    measure : {"standardized", "explanatory"}
        "standardized" is Algina, Keselman and Penfield's analogue of Cohen's d, for one or two
        samples: the trimmed mean, or the difference of the two, over the pooled deviation within
        samples. "explanatory" is Wilcox and Tian's ξ, for two or more: the standard deviation of
        the trimmed means over that of all values, with each sample weighted equally. It allows
        unequal variances, and may exceed 1 if the samples barely overlap.
    trim, level, n_resamples, missing, rng, workers
        As for `one_sample`.

    Returns
    -------
    EffectSize

    References
    ----------
    Algina, J., Keselman, H. J. and Penfield, R. D. (2005). An alternative to Cohen's standardized
    mean difference effect size. Psychological Methods, 10, 317–328.

    Wilcox, R. R. and Tian, T. S. (2011). Measuring effect size: a robust heteroscedastic approach
    for two or more groups. Journal of Applied Statistics, 38, 1359–1368.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x, y = rng.normal(1, 2, 5000), rng.normal(0, 2, 5000)
    >>> round(fr.stats.effect_size(x, y, n_resamples=200).estimate, 1)
    0.5
    """
    check_choice("measure", measure, ("standardized", "explanatory"))
    check_number("level", level, 0, 1)
    is_standardized = measure == "standardized"
    if not (1 <= len(samples) <= 2 if is_standardized else len(samples) >= 2):
        expected = "1 or 2" if is_standardized else "at least 2"
        raise ValueError(f"measure={measure!r} requires {expected} samples; got {len(samples)}.")
    arrays = read_samples({f"samples[{j}]": x for j, x in enumerate(samples)}, missing, trim=trim)
    resampler = Resampler.create(n_resamples, rng, workers, 2 * len(arrays))
    replicate = _replicate_standardized if is_standardized else _replicate_explanatory
    # A resample may consist of ties, or be dominated by an extreme outlier.
    with np.errstate(all="ignore"):
        effects, variances = replicate(arrays, trim, resampler)
        scales = np.sqrt(variances / _compute_normal_winsorized_variance(trim))
        ratios = np.nan_to_num(effects / scales, posinf=1e300, neginf=-1e300)
    if not TIE_TOLERANCE * min(abs(np.median(x)) for x in arrays) < scales[0] < np.inf:
        raise ValueError(
            f"The Winsorized standard deviation with trim={trim:g} is {scales[0]:.3g}, because of "
            "ties or overflow, so the effect size is undefined."
        )
    lower, upper = (
        math.copysign(math.inf, bound) if abs(bound) > 1e12 else bound
        for bound in compute_percentile_interval(ratios[1:], level)
    )
    name = "Standardized effect size" if is_standardized else "Explanatory effect size"
    method = f"{name} of {100 * trim:g}% trimmed means, {n_resamples} resamples"
    return EffectSize(float(ratios[0]), (lower, upper), level, method, resampler.recorded_seed)
