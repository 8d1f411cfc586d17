"""ROBPCA as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from fastrobust._utils.types import Floats
from fastrobust.covariance import pca
from fastrobust.sklearn.inputs import (
    ARRAY_OPTIONS,
    SparseInputEstimator,
    convert_fraction,
    convert_random_state,
    convert_to_dense,
)


class RobustPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SparseInputEstimator):  # type: ignore[misc]
    """Principal components that resist outlying rows, by `fastrobust.covariance.pca`.

    Parameters
    ----------
    n_components
        The default is the fewest, up to 10, that explain 80% of the variance of the central rows.
    fraction
        The fraction of rows assumed to be clean, from 0.5 to 1; by default 0.75.
    random_state
        Seeds the search. None is a fixed seed.
    workers
        Threads for a long search; by default, the CPUs available.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal rows.
    explained_variance_ : ndarray of shape (n_components,)
        The robust variance along each component.
    location_ : ndarray of shape (n_features,)
        Robust mean.
    n_components_ : int
        The number of components.
    outlier_mask_ : ndarray of shape (n_samples,)
        Whether each training row is beyond the cutoff for its score or its orthogonal distance.

    Examples
    --------
    >>> from fastrobust.sklearn import RobustPCA
    >>> X = np.random.default_rng(0).normal(size=(200, 3)) * [10, 1, 1]
    >>> X[:20, 1] += 100
    >>> np.abs(RobustPCA(1).fit(X).components_).round(1).tolist()
    [[1.0, 0.0, 0.0]]
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        fraction: float | None = None,
        random_state: Any = None,
        workers: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.fraction = fraction
        self.random_state = random_state
        self.workers = workers

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the components.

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
        x = convert_to_dense(validate_data(self, X, ensure_min_samples=4, **ARRAY_OPTIONS))
        h = convert_fraction(self.fraction, len(x), self.n_components or 1)
        seed = convert_random_state(self.random_state)
        fit = pca(x, self.n_components, h=h, rng=seed, workers=self.workers)
        self.components_, self.location_ = fit.components.copy(), fit.location.copy()
        self.explained_variance_, self.n_components_ = fit.eigenvalues.copy(), len(fit.eigenvalues)
        self.outlier_mask_ = np.isin(np.arange(len(x)), fit.outliers)
        return self

    def transform(self, X: Any) -> Floats:
        """Return the scores of each row.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        check_is_fitted(self)
        x = convert_to_dense(validate_data(self, X, reset=False, **ARRAY_OPTIONS))
        return (x - self.location_) @ self.components_.T

    def inverse_transform(self, X: Any) -> Floats:
        """Return the point of the fitted subspace that has each row of scores.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_components)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        scores = check_array(X, dtype=np.float64)
        if scores.shape[1] != self.n_components_:
            raise ValueError(f"X must have {self.n_components_} columns; got {scores.shape[1]}.")
        return scores @ self.components_ + self.location_
