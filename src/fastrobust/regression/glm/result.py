"""The result of a generalised linear model."""

import math
from functools import cached_property
from typing import Any, Literal

import numpy as np

from fastrobust._kernels.bindings.glm import describe_rows
from fastrobust._utils.options import check_choice
from fastrobust._utils.types import Floats
from fastrobust.regression.offset import read_new_offset
from fastrobust.regression.results.fit import Fit
from fastrobust.regression.variance import CovarianceOption


class GLMFit(Fit):
    """A fitted generalised linear model. It has the fields of a `Fit`, with these meanings.

    Attributes
    ----------
    coef : ndarray
        On the scale of the link.
    fitted, residuals : ndarray
        The mean, and y less the mean. For a binomial, both are proportions.
    scale : float
        The root of the dispersion: for a gamma response its coefficient of variation, and for
        counts the typical ratio of their standard deviation to the family's. Only the "robust"
        method estimates the latter; otherwise it is 1.
    objective : float
        The deviance of all the rows.
    outliers : ndarray
        The rows whose deviance residual, at the fitted dispersion, exceeds 2.5.

    Examples
    --------
    >>> counts = [2, 3, 4, 5, 6, 7]
    >>> fit = fr.fit_glm([0, 0, 0, 1, 1, 1], counts, family="poisson", method="mle")
    >>> np.exp(fit.coef).round(3), fit.predict([0, 1]).round(3)
    (array([3., 2.]), array([3., 6.]))
    """

    __slots__ = ()

    @cached_property
    def _row_statistics(self) -> tuple[Floats, Floats]:
        return describe_rows(self.method._config, self._sample, self)

    @property
    def _standardised_residuals(self) -> Floats:
        return self._row_statistics[0] + 0 * self.robust_weights  # NaN for a dropped row

    @property
    def _working_weights(self) -> Floats:
        return self._row_statistics[1]

    @cached_property
    def r_squared(self) -> float:
        """NaN, since a GLM has no R² that resists outliers."""
        return math.nan

    def predict(  # type: ignore[override]
        self,
        X: Any = None,
        *,
        scale: Literal["response", "link"] = "response",
        offset: Any = None,
        interval: Literal["confidence"] | None = None,
        level: float = 0.95,
        cov: CovarianceOption | None = None,
    ) -> Floats:
        """The mean or the linear predictor, at new rows or at the fit's own.

        Parameters
        ----------
        X : array_like or data frame, optional
            New rows, as for `Fit.predict`.
        scale : {"response", "link"}
            The mean, which for a binomial is a probability; or its link.
        offset : float, array_like or str, optional
            That of the new rows. By default, the column of `X` that the fit named.
        interval : {"confidence"}, optional
            Adds limits for the mean. They are computed on the scale of the link.
        level, cov
            As for `conf_int`.

        Returns
        -------
        ndarray of shape (m,), or (m, 3) with the lower and upper limits

        Examples
        --------
        >>> fit = fr.fit_glm([0, 0, 1, 1], [2, 4, 9, 11], family="poisson", method="mle")
        >>> fit.predict([0, 1]).round(2).tolist()
        [3.0, 10.0]
        """
        check_choice("scale", scale, ("response", "link"))
        if interval is not None:
            check_choice("interval, for a GLM,", interval, ("confidence",))
        eta = np.asarray(super().predict(X, interval=interval, level=level, cov=cov))
        eta = (eta.T + read_new_offset(self._sample, X, offset, len(eta))).T
        if scale == "link":
            return eta
        means = self.method._invert_link(eta)
        if interval is not None:
            means[:, 1:].sort(axis=1)  # the inverse link decreases
        return means
