"""The linear methods as a scikit-learn regressor."""

from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.utils.validation import validate_data

from fastrobust._utils.types import Floats
from fastrobust.regression.methods.base import Method
from fastrobust.regression.methods.registry import MethodName, as_method
from fastrobust.sklearn.inputs import ARRAY_OPTIONS, convert_random_state
from fastrobust.sklearn.linear import LinearEstimator, is_saturated
from fastrobust.sklearn.parameters import MethodEstimator


class RobustRegressor(RegressorMixin, LinearEstimator, MethodEstimator):  # type: ignore[misc]
    """A linear model fitted by any method of `fastrobust.fit`.

    A constant or aliased column gets a coefficient of zero. With no more distinct rows than
    coefficients nothing can be rejected, and the fit is the interpolating one of least norm.

    Parameters
    ----------
    method
        A method or its name. A search can set its fields, as in `method__efficiency`.
    fit_intercept
        Whether to fit an intercept.
    random_state
        Seeds a high-breakdown search. None is a fixed seed.
    workers
        Threads for a long search; by default, the CPUs available.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        Estimated coefficients; 0 for aliased columns.
    intercept_ : float
        Estimated intercept; 0 if `fit_intercept` is False.
    scale_ : float
        Robust scale of the errors.
    outlier_mask_ : ndarray of shape (n_samples,)
        Whether each training row is more than 2.5 scales from the fit.
    result_ : Fit, DetachedFit or None
        The fit on the columns that were kept, or None for an interpolating fit. In a pickled or
        copied estimator it is a `DetachedFit`, which holds no training row.

    Examples
    --------
    >>> from fastrobust.sklearn import RobustRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2))
    >>> y = X @ [2, -1] + rng.normal(0, 0.1, 200) + 50 * (np.arange(200) < 20)
    >>> RobustRegressor().fit(X, y).coef_.round(1).tolist()
    [2.0, -1.0]
    """

    def __init__(
        self,
        method: MethodName | Method = "mm",
        *,
        fit_intercept: bool = True,
        random_state: Any = None,
        workers: int | None = None,
    ) -> None:
        self.method = method
        self.fit_intercept = fit_intercept
        self.random_state = random_state
        self.workers = workers

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            A sparse matrix is converted to a dense array.
        y : array_like of shape (n_samples,)
            The response.
        sample_weight : array_like of shape (n_samples,), optional
            Row counts, which may be fractional. Weights whose sum is below their effective sample
            size (Σw)² / Σw², such as probabilities, are scaled up to it.

        Returns
        -------
        self
        """
        method = as_method(self.method)
        x, y = validate_data(self, X, y, y_numeric=True, **ARRAY_OPTIONS)
        data = self._create_data(x, y, sample_weight)
        if is_saturated(data):
            self._interpolate_rows(data)
        else:
            self._fit_method(data, method, convert_random_state(self.random_state), self.workers)
        self.scale_ = 0.0 if self.result_ is None else self.result_.scale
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
        return self._compute_linear_predictor(X)
