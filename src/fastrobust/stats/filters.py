"""Outlier filters for series."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastrobust._kernels.bindings.statistics import compute_running_statistics
from fastrobust._kernels.statistics.univariate import TIE_TOLERANCE
from fastrobust._utils.options import check_count, check_number
from fastrobust._utils.types import Floats, Mask
from fastrobust.stats.estimators import Missing, check_values, read_slices


class FilteredSeries(NamedTuple):
    """The result of `hampel_filter`. Each array has the shape of the input.

    Attributes
    ----------
    filtered : ndarray
        The input, with each outlier replaced by the median of its window.
    is_outlier : ndarray of bool
        Which values were replaced.
    median, mad : ndarray
        The median and the MAD, with its factor 1.4826, of the window around each value.

    Examples
    --------
    >>> fr.stats.hampel_filter([1, 2, 30, 4, 5], window=3).median
    array([1.5, 2. , 4. , 5. , 4.5])
    """

    filtered: Floats
    is_outlier: Mask
    median: Floats
    mad: Floats


def hampel_filter(
    x: ArrayLike, *, window: int, threshold: float = 3, axis: int = 0, missing: Missing = "raise"
) -> FilteredSeries:
    """Replace the values of a series that are far from their neighbours.

    A value is an outlier if it lies more than `threshold` MADs from the median of the window that
    is centred on it. Windows are truncated at the ends of the series. Where more than half of a
    window is tied, its MAD is zero, and any other value at its centre is an outlier.

    Parameters
    ----------
    x : array_like
        One or more series.
    window : int
        The full length of the window, which is odd and at least 3.
    threshold : float
        In MADs, which estimate standard deviations. 0 gives a running median.
    axis : int
        The axis along which each series runs.
    missing : {"raise", "drop"}
        With "drop", NaN is left out of each window, stays NaN, and is not an outlier.

    Returns
    -------
    FilteredSeries

    References
    ----------
    Pearson, R. K., Neuvo, Y., Astola, J. and Gabbouj, M. (2016). Generalized Hampel filters.
    EURASIP Journal on Advances in Signal Processing 2016, 87.

    Examples
    --------
    >>> result = fr.stats.hampel_filter([1, 2, 3, 40, 5, 6, 7], window=5)
    >>> result.filtered
    array([1., 2., 3., 5., 5., 6., 7.])
    >>> np.flatnonzero(result.is_outlier)
    array([3])
    """
    check_count("window", window, 3)
    if window % 2 == 0:
        raise ValueError(f"window must be odd, so that it has a centre; got {window}.")
    check_number("threshold", threshold, 0, ends="[)")
    check_count("axis", axis, -64, 63)
    values, series = read_slices(x, axis, missing)
    check_values(values, missing)
    series = np.ascontiguousarray(series)
    median, mad = (a.reshape(series.shape) for a in compute_running_statistics(series, window // 2))
    with np.errstate(over="ignore", invalid="ignore"):
        bound = np.maximum(threshold * mad, TIE_TOLERANCE * np.abs(median))
        is_outlier = np.abs(series - median) > bound
    filtered, median, mad = (
        np.moveaxis(a, -1, axis) for a in (np.where(is_outlier, median, series), median, mad)
    )
    return FilteredSeries(filtered, np.moveaxis(is_outlier, -1, axis), median, mad)
