"""The MCD as a scikit-learn outlier detector."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fastrobust._utils.options import check_number
from fastrobust._utils.types import Floats, Indices, Mask
from fastrobust.covariance import Scatter, chi_square_quantile, mcd
from fastrobust.regression.data import RegressionData
from fastrobust.regression.fitting import fit_without_aliases
from fastrobust.regression.methods.quantile import Quantile
from fastrobust.sklearn.inputs import (
    ARRAY_OPTIONS,
    SparseInputEstimator,
    convert_fraction,
    convert_random_state,
    convert_to_dense,
)

# With more rows than this fraction at one value, the MCD's subset collapses onto that value.
MAX_TIED_FRACTION = 0.3
MAX_MODE_SCORE = 6  # in robust scales of the column's other values
MIN_ROWS_PER_EFFECT = 5
MAX_PREDICTOR_SCORE = 3  # bounds the leverage of a discrete value in the regression
MIN_RELATIVE_SCALE = 1e-15**0.5  # in place of zero, so that a row off an exact fit is far
NORMAL_QUARTILE = 0.6744897501960817


@dataclass(frozen=True)
class _DiscreteColumns:
    """The columns with a dominant value. Each has a marginal scale, and shifts the others."""

    mask: Mask
    modes: Floats
    scales: Floats

    def standardise(self, x: Floats) -> Floats:
        return (x[:, self.mask] - self.modes) / self.scales


def _is_outlying_mode(column: Floats, mode: float) -> bool:
    """Whether `mode` is a minority far from all other values, as a missing-value code is."""
    others = column[column != mode]
    if 2 * len(others) <= len(column):
        return False
    centre = np.median(others)
    scale = np.median(np.abs(others - centre)) / NORMAL_QUARTILE
    return bool(0 < MAX_MODE_SCORE * scale < abs(mode - centre))


def _find_discrete_columns(x: Floats) -> _DiscreteColumns:
    mask, modes, scales = np.zeros(x.shape[1], bool), [], []
    for index, column in enumerate(x.T):
        values, counts = np.unique(column, return_counts=True)
        mode = values[counts.argmax()]
        if counts.max() > MAX_TIED_FRACTION * len(x) + 1 and not _is_outlying_mode(column, mode):
            mask[index] = True
            deviations = np.abs(column[column != mode] - mode)
            modes.append(mode)
            scales.append(
                np.median(deviations) / NORMAL_QUARTILE
                if len(deviations)
                else MIN_RELATIVE_SCALE * (abs(mode) or 1)
            )
    return _DiscreteColumns(mask, np.array(modes), np.array(scales))


def _clip_scores(scores: Floats) -> Floats:
    return np.clip(scores, -MAX_PREDICTOR_SCORE, MAX_PREDICTOR_SCORE)


def _fit_effects(scores: Floats, continuous: Floats) -> Floats:
    """Return the slopes of a median regression of each continuous column on the discrete ones."""
    effects = np.zeros((scores.shape[1], continuous.shape[1]))
    used: Indices = np.flatnonzero(np.count_nonzero(scores, axis=0) >= MIN_ROWS_PER_EFFECT)
    if len(used) and len(scores) >= MIN_ROWS_PER_EFFECT * (len(used) + 1):
        for index, column in enumerate(continuous.T):
            data = RegressionData(x=_clip_scores(scores[:, used]), y=column.copy(), intercept=True)
            fit, kept = fit_without_aliases(data, Quantile(0.5), 0, 1)
            used = used[kept[1:] - 1]
            effects[used, index] = fit.coef[1:]
    return effects


def _compute_whitener(scatter: Scatter) -> Floats:
    sds = np.sqrt(np.diagonal(scatter.covariance))
    sds = np.where(sds > 0, sds, np.where(scatter.location, np.abs(scatter.location), 1))
    values, vectors = np.linalg.eigh(scatter.covariance / np.outer(sds, sds))
    return vectors / np.sqrt(np.maximum(values, MIN_RELATIVE_SCALE**2)) / sds[:, None]


class MCDOutlierDetector(OutlierMixin, SparseInputEstimator):  # type: ignore[misc]
    """Flags rows whose Mahalanobis distance from the reweighted MCD is large.

    A column with over 30% of its rows at one value, such as a binary one, would make the MCD
    singular. The other columns are adjusted for such columns by median regression, and the MCD is
    fitted to the result. A row's distance is then at least its deviation from each such column's
    dominant value, in units of the normalised median of the non-zero deviations. A minority
    value far from all the others, such as a missing-value code, is an outlier and not dominant.

    Parameters
    ----------
    contamination
        "auto" puts the cutoff at the distance that 2.5% of normal rows exceed. A number flags that
        fraction of the training rows.
    fraction
        The fraction of rows that the raw MCD keeps; by default about half.
    random_state
        Seeds the search. None is a fixed seed.
    workers
        Threads for a long search; by default, the CPUs available.

    Attributes
    ----------
    location_ : ndarray of shape (n_features,)
        Robust mean.
    covariance_ : ndarray of shape (n_features, n_features)
        Robust covariance. With discrete columns, both are the moments of the rows in `support_`.
    support_ : ndarray of shape (n_samples,)
        Whether each training row entered the estimate.
    offset_ : float
        The negated cutoff distance.

    References
    ----------
    Rousseeuw and Van Driessen (1999). A fast algorithm for the minimum covariance determinant
    estimator. Technometrics 41, 212-223.

    Examples
    --------
    >>> from fastrobust.sklearn import MCDOutlierDetector
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> MCDOutlierDetector().fit(X).predict([[0, 1], [8, 8]]).tolist()
    [1, -1]
    """

    def __init__(
        self,
        *,
        contamination: float | Literal["auto"] = "auto",
        fraction: float | None = None,
        random_state: Any = None,
        workers: int | None = None,
    ) -> None:
        self.contamination = contamination
        self.fraction = fraction
        self.random_state = random_state
        self.workers = workers

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the location, the covariance and the cutoff.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            A sparse matrix is converted to a dense array.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        if self.fraction is not None:
            check_number("fraction", self.fraction, 0.5, 1, "[]")
        if self.contamination != "auto":
            check_number("contamination", self.contamination, 0, 0.5, "(]")
        x = convert_to_dense(validate_data(self, X, ensure_min_samples=2, **ARRAY_OPTIONS))
        self._discrete = _find_discrete_columns(x)
        scores = self._discrete.standardise(x)
        self._effects = _fit_effects(scores, x[:, ~self._discrete.mask])
        cutoff, self.support_ = chi_square_quantile(1, 0.975) ** 0.5, np.ones(len(x), bool)
        self._centre, self._whitener = np.zeros(0), np.zeros((0, 0))
        if not self._discrete.mask.all():
            scatter = self._fit_scatter(self._adjust_continuous(x, scores))
            self._centre, self._whitener = scatter.location, _compute_whitener(scatter)
            self.location_, self.covariance_ = scatter.location, scatter.covariance
            cutoff, self.support_ = max(scatter.cutoff, cutoff), scatter.support
        if self._discrete.mask.any():
            support = self.support_ & (np.abs(scores) <= cutoff).all(axis=1)
            self.support_ = support if support.sum() > 1 else self.support_
            self.location_ = x[self.support_].mean(axis=0)
            self.covariance_ = np.atleast_2d(np.cov(x[self.support_], rowvar=False))
        self.offset_ = -cutoff
        if self.contamination != "auto":
            self.offset_ = float(np.quantile(self._compute_scores(x), self.contamination))
        return self

    def _fit_scatter(self, x: Floats) -> Scatter:
        h = convert_fraction(self.fraction, *x.shape)
        return mcd(x, h=h, rng=convert_random_state(self.random_state), workers=self.workers)

    def _adjust_continuous(self, x: Floats, scores: Floats) -> Floats:
        if not self._discrete.mask.any():
            return x
        return x[:, ~self._discrete.mask] - _clip_scores(scores) @ self._effects

    def _compute_scores(self, x: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            scores = self._discrete.standardise(x)
            whitened = (self._adjust_continuous(x, scores) - self._centre) @ self._whitener
            distances = np.maximum(
                np.linalg.norm(whitened, axis=1), np.abs(scores).max(axis=1, initial=0)
            )
        return -np.fmin(distances, 1e300)

    def score_samples(self, X: Any) -> Floats:
        """Return the negated robust distance of each row.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        check_is_fitted(self)
        x = validate_data(self, X, reset=False, **ARRAY_OPTIONS)
        return self._compute_scores(convert_to_dense(x))

    def decision_function(self, X: Any) -> Floats:
        """Return a score for each row that is negative for an outlier.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Indices:
        """Return −1 for each outlier, and otherwise 1.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return np.where(self.decision_function(X) < 0, -1, 1)
