"""Robust logistic and Poisson regression as scikit-learn estimators."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit, logit
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from fastrobust._utils.types import Floats
from fastrobust._utils.warnings import RobustWarning, warn
from fastrobust.regression.data import RegressionData
from fastrobust.regression.errors import SeparationError
from fastrobust.regression.methods.glm import GLM, FamilyName, GLMMethodName
from fastrobust.sklearn.inputs import ARRAY_OPTIONS
from fastrobust.sklearn.linear import LinearEstimator, is_saturated

SHRINKAGE = 0.01  # Rousseeuw and Christmann's delta


def _shrink_response(data: RegressionData) -> RegressionData:
    """Move y into the interior of its range, where the likelihood has a finite maximum."""
    mean = np.average(np.minimum(data.y[data.active], 1), weights=data.active_counts)
    return replace(data, y=(data.y + SHRINKAGE * mean) / (1 + SHRINKAGE))


class _GLMEstimator(LinearEstimator):
    def __init__(
        self, method: GLMMethodName = "robust", *, tuning: float = 1.345, fit_intercept: bool = True
    ) -> None:
        self.method = method
        self.tuning = tuning
        self.fit_intercept = fit_intercept

    def _fit_family(
        self, data: RegressionData, family: FamilyName, link: Callable[[Floats], Floats]
    ) -> None:
        method = GLM(family, method=self.method, tuning=self.tuning)
        self.separated_ = False
        if is_saturated(data):
            shrunk = _shrink_response(data)
            self._interpolate_rows(replace(shrunk, y=link(shrunk.y)))
            self.separated_ = bool((data.y[data.active] == 0).any())
            return
        with suppress(SeparationError):
            self._fit_method(data, method)
            return
        self.separated_, shrunk = True, _shrink_response(data)
        try:
            self._fit_method(shrunk, method)
        except SeparationError:  # the robust weights have removed the rows that bound the fit
            method = GLM(family, method="mle")
            self._fit_method(shrunk, method)
        self.result_ = None  # its standard errors would describe SHRINKAGE, and not the data
        warn(
            f"The data show separation, so a coefficient has no finite estimate. The model was "
            f"fitted by method={method.method!r} to y moved {SHRINKAGE:.0%} towards its mean.",
            RobustWarning,
        )


class RobustLogisticRegression(ClassifierMixin, _GLMEstimator):  # type: ignore[misc]
    """A binary logistic classifier, fitted as by `fastrobust.fit_glm`, with no penalty.

    If the columns separate the classes, even only in part or once outliers have less weight, a
    coefficient has no finite estimate. Each y in {0, 1} is then replaced by (y + δ ȳ) / (1 + δ),
    with δ = 0.01, and a `RobustWarning` is issued. That models a small rate of wrong labels, and
    keeps the coefficients finite. For more classes, use scikit-learn's `OneVsRestClassifier`.

    Parameters
    ----------
    method : {"robust", "quasi-likelihood", "mle"}
        As for `fit_glm`. The default resists wrong labels and bad leverage points.
    tuning
        Huber's constant for the Pearson residuals.
    fit_intercept
        Whether to fit an intercept.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The sorted labels. The model gives the log odds of the second.
    coef_ : ndarray of shape (1, n_features)
        Estimated coefficients; 0 for aliased columns.
    intercept_ : ndarray of shape (1,)
        Estimated intercept; 0 if `fit_intercept` is False.
    outlier_mask_ : ndarray of shape (n_samples,)
        Whether each training row's deviance residual exceeds 2.5.
    separated_ : bool
        Whether the data show separation.
    result_ : GLMFit, DetachedFit or None
        As for `RobustRegressor`. None under separation.

    References
    ----------
    Rousseeuw, P. J. and Christmann, A. (2003). Robustness against separation and outliers in
    logistic regression. Computational Statistics & Data Analysis 43, 315-332.

    Examples
    --------
    >>> from fastrobust.sklearn import RobustLogisticRegression
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 1))
    >>> y = np.where(2 * X[:, 0] > rng.logistic(size=500), "yes", "no")
    >>> X[:30], y[:30] = 30, "no"
    >>> RobustLogisticRegression().fit(X, y).predict([[-1], [1]]).tolist()
    ['no', 'yes']
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            A sparse matrix is converted to a dense array.
        y : array_like of shape (n_samples,)
            Labels of two classes.
        sample_weight : array_like of shape (n_samples,), optional
            As for `RobustRegressor.fit`.

        Returns
        -------
        self
        """
        x, y = validate_data(self, X, y, **ARRAY_OPTIONS)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) > 2:
            raise ValueError(
                f"Only binary classification is supported. y has {len(classes)} classes; use "
                "sklearn.multiclass.OneVsRestClassifier."
            )
        data = self._create_data(x, codes, sample_weight)
        if not np.ptp(data.y[data.active]):
            raise ValueError("y must have 2 classes with positive sample_weight; got 1 class.")
        self._fit_family(data, "binomial", logit)
        self.classes_ = classes
        self.coef_, self.intercept_ = self.coef_[None], np.array([self.intercept_])
        return self

    def decision_function(self, X: Any) -> Floats:
        """Return each row's log odds of `classes_[1]`.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._compute_linear_predictor(X)

    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities, with a column for each class.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, 2)
        """
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithms of the probabilities, without underflow.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, 2)
        """
        return log_expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the more probable class of each row.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        indices = (self.decision_function(X) > 0).astype(np.intp)
        return self.classes_[indices]


class RobustPoissonRegressor(RegressorMixin, _GLMEstimator):  # type: ignore[misc]
    """A Poisson regression with a log link, fitted as by `fastrobust.fit_glm`, with no penalty.

    If the columns separate some rows whose y is all zero, a coefficient has no finite estimate. y
    is then replaced by (y + δ m) / (1 + δ), where δ = 0.01 and m is the mean of min(y, 1), and a
    `RobustWarning` is issued. `score` is R².

    Parameters
    ----------
    method : {"robust", "quasi-likelihood", "mle"}
        As for `fit_glm`. The default resists outliers in y and bad leverage points.
    tuning
        Huber's constant for the Pearson residuals.
    fit_intercept
        Whether to fit an intercept.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        Estimated coefficients of the log mean; 0 for aliased columns.
    intercept_ : float
        Estimated intercept; 0 if `fit_intercept` is False.
    outlier_mask_ : ndarray of shape (n_samples,)
        Whether each training row's deviance residual exceeds 2.5.
    separated_ : bool
        Whether the data show separation.
    result_ : GLMFit, DetachedFit or None
        As for `RobustRegressor`. None under separation.

    Examples
    --------
    >>> from fastrobust.sklearn import RobustPoissonRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 1))
    >>> y = rng.poisson(np.exp(1 + 0.5 * X[:, 0])) + 100 * (np.arange(2000) < 100)
    >>> RobustPoissonRegressor().fit(X, y).coef_.round(1).tolist()
    [0.5]
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            A sparse matrix is converted to a dense array.
        y : array_like of shape (n_samples,)
            Non-negative counts.
        sample_weight : array_like of shape (n_samples,), optional
            As for `RobustRegressor.fit`.

        Returns
        -------
        self
        """
        x, y = validate_data(self, X, y, y_numeric=True, **ARRAY_OPTIONS)
        data = self._create_data(x, y, sample_weight)
        if data.y.min() < 0 or not data.y[data.active].any():
            raise ValueError(
                "y must not be negative, nor zero in every row with positive sample_weight; got "
                f"min={data.y.min():g}, max={data.y[data.active].max():g}."
            )
        self._fit_family(data, "poisson", np.log)
        return self

    def predict(self, X: Any) -> Floats:
        """Return the predicted mean of each row.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return np.exp(self._compute_linear_predictor(X))
