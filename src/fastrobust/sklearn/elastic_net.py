"""The penalised methods as a scikit-learn regressor."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fastrobust._utils.types import Floats, Indices
from fastrobust.regression.data import RegressionData
from fastrobust.regression.methods.base import Capability, Method
from fastrobust.regression.methods.registry import MethodName, as_method
from fastrobust.regression.penalised.fitting import fit_penalised_data, read_options
from fastrobust.regression.penalised.inputs import read_matrix
from fastrobust.sklearn.inputs import (
    ARRAY_OPTIONS,
    convert_random_state,
    convert_sample_weight,
    convert_to_dense,
)
from fastrobust.sklearn.parameters import MethodEstimator


def _number_distinct_rows(x: Any, y: Floats) -> tuple[Indices, Indices]:
    """Return an index for each distinct row, in a canonical order, and the inverse mapping."""
    if issparse(x):
        rows = csr_array(x)
        slices = map(slice, rows.indptr[:-1], rows.indptr[1:], strict=True)
        keys = [
            rows.indices[entries].tobytes() + rows.data[entries].tobytes() for entries in slices
        ]
    else:
        keys = [row.tobytes() for row in x]
    keys = [value.tobytes() + key for value, key in zip(y, keys, strict=True)]
    _, first, inverse = np.unique(np.array(keys, object), return_index=True, return_inverse=True)
    return first, inverse


class RobustElasticNet(RegressorMixin, MethodEstimator):  # type: ignore[misc]
    """A lasso, ridge or elastic net with a robust loss, fitted by `fastrobust.fit_regularized`.

    Equal rows are merged, so that no row is in both the training and the held-out part of a fold.

    Parameters
    ----------
    method
        A method or its name. A search can set its fields, as in `method__efficiency`.
    alpha
        The penalty. None chooses it by robust cross-validation.
    l1_ratio
        From 0 for a ridge to 1 for a lasso.
    standardize
        Whether the penalty applies to each coefficient times its column's MAD.
    fit_intercept
        Whether to fit an intercept, which is not penalised.
    random_state
        Seeds the folds and a high-breakdown search. None is a fixed seed.
    workers
        Threads for the folds; by default, the CPUs available.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        Estimated coefficients.
    intercept_ : float
        Estimated intercept; 0 if `fit_intercept` is False.
    alpha_ : float
        The penalty, as given or as chosen.
    scale_ : float
        Robust scale of the errors.
    outlier_mask_ : ndarray of shape (n_samples,)
        Whether each training row is more than 2.5 scales from the fit.

    Examples
    --------
    >>> from fastrobust.sklearn.elastic_net import RobustElasticNet
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 20))
    >>> y = 2 * X[:, 0] + rng.normal(0, 0.1, 100) + 50 * (np.arange(100) < 10)
    >>> np.flatnonzero(RobustElasticNet(alpha=0.1).fit(X, y).coef_)
    array([0])
    """

    def __init__(
        self,
        method: MethodName | Method = "mm",
        *,
        alpha: float | None = None,
        l1_ratio: float = 1.0,
        standardize: bool = True,
        fit_intercept: bool = True,
        random_state: Any = None,
        workers: int | None = None,
    ) -> None:
        self.method = method
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.random_state = random_state
        self.workers = workers

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            For LTS and MM, a sparse matrix is converted to a dense array.
        y : array_like of shape (n_samples,)
            The response.
        sample_weight : array_like of shape (n_samples,), optional
            As for `RobustRegressor.fit`.

        Returns
        -------
        self
        """
        method, intercept = as_method(self.method), bool(self.fit_intercept)
        x, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2, **ARRAY_OPTIONS)
        if Capability.HIGH_BREAKDOWN in method._capabilities:
            x = convert_to_dense(x)
        x, y = read_matrix(x, False), np.asarray(y, float)
        first, inverse = _number_distinct_rows(x, y)
        counts = np.bincount(inverse, convert_sample_weight(sample_weight, len(y), 1)).astype(float)
        data = RegressionData(
            x=x[first],
            y=y[first],
            intercept=intercept,
            counts=None if (counts == 1).all() else counts,
        )
        seed = convert_random_state(self.random_state)
        options = read_options(data, method, self.l1_ratio, self.standardize, seed or None)
        fit = fit_penalised_data(data, options, self.alpha, None, self.workers)
        self.intercept_ = float(fit.coef[0]) if intercept else 0.0
        self.coef_, self.alpha_, self.scale_ = fit.coef[intercept:].copy(), fit.alpha, fit.scale
        self.outlier_mask_ = np.isin(inverse, fit.outliers)
        return self

    def predict(self, X: Any) -> Floats:
        """Return the predicted response of each row.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **ARRAY_OPTIONS) @ self.coef_ + self.intercept_
