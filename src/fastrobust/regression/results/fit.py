"""The result of a linear fit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, get_args, overload

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from fastrobust._utils.arrays import (
    as_matrix,
    check_finite,
    check_same_index,
    compute_weighted_median,
    get_row_labels,
    match_columns,
)
from fastrobust._utils.frozen import freeze
from fastrobust._utils.options import check_choice, check_number
from fastrobust._utils.tables import Report, Table
from fastrobust._utils.types import Floats, Indices
from fastrobust.regression.data import RegressionData, read_weights, with_intercept
from fastrobust.regression.methods.base import Method, NoFormulaError
from fastrobust.regression.results.estimates import Estimates
from fastrobust.regression.results.modal_intervals import find_equal_density_limits
from fastrobust.regression.results.prediction import estimate_uncertainty
from fastrobust.regression.results.summary import (
    OUTLIER_CUTOFF,
    compute_coefficient_columns,
    summarise_fit,
)
from fastrobust.regression.variance import (
    CovarianceOption,
    Kind,
    resolve_kind,
)
lazy from fastrobust import plots
lazy from fastrobust.diagnostics.rows import tabulate_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fastrobust._kernels.bindings.inference import Covariance

type PanelKind = Literal["outlier_map", "residuals", "scale_location", "response", "qq", "weights"]
type PlotKind = PanelKind | Literal["diagnostics"]
PLOT_KINDS = (*get_args(PanelKind.__value__), "diagnostics")


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Estimates):
    """A fitted linear model. It is immutable, and has the same attributes for every method.

    Attributes
    ----------
    method : Method
        The estimator, with its constants.
    coef : ndarray of shape (p,)
        The coefficients, with the intercept first.
    scale : float
        The robust scale of the errors, for a row of weight 1.
    fitted, residuals : ndarray
        One value for each of the caller's rows, in y's units; NaN where a row was dropped.
    robust_weights : ndarray
        The weight of each row in the fit, from 0 to 1.
    objective : float
        The minimised value; the method's class defines it.
    bandwidth : float
        That of a modal or an adaptive fit, and otherwise NaN.
    converged : bool
        Whether the stopping rule was met, within `n_iter` iterations.
    exact_fit : bool
        Whether so many rows lie on one plane that the scale is zero.
    non_unique : bool
        Whether other coefficients give a quantile fit the same objective.
    initial : Fit or None
        The first stage of MM, GM or reweighted LTS.

    Examples
    --------
    >>> fit = fr.fit("calls ~ year", fr.datasets.load("phones"))
    >>> fit.names, fit.coef.round(2)
    (('Intercept', 'year'), array([-5.24,  0.11]))
    """

    # Slots are faster to fill than a dict, which matters in the smallest fits.
    __slots__ = (
        "_sample", "_seed", "bandwidth", "coef", "converged", "exact_fit", "fitted", "initial",
        "method", "n_iter", "non_unique", "objective", "residuals", "robust_weights", "scale",
    )  # fmt: skip

    method: Method
    coef: Floats
    scale: float
    fitted: Floats
    residuals: Floats
    robust_weights: Floats
    objective: float
    bandwidth: float
    converged: bool
    n_iter: int
    exact_fit: bool
    non_unique: bool
    initial: Fit | None
    _sample: RegressionData
    _seed: int

    def __post_init__(self) -> None:
        for values in self.coef, self.fitted, self.residuals, self.robust_weights:
            freeze(values)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def __repr__(self) -> str:
        terms = ", ".join(f"{k}={b:.6g}" for k, b in zip(self.names, self.coef, strict=True))
        return f"<Fit by {type(self.method).__name__}: {terms}; scale {self.scale:.6g}>"

    @property
    def n_dropped(self) -> int:
        """The rows left out for a missing value."""
        return 0 if self._sample.dropped is None else int(self._sample.dropped.sum())

    @cached_property
    def outliers(self) -> Indices:
        """The indices of the rows more than 2.5 scales from the fit, or off an exact fit."""
        sample = self._sample
        is_outlier = np.abs(self._standardised_residuals) > OUTLIER_CUTOFF
        return freeze(np.arange(len(is_outlier))[sample.active][is_outlier[sample.active]])

    @property
    def outlier_labels(self) -> pd.Index:
        """The labels of the `outliers` in the data's pandas index; without one, their indices."""
        labels = self._sample.row_labels
        return pd.Index(self.outliers) if labels is None else labels[self.outliers]

    @cached_property
    def r_squared(self) -> float:
        """A robust R², which for least squares is the usual one.

        It is E / (E + scale² (n − p) / n), where E is the variance of the fitted values under the
        robust weights. Without a constant term, E is taken about zero. It is NaN for an exact fit
        with rows off its plane.
        """
        if self.exact_fit or not np.any(self.robust_weights > 0):
            return math.nan if self._off_plane_fraction else float(self.exact_fit)
        sample = self._sample
        weights = (self.robust_weights * sample.sqrt_weights**2)[sample.active]
        weights = weights * sample.active_counts
        rows = self.robust_weights[sample.active] @ sample.active_counts
        fitted, bound = np.where(weights > 0, self.fitted[sample.active], 0), 1e100 * self.scale
        fitted = np.clip(fitted, -bound, bound) / self.scale
        if sample.intercept or (np.ptp(sample.x[sample.active], axis=0) == 0).any():
            fitted = fitted - weights @ fitted / weights.sum()
        explained = (weights * fitted) @ fitted / rows
        return float(explained / (explained + self.df_residual / self.n))

    def _estimate_covariance(self, kind: Kind, **options: Any) -> Covariance:
        covariance = super()._estimate_covariance(kind, **options)
        if math.isnan(covariance.factor[0, 0]) and not self.exact_fit:
            tau = self.method._tau
            if tau is not None and self.n * min(tau, 1 - tau) < 1:
                raise ValueError(
                    f"Inference at tau={tau:g} needs at least {math.ceil(1 / min(tau, 1 - tau))} "
                    f"rows, so that one is expected beyond the quantile; got {self.n}."
                )
            raise ValueError(
                "The covariance does not exist for this fit, because too few residuals are small. "
                "Use fr.bootstrap(fit)."
            )
        return covariance

    @cached_property
    def _off_plane_fraction(self) -> float:
        """The fraction of the rows that an exact fit rejects."""
        sample = self._sample
        is_rejected = self.robust_weights[sample.active] == 0
        return float(sample.active_counts @ is_rejected / self.n) if self.exact_fit else 0.0

    @property
    def _standardised_residuals(self) -> Floats:
        """For all rows. In an exact fit they are zero or infinite."""
        r = self.residuals * self._sample.sqrt_weights - self._error_centre
        with np.errstate(over="ignore"):
            if self.exact_fit:
                weights = self.robust_weights
                return np.where(weights == 0, np.copysign(np.inf, r), 0 * weights)
            return r / self.scale

    @property
    def _working_weights(self) -> Floats:
        """The weight of each row in the classical hat matrix, beside its precision."""
        return np.ones(len(self.residuals))

    @cached_property
    def _error_centre(self) -> float:
        """The median of the weighted residuals of a quantile other than the median; else 0."""
        if self.method._tau in (None, 0.5) or self.exact_fit:
            return 0.0
        sample = self._sample
        residuals = (self.residuals * sample.sqrt_weights)[sample.active]
        return compute_weighted_median(residuals, sample.active_counts)

    def conf_int(self, level: float = 0.95, *, cov: CovarianceOption | None = None) -> Floats:
        try:
            return super().conf_int(level, cov=cov)
        except NoFormulaError:
            kind = resolve_kind(cov, self._sample)
            if kind.is_clustered or kind.lags:
                raise
            limits = self.method._invert_test(self._sample, self.coef, level, kind.has_varying_df)
            if limits is None:
                raise
            return limits

    def _read_new_rows(self, X: Any) -> Floats:
        sample = self._sample
        if sample.encoding is None:
            X = match_columns(X, sample.columns, "X")
        else:
            X = sample.encoding.encode(X)[:, sample.intercept :]
        k = sample.x.shape[1]
        x = as_matrix(X, "X")
        if np.ndim(X) == 1 and k > 1:
            x = x.T
        if x.shape[1] != k:
            raise ValueError(f"X has {x.shape[1]} columns, but the fit had {k}.")
        check_finite(x, "X", allow_missing=True)
        return x

    def _compute_mean_and_gradient(self, X: Any) -> tuple[Floats, Floats]:
        intercept = self._sample.intercept
        x = self._sample.x if X is None else self._read_new_rows(X)
        return x @ self.coef[intercept:] + (self.coef[0] if intercept else 0), x

    def predict(
        self,
        X: Any = None,
        *,
        interval: Literal["confidence", "prediction"] | None = None,
        level: float = 0.95,
        weights: Any = None,
        cov: CovarianceOption | None = None,
    ) -> Floats:
        """Predict at new rows, or at the fit's own. A row with a missing value gives NaN.

        Parameters
        ----------
        X : array_like or data frame, optional
            The new rows. Columns are matched by name if both they and the fit's have names.
        interval : {"confidence", "prediction"}, optional
            Limits for the fitted value, or for a new response with a normal error (not for an
            outlier). A quantile fit's prediction interval is centred on the median. That of
            `Modal(target="mode")` is Yao and Li's asymmetric one: the window of residuals that
            has equal densities at its ends.
        level : float
            The coverage of the interval.
        weights : array_like, optional
            The precisions of the new rows, for a prediction interval of a fit that had `weights`.
        cov : str or HAC, optional
            The kind of covariance, as for `cov`.

        Returns
        -------
        ndarray of shape (n,) or (n, 3)
            With `interval`, the columns are the prediction and the lower and upper limits.

        References
        ----------
        Yao, W. and Li, L. (2014). A new regression model: modal linear regression. Scandinavian
        Journal of Statistics 41, 656-671.

        Examples
        --------
        >>> fit = fr.fit("calls ~ year", fr.datasets.load("phones"))
        >>> fit.predict({"year": [60, 75]}).round(1)
        array([1.4, 3. ])
        """
        sample = self._sample
        mean, x = self._compute_mean_and_gradient(X)
        if weights is not None and interval != "prediction":
            raise ValueError('weights apply only to interval="prediction".')
        if interval is None:
            if cov is not None:
                raise ValueError(f"cov={cov!r} applies only with interval=.")
            return mean
        check_choice("interval", interval, ("confidence", "prediction"))
        check_number("level", level, 0, 1)
        row_scales = self._read_row_scales(X, weights, len(x)) if interval == "prediction" else None
        if row_scales is not None and getattr(self.method, "target", None) == "mode":
            if cov is not None:
                raise ValueError(f"cov={cov!r} does not apply to a mode's prediction interval.")
            residuals = (self.residuals * sample.sqrt_weights)[sample.active]
            bandwidth = self.bandwidth if self.bandwidth > 0 else np.inf
            limits = find_equal_density_limits(residuals, sample.active_counts, bandwidth, level)
            return np.column_stack([mean, *(mean + limit * row_scales for limit in limits)])
        design, centre = with_intercept(x, sample.intercept), mean
        margin = estimate_uncertainty(self, cov).compute_margins(design, level, row_scales)
        if row_scales is not None and self._error_centre:
            centre = mean + self._error_centre * row_scales
        with np.errstate(invalid="ignore"):
            return np.column_stack([mean, centre - margin, centre + margin])

    def _read_row_scales(self, X: Any, weights: Any, row_count: int) -> Floats | float:
        """The scale of each new row's error, in units of `scale`."""
        check_same_index(X=X, weights=weights)
        precisions = read_weights(weights, "weights", row_count, False)
        if precisions is None and self._sample.weights is not None:
            if X is not None:
                raise ValueError("The fit had weights, so give those of the new rows too.")
            precisions = self._sample.weights
        with np.errstate(divide="ignore"):
            return 1.0 if precisions is None else 1 / np.sqrt(precisions)

    def _get_row_labels(self, X: Any, row_count: int) -> Any:
        """The pandas index of the rows that `predict` reads from X, or None."""
        if X is None:
            return self._sample.row_labels
        labels = get_row_labels(*(X.values() if isinstance(X, Mapping) else [X]))
        is_one_row = row_count == 1 and np.ndim(X) == 1 and hasattr(X, "iloc")
        if is_one_row and (len(X) > 1 or labels[0] in self._sample.names):
            return None if X.name is None else [X.name]
        return labels

    def predict_frame(self, X: Any = None, **options: Any) -> pd.DataFrame:
        """Predict as `predict` does, into a DataFrame with the pandas index of the rows.

        Parameters
        ----------
        X, **options
            As for `predict`.

        Returns
        -------
        pandas.DataFrame
            With the column `prediction`, and with `interval` also `lower` and `upper`.

        Examples
        --------
        >>> import pandas as pd
        >>> fit = fr.fit("calls ~ year", fr.datasets.load("phones"))
        >>> fit.predict_frame(pd.DataFrame({"year": [75]}, index=["forecast"])).round(1)
                  prediction
        forecast         3.0
        """
        values = self.predict(X, **options)
        columns = ["prediction", "lower", "upper"][: 1 if values.ndim == 1 else 3]
        return pd.DataFrame(values, self._get_row_labels(X, len(values)), columns)

    def summary(self, *, level: float = 0.95, cov: CovarianceOption | None = None) -> Report:
        """Report the method, the model, the coefficients, convergence and the outliers.

        A factor with more than 12 coefficients shows its first 5; `to_frame` has them all.

        Parameters
        ----------
        level : float
            The coverage of the intervals.
        cov : str or HAC, optional
            The kind of covariance, as for `cov`.

        Returns
        -------
        str
            It displays as HTML in a notebook.

        Examples
        --------
        >>> fr.fit("calls ~ year", fr.datasets.load("phones")).summary().splitlines()[1]
        'Formula: calls ~ year'
        """
        return summarise_fit(self, level, cov)

    def to_frame(self, *, level: float = 0.95, cov: CovarianceOption | None = None) -> pd.DataFrame:
        """Tabulate the coefficients and their inference.

        Parameters
        ----------
        level, cov
            As for `summary`.

        Returns
        -------
        pandas.DataFrame
            Indexed by name, with those of the columns `coef`, `stderr`, `t`, `pvalue`, `lower` and
            `upper` that the method provides.

        Examples
        --------
        >>> frame = fr.fit("calls ~ year", fr.datasets.load("phones")).to_frame()
        >>> frame["coef"].round(2).to_dict()
        {'Intercept': -5.24, 'year': 0.11}
        """
        try:
            columns = compute_coefficient_columns(self, level, cov)
        except NoFormulaError:
            columns = {"coef": self.coef}
        return Table(term=self.names, **columns).to_pandas().set_index("term")

    def diagnostics(self) -> Table:
        """Tabulate the residual, leverage and influence of each of the caller's rows.

        Returns
        -------
        Table
            With the columns `row`, `fitted`, `residual`, `standardised_residual`, `robust_weight`;
            `leverage`, the classical hat value; `robust_distance`, the MCD distance among the
            continuous predictors; `influence`, Cook's distance under the robust weights; and
            `class`: "regular", "vertical outlier", "good leverage", "bad leverage" or "left out".
            Its `to_pandas()` has the index of the data.

        Examples
        --------
        >>> fit = fr.fit("y ~ x1 + x2 + x3", fr.datasets.load("hbk"))
        >>> fit.diagnostics()["class"][[0, 10, 20]].tolist()
        ['bad leverage', 'good leverage', 'regular']
        """
        return tabulate_rows(self)[0]

    @overload
    def plot(
        self, kind: Literal["diagnostics"], *, ax: Any = None, **style: Any
    ) -> NDArray[np.object_]: ...
    @overload
    def plot(self, kind: PanelKind = ..., *, ax: Axes | None = None, **style: Any) -> Axes: ...
    def plot(self, kind: PlotKind = "outlier_map", *, ax: Any = None, **style: Any) -> Any:
        """Draw a diagnostic plot. It requires matplotlib.

        Parameters
        ----------
        kind : str
            "outlier_map", "residuals", "scale_location", "response", "qq" or "weights"; or
            "diagnostics" for a figure of four panels. Each is a function in `fr.plots`.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on, or for "diagnostics" four of them.
        **style
            Options of that function.

        Returns
        -------
        matplotlib.axes.Axes or ndarray of them

        Examples
        --------
        >>> fr.fit("calls ~ year", fr.datasets.load("phones")).plot("diagnostics").shape
        (2, 2)
        """
        check_choice("kind", kind, PLOT_KINDS)
        return getattr(plots, kind)(self._view_predictors(), ax=ax, **style)

    def _view_predictors(self) -> Fit:
        """The fit, for code that reads the predictors but does not take them for the design."""
        return self
