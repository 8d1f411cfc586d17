"""The results of penalised fits."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
lazy import pandas as pd

from fastrobust._utils.arrays import match_columns
from fastrobust._utils.frozen import Frozen
from fastrobust._utils.tables import Report, Table, format_list, format_number
from fastrobust._utils.types import Floats, Indices, Mask
from fastrobust.regression.methods.base import Method
from fastrobust.regression.penalised.inputs import read_matrix
from fastrobust.regression.penalised.tuning import predict_rows
lazy from fastrobust.plots.paths import draw_path

if TYPE_CHECKING:  # a dataclass reads its annotations, which would trigger a lazy import
    from matplotlib.axes import Axes

    from fastrobust.formula.encoding import Encoding

INFERENCE_ATTRIBUTES = frozenset({"conf_int", "cov", "pvalues", "stderr"})


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PenalisedModel(Frozen):
    """What a path and a single fit share. It holds no training row."""

    method: Method
    l1_ratio: float
    coef: Floats
    names: tuple[str, ...]
    _intercept: bool
    _columns: tuple[str, ...] | None
    _encoding: Encoding | None

    if not TYPE_CHECKING:  # or every misspelt attribute would type-check

        def __getattr__(self, name: str) -> Any:
            reason = ": standard errors would ignore the shrinkage and the selection of columns"
            raise AttributeError(
                f"{type(self).__name__!r} object has no attribute {name!r}"
                + (reason if name in INFERENCE_ATTRIBUTES else "")
            )

    def predict(self, X: Any) -> Floats:
        """Predict new rows. A path gives one row of predictions for each alpha.

        Parameters
        ----------
        X : array_like, data frame or sparse matrix
            The new rows, or for a formula its data. A row with a missing value gives NaN.

        Returns
        -------
        ndarray of shape (n,) or (n_alphas, n)
        """
        if self._encoding is None:
            X = match_columns(X, self._columns, "X")
        else:
            X = self._encoding.encode(X)[:, self._intercept :]
        x, column_count = read_matrix(X, True), len(self.names) - self._intercept
        if np.ndim(X) == 1 and column_count > 1:
            x = x.T
        if x.shape[1] != column_count:
            raise ValueError(f"X has {x.shape[1]} columns, but the fit had {column_count}.")
        return predict_rows(x, self.coef, self._intercept)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PenalisedPath(PenalisedModel):
    """The result of `fit_path`: one penalised fit for each alpha.

    Attributes
    ----------
    alphas : ndarray of shape (n_alphas,)
        The penalties, in the order given; by default, decreasing.
    coef : ndarray of shape (n_alphas, p)
        The coefficients in the caller's units, with the intercept first.
    names : tuple of str
        The name of each coefficient.
    scale : ndarray of shape (n_alphas,)
        The scale of each fit's residuals. For M and MM, it is the s of the objective.
    converged : ndarray of shape (n_alphas,)
        Whether each fit met its optimality conditions.
    column_scales : ndarray of shape (p,)
        The robust scale of each column, by which `standardize=True` multiplies its coefficient in
        the penalty; 1 for the intercept.

    Examples
    --------
    >>> plant = fr.datasets.load("stackloss")
    >>> path = fr.fit_path("loss ~ air + temp + acid", plant, method="lad", alphas=[10, 0.01])
    >>> path.n_nonzero
    array([0, 3])
    """

    alphas: Floats
    scale: Floats
    converged: Mask
    column_scales: Floats

    def __repr__(self) -> str:
        return (
            f"<PenalisedPath by {type(self.method).__name__}: {len(self.alphas)} alphas from "
            f"{self.alphas[0]:.6g} to {self.alphas[-1]:.6g}; {len(self.names)} coefficients>"
        )

    @property
    def n_nonzero(self) -> Indices:
        """The number of nonzero slopes at each alpha."""
        return np.count_nonzero(self.coef[:, self._intercept :], axis=1)

    def to_frame(self) -> pd.DataFrame:
        """The coefficients as a pandas DataFrame, indexed by alpha."""
        return pd.DataFrame(self.coef, pd.Index(self.alphas, name="alpha"), self.names, copy=True)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw each slope, times its column's scale, against alpha. Needs matplotlib.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on; by default, new ones.

        Returns
        -------
        matplotlib.axes.Axes
        """
        first = self._intercept
        slopes = (self.coef * self.column_scales)[:, first:]
        return draw_path(self.alphas, slopes, self.names[first:], ax)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PenalisedFit(PenalisedModel):
    """The result of `fit_regularized`. It has no standard errors, which would ignore the selection.

    Attributes
    ----------
    coef : ndarray of shape (p,)
        The coefficients in the caller's units, with the intercept first.
    names : tuple of str
        The name of each coefficient.
    alpha : float
        The penalty, as given or as chosen.
    scale : float
        The scale of the residuals, for a row of weight 1. For M and MM, the s of the objective.
    objective : float
        The minimised loss plus penalty.
    fitted, residuals, robust_weights : ndarray of shape (n,)
        One value for each of the caller's rows; NaN where a row was dropped.
    outliers : ndarray of int
        The indices of the rows more than 2.5 scales from the fit.
    converged : bool
        Whether the fit met its optimality conditions.
    column_scales : ndarray of shape (p,)
        As in `PenalisedPath`.
    validation : Table or None
        If alpha was chosen, each `alpha` that was tried and its cross-validation `score`.

    Examples
    --------
    >>> plant = fr.datasets.load("stackloss")
    >>> fr.fit_regularized("loss ~ air + temp + acid", plant, method="lad", alpha=0.2).selected
    ('air', 'temp')
    """

    alpha: float
    scale: float
    objective: float
    fitted: Floats
    residuals: Floats
    robust_weights: Floats
    outliers: Indices
    converged: bool
    column_scales: Floats
    validation: Table | None

    def __repr__(self) -> str:
        return (
            f"<PenalisedFit by {type(self.method).__name__}: alpha {self.alpha:.6g}; "
            f"{len(self.selected)} of {len(self.names) - self._intercept} slopes are nonzero; "
            f"scale {self.scale:.6g}>"
        )

    @property
    def selected(self) -> tuple[str, ...]:
        """The names of the nonzero slopes."""
        return tuple(self.names[j] for j in np.flatnonzero(self.coef) if j >= self._intercept)

    def predict(self, X: Any = None) -> Floats:
        """Predict new rows, or the fit's own. A row with a missing value gives NaN.

        Parameters
        ----------
        X : array_like, data frame or sparse matrix, optional
            The new rows.

        Returns
        -------
        ndarray of shape (n,)
        """
        return self.fitted.copy() if X is None else super().predict(X)

    def summary(self) -> Report:
        """The penalty, the nonzero coefficients and the rows flagged."""
        origin = "" if self.validation is None else " (by cross-validation)"
        rows = [[self.names[j], format_number(self.coef[j])] for j in np.flatnonzero(self.coef)]
        return Report(
            f"Penalised {type(self.method).__name__}: alpha = {format_number(self.alpha)}{origin}, "
            f"l1_ratio = {self.l1_ratio:g}",
            [["term", "coef"], *rows],
            f"{len(self.names) - len(rows)} other coefficients are zero."
            f"\nScale: {format_number(self.scale)}."
            f"\nOutliers: {format_list(self.outliers.tolist()) or 'none'}."
            + ("" if self.converged else "\nThe fit did not converge."),
        )

    def to_frame(self) -> pd.DataFrame:
        """The coefficients as a pandas DataFrame, indexed by name."""
        return Table(term=self.names, coef=self.coef).to_pandas().set_index("term")
