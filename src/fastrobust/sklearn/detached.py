"""A linear fit without its training data."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fastrobust._utils.arrays import as_matrix, check_finite, match_columns
from fastrobust._utils.frozen import Frozen
from fastrobust._utils.options import check_choice, check_number
from fastrobust._utils.types import Floats
from fastrobust.regression.data import with_intercept
from fastrobust.regression.methods.base import Capability, Method
from fastrobust.regression.results.estimates import compute_t_quantile
from fastrobust.regression.results.fit import Fit
from fastrobust.regression.results.prediction import PredictionUncertainty, estimate_uncertainty


@dataclass(frozen=True)
class _Inference:
    stderr: Floats
    df: Floats  # of each coefficient
    covariance: Floats
    uncertainty: PredictionUncertainty
    error_centre: float


def _compute_inference(fit: Fit) -> _Inference:
    df = fit._get_covariance().df
    return _Inference(fit.stderr, df, fit.cov(), estimate_uncertainty(fit), fit._error_centre)


@dataclass(frozen=True, eq=False)
class DetachedFit(Frozen):
    """What a pickled or copied estimator keeps of its `Fit`: no row of the data.

    Attributes
    ----------
    method, names, coef, scale, n, converged, exact_fit
        As for `Fit`.

    Examples
    --------
    >>> import pickle
    >>> from fastrobust.sklearn import RobustRegressor
    >>> x, y = np.random.default_rng(0).normal(size=(2, 50))
    >>> model = RobustRegressor().fit(x[:, None], y)
    >>> loaded = pickle.loads(pickle.dumps(model))
    >>> np.array_equal(loaded.result_.cov(), model.result_.cov())
    True
    """

    method: Method
    names: tuple[str, ...]
    coef: Floats
    scale: float
    n: int
    converged: bool
    exact_fit: bool
    _intercept: bool
    _columns: tuple[str, ...] | None
    _inference: _Inference | str  # or the reason that there is none

    def __repr__(self) -> str:
        return f"<DetachedFit by {type(self.method).__name__}, of {len(self.coef)} coefficients>"

    def _get_inference(self) -> _Inference:
        if isinstance(self._inference, str):
            raise ValueError(self._inference)
        return self._inference

    @property
    def stderr(self) -> Floats:
        """The standard errors, from the fit's default covariance."""
        return self._get_inference().stderr.copy()

    def cov(self) -> Floats:
        """Return the fit's default covariance of the coefficients."""
        return self._get_inference().covariance.copy()

    def conf_int(self, level: float = 0.95) -> Floats:
        """Return t intervals, with a row of (lower, upper) for each coefficient.

        Parameters
        ----------
        level : float
            The coverage of the intervals.

        Returns
        -------
        ndarray of shape (p, 2)
        """
        check_number("level", level, 0, 1)
        half_width = compute_t_quantile(self._get_inference().df, level) * self.stderr
        return np.column_stack([self.coef - half_width, self.coef + half_width])

    def predict(
        self,
        X: Any,
        *,
        interval: Literal["confidence", "prediction"] | None = None,
        level: float = 0.95,
    ) -> Floats:
        """Return predictions at new rows, as `Fit.predict` does. For a GLM they are means.

        Parameters
        ----------
        X, interval, level
            As for `Fit.predict`.

        Returns
        -------
        ndarray of shape (n,) or (n, 3)
        """
        x = as_matrix(match_columns(X, self._columns, "X"), "X")
        column_count = len(self.coef) - self._intercept
        x = x.T if np.ndim(X) == 1 and column_count > 1 else x
        if x.shape[1] != column_count:
            raise ValueError(f"X must have {column_count} columns; got {x.shape[1]}.")
        check_finite(x, "X", allow_missing=True)
        is_glm = Capability.LINK in self.method._capabilities
        if interval is not None:
            check_choice(
                "interval", interval, ("confidence",) if is_glm else ("confidence", "prediction")
            )
        predictor = self._predict_linear(x, interval, level)
        return self.method._invert_link(predictor) if is_glm else predictor

    def _predict_linear(self, x: Floats, interval: str | None, level: float) -> Floats:
        design = with_intercept(x, self._intercept)
        mean = design @ self.coef
        if interval is None:
            return mean
        check_number("level", level, 0, 1)
        is_new_response = interval == "prediction"
        if is_new_response and getattr(self.method, "target", None) == "mode":
            raise ValueError(
                f'interval="prediction" for {self.method!r} needs the training residuals, which '
                "a pickled or copied estimator does not keep. Pickle its result_ instead."
            )
        inference = self._get_inference()
        centre = mean + inference.error_centre * is_new_response
        margins = inference.uncertainty.compute_margins(
            design, level, 1.0 if is_new_response else None
        )
        return np.column_stack([mean, centre - margins, centre + margins])


def detach_fit(fit: Fit) -> DetachedFit:
    inference: _Inference | str
    try:
        inference = _compute_inference(fit)
    except ValueError as error:  # the method or this fit has no covariance
        inference = str(error)
    return DetachedFit(
        method=fit.method,
        names=fit.names,
        coef=fit.coef,
        scale=fit.scale,
        n=fit.n,
        converged=fit.converged,
        exact_fit=fit.exact_fit,
        _intercept=fit._sample.intercept,
        _columns=fit._sample.columns,
        _inference=inference,
    )
