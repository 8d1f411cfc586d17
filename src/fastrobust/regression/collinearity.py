"""Name the columns of a rank-deficient design, and decide the rank of float32 data."""

from typing import Any

import numpy as np

from fastrobust._utils.tables import format_list
from fastrobust._utils.types import Floats, Indices
from fastrobust.regression.data import RegressionData, with_intercept

# A bound on the relative error of a value that was computed in float32: four roundings.
FLOAT32_ERROR = 4 * 2.0**-24
# The rank is screened on about this many rows, and on four for each coefficient.
SCREENED_ROW_COUNT = 1000


class CollinearityError(ValueError):
    """`involved` holds the indices in `coef` of columns that depend on each other."""

    def __init__(self, message: str, involved: Any = ()) -> None:
        super().__init__(message)
        self.involved = involved


def create_collinearity_error(sample: RegressionData, involved: Indices) -> CollinearityError:
    """The error for columns that a kernel found to be dependent after it had centred them."""
    if len(involved) == 0:
        return CollinearityError(
            "Rows of X with extreme values make its columns collinear in float64. Drop those rows."
        )
    columns = involved[involved >= sample.intercept]
    x = sample.x[:, columns - sample.intercept][sample.active]
    if sample.intercept and len(columns) > 1:
        involved = np.append(0, columns) if _needs_intercept(x) else columns
    names = [repr(sample.names[index]) for index in involved]
    if sample.intercept and len(columns) and np.ptp(x[:, -1]) == 0:
        message = (
            f"Column {names[-1]} of X is constant, so it is collinear with the intercept. "
            "Drop it, or pass intercept=False if it is your own column of ones."
        )
    elif len(names) == 1:
        message = f"Column {names[0]} of X is constant or zero, and so collinear. Drop it."
    else:
        message = (
            f"Columns {format_list(names)} are collinear: the last is a linear combination of the "
            "others. Drop one of them."
        )
    return CollinearityError(message, involved)


def _equilibrate(x: Floats) -> Floats:
    """Scale the columns and then the rows, so that no unit or outlier dominates the norms."""
    magnitudes = np.sort(np.abs(x), axis=0)
    middle = (np.count_nonzero(magnitudes == 0, axis=0) + len(x) - 1) // 2
    units = magnitudes[np.minimum(middle + 1, len(x) - 1), np.arange(x.shape[1])]
    scaled = x / np.where(units > 0, units, 1)
    return np.asarray(scaled / np.maximum(np.abs(scaled).max(axis=1, keepdims=True), 1))


def _needs_intercept(x: Floats) -> bool:
    """Whether the last column is an affine, and not a linear, function of the others."""
    scaled = _equilibrate(x)
    residuals = scaled[:, -1] - scaled[:, :-1] @ np.linalg.lstsq(scaled[:, :-1], scaled[:, -1])[0]
    return bool(np.linalg.norm(residuals) > 1e-11 * np.linalg.norm(scaled))


def _find_float32_dependence(x: Floats) -> Indices | None:
    """The first column within rounding error of a combination of earlier ones, after those.

    Column j of R⁻¹ holds the combination of columns 0 to j that has unit norm. It is
    indistinguishable from zero if the rounding errors in that combination are as large.
    """
    with np.errstate(all="ignore"):
        gram = x.T @ x
        norms = np.sqrt(gram.diagonal())
        gram = gram / np.outer(norms, norms)
        if np.isfinite(gram).all() and np.linalg.eigvalsh(gram)[0] > 1e-9:
            return None  # far from dependent, which the faster test shows
        is_rounded = (x == x.astype(np.float32)).all(axis=0) & (x != np.round(x)).any(axis=0)
        scaled = _equilibrate(x)
        norms, triangle = np.linalg.norm(scaled, axis=0), np.linalg.qr(scaled, mode="r")
        if not (np.abs(triangle.diagonal()) > 1e-13 * norms).all():
            return np.array([], np.intp)  # singular in float64 too, or not finite
        contributions = np.abs(np.linalg.inv(triangle)) * norms[:, None]
    is_dependent = np.linalg.norm(contributions[is_rounded], axis=0) * FLOAT32_ERROR > 1
    if not is_dependent.any():
        return None
    combination = contributions[:, is_dependent.argmax()]
    return np.flatnonzero(combination > 1e-4 * combination.max())


def check_float32_rank(sample: RegressionData) -> None:
    """Refuse columns that only their rounding to float32 keeps from being collinear."""
    if not sample.has_float32 or len(x := sample.x[sample.active]) <= sample.p:
        return
    step = max(len(x) // max(SCREENED_ROW_COUNT, 4 * sample.p), 1)
    for rows in (x[::step], x) if step > 1 else (x,):
        design = with_intercept(np.asarray(rows, float), sample.intercept)
        if (involved := _find_float32_dependence(design)) is None:
            return
    if involved is not None and len(involved):
        names = format_list([repr(sample.names[index]) for index in involved])
        raise CollinearityError(
            f"Columns {names} are collinear to the precision of float32: the last is a linear "
            "combination of the others. Drop one of them, or compute them in float64.",
            involved,
        )
