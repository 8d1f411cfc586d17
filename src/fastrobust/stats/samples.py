"""Reading the samples of a test, and their trimmed summaries."""

from typing import Any, NamedTuple

import numpy as np

from fastrobust._kernels.bindings.statistics import compute_trimmed_summary
from fastrobust._kernels.statistics.univariate import TIE_TOLERANCE
from fastrobust._utils.arrays import as_vector, check_same_index
from fastrobust._utils.options import check_choice, check_flag
from fastrobust._utils.types import Floats
from fastrobust.stats.estimators import check_trim, check_values, compute_medians


def read_samples(
    samples: dict[str, Any],
    missing: str,
    *,
    paired: bool = False,
    trim: float = 0,
    min_size: int = 2,
) -> list[Floats]:
    """Finite vectors, each with `min_size` values after trimming. Pairs are dropped together."""
    check_choice("missing", missing, ("raise", "drop"))
    check_flag("paired", paired)
    check_trim(trim)
    arrays = [as_vector(values, name) for name, values in samples.items()]
    for name, values in zip(samples, arrays, strict=True):
        check_values(values, missing, name)
    if paired:
        check_same_index(**samples)
        if len(arrays[0]) != len(arrays[1]):
            raise ValueError(
                f"x and y are paired, and must have equal lengths; got {len(arrays[0])} and "
                f"{len(arrays[1])}."
            )
    if missing == "drop":
        arrays = [v[~np.isnan(arrays).any(axis=0) if paired else ~np.isnan(v)] for v in arrays]
    for name, values in zip(samples, arrays, strict=True):
        check_sample_size(name, len(values), trim, min_size)
    return arrays


def count_untrimmed(n: int, trim: float) -> int:
    return n - 2 * int(trim * n)


def check_sample_size(name: str, n: int, trim: float, min_size: int = 2) -> None:
    if (n_untrimmed := count_untrimmed(n, trim)) < min_size:
        detail = f" after trim={trim:g}; got {n_untrimmed} of {n}" if trim else f"; got {n}"
        raise ValueError(f"{name} must have at least {min_size} values{detail}.")


def get_resolution(x: Floats) -> float:
    """The rounding error below which two statistics of x are equal, as exact decimals would be.

    Data with a large offset may have real digits that small, so their range limits it.
    """
    sample = x[:: 1 + len(x) // 1000]
    magnitudes = np.abs(sample[sample != 0])
    resolution = TIE_TOLERANCE * compute_medians(magnitudes)[0] if len(magnitudes) else 0.0
    extent = float(sample.max()) - float(sample.min())
    return float(min(resolution, 1e-9 * extent) if extent > resolution else resolution)


class TrimmedSample(NamedTuple):
    mean: float
    variance: float  # of the mean, by Yuen's formula
    df: int
    lower: float  # the range of the values that are not trimmed
    upper: float

    @property
    def rounding_error(self) -> float:
        """A standard error up to this size is zero."""
        return TIE_TOLERANCE * max(abs(self.lower), abs(self.upper)) / self.df**0.5

    def compute_influence(self, x: Floats) -> Floats:
        """Scaled Winsorized deviations, whose inner products are covariances of trimmed means."""
        deviations = np.maximum(x, self.lower)
        np.minimum(deviations, self.upper, out=deviations)
        deviations -= deviations.sum() / len(x)
        deviations *= (self.df * (self.df + 1)) ** -0.5 if self.variance else 0
        return deviations


def summarize_trimmed(x: Floats, trim: float) -> TrimmedSample:
    mean, variance, lower, upper = compute_trimmed_summary(x, trim)
    if upper > lower and not 1e-150 < upper - lower < 1e150:
        raise ValueError(
            f"The values that remain after trim={trim:g} span {lower:g} to {upper:g}, so their "
            "variance is outside the range of float64. Rescale them."
        )
    h = count_untrimmed(len(x), trim)
    is_tied = upper - lower <= TIE_TOLERANCE * max(abs(lower), abs(upper))
    variance *= 0 if is_tied else (len(x) - 1) / (h * (h - 1))
    return TrimmedSample(mean, variance, h - 1, lower, upper)


def create_tie_error(subject: str) -> ValueError:
    return ValueError(
        f"The standard error of {subject} is zero, because all the values that determine it are "
        "tied."
    )
