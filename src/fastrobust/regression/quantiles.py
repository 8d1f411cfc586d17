"""Quantile regressions at several levels, as one result."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from fastrobust._utils.options import check_flag
from fastrobust._utils.tables import Report, format_list
from fastrobust._utils.types import Floats
from fastrobust.regression.results.comparison import compare
from fastrobust.regression.results.fit import Fit
from fastrobust.regression.variance import CovarianceOption
lazy from fastrobust import plots
lazy from fastrobust.inference.equal_slopes import run_equal_slopes_test
lazy from fastrobust.inference.hypothesis import Terms, TestResult


def round_level(tau: Any) -> Any:
    """Remove the rounding error of arithmetic, as in 0.05 * 15."""
    return float(f"{float(tau):.13g}") if isinstance(tau, Real) else tau


class QuantileFits(dict[float, Fit]):
    """The result of `fit_quantiles`: a dict from each level to its `Fit`.

    Levels are matched to 13 significant digits, so `fits[0.75]` finds one from `np.arange`.

    Examples
    --------
    >>> engel = fr.datasets.load("engel")
    >>> fits = fr.fit_quantiles("food ~ income", engel, np.arange(0.05, 1, 0.05))
    >>> fits[0.75].coef.round(3)
    array([62.397,  0.644])
    >>> fits.coef.shape
    (19, 2)
    """

    def __missing__(self, tau: Any) -> Fit:
        if (fit := self.get(tau)) is None:
            raise KeyError(
                f"There is no fit at tau={tau!r}; the levels are {format_list(list(self))}."
            )
        return fit

    def __contains__(self, tau: object) -> bool:
        return self.get(tau) is not None

    def get(self, tau: Any, default: Any = None) -> Fit | Any:
        """The fit at that level, or `default`.

        Parameters
        ----------
        tau : float
            The level.
        default
            The result if no level matches.

        Returns
        -------
        Fit
        """
        matches = (fit for key, fit in self.items() if round_level(key) == round_level(tau))
        return next(matches, default)

    @property
    def taus(self) -> Floats:
        """The levels, in the order given."""
        return np.array(list(self), float)

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each coefficient."""
        return next(iter(self.values())).names

    @property
    def coef(self) -> Floats:
        """The coefficients, with a row for each level."""
        return np.array([fit.coef for fit in self.values()])

    def summary(self) -> Report:
        """The fits side by side, as from `compare`."""
        return compare({f"tau = {tau:g}": fit for tau, fit in self.items()})

    def to_frame(self, *, level: float = 0.95, cov: CovarianceOption | None = None) -> pd.DataFrame:
        """The frames of `Fit.to_frame`, indexed by `tau` and `term`.

        Parameters
        ----------
        level : float
            The coverage of the intervals.
        cov : str or HAC, optional
            The kind of covariance, as for `Fit.cov`.

        Returns
        -------
        pandas.DataFrame
        """
        frames = {round_level(tau): fit.to_frame(level=level, cov=cov) for tau, fit in self.items()}
        return pd.concat(frames, names=["tau"])

    def predict(self, X: Any = None, *, rearrange: bool = True, **options: Any) -> Floats:
        """Predict the quantiles at new rows, or at the fits' own, so that they do not cross.

        Separate fits can cross. Sorting each row's predictions restores their order, and never
        increases their distance from the true quantiles.

        Parameters
        ----------
        X : array_like or data frame, optional
            As for `Fit.predict`.
        rearrange : bool
            Whether to sort. False gives each fit's own predictions.
        **options
            `offset` and `absorb`, for fits that had them.

        Returns
        -------
        ndarray of shape (n, len(taus))

        References
        ----------
        Chernozhukov, V., Fernández-Val, I. and Galichon, A. (2010). Quantile and probability
        curves without crossing. Econometrica 78, 1093-1125.

        Examples
        --------
        >>> fits = fr.fit_quantiles("food ~ income", fr.datasets.load("engel"), [0.25, 0.75])
        >>> fits.predict({"income": [0, 1000]}).round()
        array([[ 62.,  95.],
               [570., 706.]])
        """
        check_flag("rearrange", rearrange)
        if "interval" in options:
            raise ValueError("interval applies to one fit. Use fits[tau].predict.")
        predictions = np.column_stack([fit.predict(X, **options) for fit in self.values()])
        if rearrange:
            predictions[:, np.argsort(self.taus)] = np.sort(predictions, axis=1)
        return predictions

    def predict_frame(self, X: Any = None, **options: Any) -> pd.DataFrame:
        """As `predict`, with the pandas index of the rows and a column for each level.

        Parameters
        ----------
        X, **options
            As for `predict`.

        Returns
        -------
        pandas.DataFrame
        """
        predictions = self.predict(X, **options)
        index = next(iter(self.values()))._get_row_labels(X, len(predictions))
        return pd.DataFrame(predictions, index, pd.Index(map(round_level, self), name="tau"))

    def test_equal_slopes(self, terms: Terms | None = None) -> TestResult:
        """Test that the slopes are the same at every level, as they are if X only shifts y.

        It is a Wald test. The estimates at levels s and t have the covariance
        (min(s, t) − s t) · inv(H_s) X'X inv(H_t), where H weights each row by its error density at
        the quantile. The rows must be independent.

        Parameters
        ----------
        terms : str, int or list, optional
            Term names or indices in `coef`. The default is all but the intercept.

        Returns
        -------
        TestResult

        References
        ----------
        Koenker, R. and Bassett, G. (1982). Robust tests for heteroscedasticity based on regression
        quantiles. Econometrica 50, 43-61.

        Examples
        --------
        >>> fits = fr.fit_quantiles("food ~ income", fr.datasets.load("engel"), [0.25, 0.5, 0.75])
        >>> fits.test_equal_slopes().pvalue < 0.001
        True
        """
        return run_equal_slopes_test(self, terms)

    def plot(self, terms: Terms | None = None, **options: Any) -> NDArray[np.object_]:
        """Draw each coefficient against the level, with its band: `plots.quantile_process`.

        Parameters
        ----------
        terms, **options
            As for `plots.quantile_process`.

        Returns
        -------
        ndarray of matplotlib.axes.Axes
        """
        return plots.quantile_process(self, terms, **options)
