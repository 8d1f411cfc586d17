"""What the estimators with a linear predictor share."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from fastrobust._utils.types import Floats
from fastrobust.regression.data import RegressionData, with_intercept
from fastrobust.regression.fitting import fit_without_aliases
from fastrobust.regression.methods.base import Method
from fastrobust.regression.results.fit import Fit
from fastrobust.sklearn.detached import DetachedFit, detach_fit
from fastrobust.sklearn.inputs import (
    ARRAY_OPTIONS,
    SparseInputEstimator,
    convert_sample_weight,
    convert_to_dense,
)


def is_saturated(data: RegressionData) -> bool:
    """Whether there are no more distinct rows than coefficients."""
    rows = data.compact()
    return (
        len(rows.y) <= 10 * data.p
        and len(set(map(bytes, np.column_stack([rows.x, rows.y])))) <= data.p
    )


class LinearEstimator(SparseInputEstimator):
    """A base for estimators with `coef_`, `intercept_`, `outlier_mask_` and `result_`."""

    fit_intercept: bool
    result_: Fit | DetachedFit | None

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if isinstance(state.get("result_"), Fit):
            state["result_"] = detach_fit(state["result_"])
        return state

    def _create_data(self, x: Any, y: Any, sample_weight: Any) -> RegressionData:
        intercept = bool(self.fit_intercept)
        return RegressionData(
            x=convert_to_dense(x),
            y=np.array(y, dtype=float),
            intercept=intercept,
            columns=tuple(getattr(self, "feature_names_in_", ())) or None,
            counts=convert_sample_weight(sample_weight, len(y), x.shape[1] + intercept),
        )

    def _store_solution(self, data: RegressionData, coef: Floats, fit: Fit | None) -> None:
        self.result_, self.outlier_mask_ = fit, np.zeros(len(data.y), bool)
        if fit is not None:
            self.outlier_mask_[fit.outliers] = True
        self.intercept_: Any = float(coef[0]) if data.intercept else 0.0
        self.coef_ = coef[data.intercept :]

    def _interpolate_rows(self, data: RegressionData) -> None:
        """Store the least-squares fit of least norm."""
        rows = data.compact()
        sqrt_counts = np.sqrt(rows.active_counts)
        design = with_intercept(rows.x, data.intercept) * sqrt_counts[:, None]
        coef = np.linalg.lstsq(design, rows.y * sqrt_counts)[0]
        self._store_solution(data, np.asarray(coef, float), None)

    def _fit_method(
        self, data: RegressionData, method: Method, seed: int = 0, workers: int | None = None
    ) -> None:
        """Store a fit in which aliased columns have a coefficient of zero."""
        fit, kept = fit_without_aliases(data, method, seed, workers, copy=True, warn=True)
        coef = np.zeros(data.p)
        coef[kept] = fit.coef
        self._store_solution(data, coef, fit)

    def _compute_linear_predictor(self, X: Any) -> Floats:
        check_is_fitted(self)
        x = validate_data(self, X, reset=False, **ARRAY_OPTIONS)
        return x @ self.coef_.ravel() + self.intercept_
