"""The results of robust covariance estimators."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastrobust._utils.frozen import Frozen, freeze
from fastrobust._utils.tables import Report, format_list
from fastrobust._utils.types import Floats, Indices, Mask

MAX_REPORTED_COLUMNS = 8


class Hyperplane(NamedTuple):
    """The points x with x @ normal = offset.

    Attributes
    ----------
    normal : ndarray of shape (k,)
        A unit vector.
    offset : float

    Examples
    --------
    >>> plane = fr.covariance.mcd([[x, 5] for x in range(10)]).hyperplane
    >>> np.abs(plane.normal).round(6), round(plane.offset, 6)
    (array([0., 1.]), 5.0)
    """

    normal: Floats
    offset: float


def describe_outliers(outliers: Indices, n_rows: int) -> str:
    indices = f": {format_list(outliers.tolist())}" if len(outliers) else ""
    return f"{len(outliers)} of {n_rows} rows are outliers{indices}"


def _compute_correlation(covariance: Floats) -> Floats:
    scales = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
    scales = np.where(scales > 0, scales, np.nan)
    correlation = np.clip(covariance / scales[..., None] / scales[..., None, :], -1, 1)
    np.einsum("...ii->...i", correlation)[...] = scales / scales
    return correlation


@dataclass(frozen=True, eq=False, repr=False)
class Scatter(Frozen):
    """A robust estimate of the location and covariance of k variables.

    Attributes
    ----------
    location : ndarray of shape (k,)
    covariance : ndarray of shape (k, k)
    distances : ndarray of shape (n,)
        Each row's Mahalanobis distance, not squared. It is infinite for a row off an exact fit, and
        NaN for a dropped row.
    support : ndarray of bool
        The rows from which the estimate is computed.
    cutoff : float
        The distance that about 2.5% of normal rows exceed.
    hyperplane : Hyperplane or None
        A hyperplane that holds at least h rows. If there is one, the covariance is singular.
    initial : Scatter or None
        The raw estimate, before reweighting. Its own `initial` is None.
    method : str
        The name of the estimator.
    names : tuple of str or None
        The names of the columns, if the data had any.
    regularization : float
        The weight ρ of the target matrix in `mrcd`, and 0 for other estimators.

    Examples
    --------
    >>> hbk = fr.datasets.load("hbk")
    >>> scatter = fr.covariance.mcd(np.column_stack([hbk["x1"], hbk["x2"]]))
    >>> len(scatter.outliers), scatter.correlation.shape
    (14, (2, 2))
    """

    location: Floats
    covariance: Floats
    distances: Floats
    support: Mask
    cutoff: float
    hyperplane: Hyperplane | None = None
    initial: Scatter | None = None
    method: str = ""
    names: tuple[str, ...] | None = None
    regularization: float = 0.0

    @property
    def exact_fit(self) -> bool:
        """Whether at least h rows lie on one hyperplane."""
        return self.hyperplane is not None

    @property
    def outliers(self) -> Indices:
        """The indices of the rows whose distance exceeds the cutoff."""
        return np.flatnonzero(self.distances > self.cutoff)

    @property
    def correlation(self) -> Floats:
        """The correlation matrix. It is NaN for a variable whose variance is zero."""
        return _compute_correlation(self.covariance)

    def _create_report(self) -> Report:
        k, n = len(self.location), int(np.count_nonzero(~np.isnan(self.distances)))
        n_shown = min(k, MAX_REPORTED_COLUMNS)
        names = (self.names or [f"x{j + 1}" for j in range(k)])[:n_shown]
        block = self.covariance[:n_shown, :n_shown]
        rows = [["", "location", "scale", *names]]
        for j, correlations in enumerate(_compute_correlation(block)):
            moments = f"{self.location[j]:.5g}", f"{block[j, j] ** 0.5:.5g}"
            rows.append([names[j], *moments, *(f"{value:.3f}" for value in correlations)])
        notes = [f"Cutoff {self.cutoff:.4g}; {describe_outliers(self.outliers, n)}"]
        if self.exact_fit:
            notes.append("Exact fit: the support lies on a hyperplane.")
        scope = f"the first {n_shown} of {k}" if n_shown < k else k
        title = f"{self.method}\nLocation, scale and correlations of {scope} variables"
        return Report(title, rows, "\n".join(notes))

    def __repr__(self) -> str:
        return self._create_report()

    def _repr_html_(self) -> str:
        return self._create_report()._repr_html_()


class ScatterBatch(Sequence[Scatter]):
    """The estimates for B samples. `batch[b]` is the `Scatter` of sample b.

    The attributes are those of `Scatter`, stacked along a first axis of length B.

    Examples
    --------
    >>> batch = fr.covariance.mcd_batch(np.random.default_rng(0).normal(size=(5, 30, 2)))
    >>> batch.location.shape, batch.is_outlier.shape, batch[0].location.shape
    ((5, 2), (5, 30), (2,))
    """

    def __init__(self, fits: Sequence[Scatter]) -> None:
        self._fits = tuple(fits)

    def __len__(self) -> int:
        return len(self._fits)

    def __getitem__(self, index: Any) -> Any:
        return ScatterBatch(self._fits[index]) if isinstance(index, slice) else self._fits[index]

    def __repr__(self) -> str:
        return f"<ScatterBatch of {len(self)} samples>"

    def _stack(self, attribute: str) -> Any:
        return freeze(np.array([getattr(fit, attribute) for fit in self._fits]))

    @cached_property
    def location(self) -> Floats:
        """Of shape (B, k)."""
        return self._stack("location")

    @cached_property
    def covariance(self) -> Floats:
        """Of shape (B, k, k)."""
        return self._stack("covariance")

    @cached_property
    def correlation(self) -> Floats:
        """Of shape (B, k, k)."""
        return freeze(_compute_correlation(self.covariance))

    @cached_property
    def distances(self) -> Floats:
        """Of shape (B, n)."""
        return self._stack("distances")

    @cached_property
    def support(self) -> Mask:
        """Of shape (B, n)."""
        return self._stack("support")

    @cached_property
    def cutoff(self) -> Floats:
        """Of shape (B,)."""
        return self._stack("cutoff")

    @cached_property
    def exact_fit(self) -> Mask:
        """Of shape (B,)."""
        return self._stack("exact_fit")

    @cached_property
    def is_outlier(self) -> Mask:
        """Whether each row's distance exceeds the cutoff, of shape (B, n)."""
        return freeze(self.distances > self.cutoff[:, None])
