"""The result of a local smoother."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib.axes import Axes

from fastrobust._utils.frozen import Frozen, freeze
from fastrobust._utils.options import check_number
from fastrobust._utils.types import Floats
from fastrobust.smooth.estimate import Estimate
from fastrobust.smooth.scatterplot import Scatterplot
lazy from fastrobust.plots.curves import draw_curve


@dataclass(frozen=True, eq=False, repr=False)
class Smooth(Frozen):
    """A curve, or one of its derivatives, estimated by local regression.

    Attributes
    ----------
    at : ndarray
        The points of evaluation: numbers, or times if x holds times.
    fitted : ndarray
        The estimate at each point.
    bandwidth : float
        The Gaussian kernel's standard deviation or a compact kernel's half-width, in x's units
        (seconds, for times). A selected bandwidth is a minimum, which widens where x is sparse.
        For `lowess`, it is the median half-width.
    error_bandwidth : float
        In y's units, and infinite for least squares. For `lowess`, it is the residual at which
        a row's weight reaches zero.

    Examples
    --------
    >>> x = np.linspace(0, 1, 200)
    >>> y = 1 + 2 * x + 0.1 * np.random.default_rng(0).normal(size=200)
    >>> curve = fr.smooth.local_polynomial(x, y, at=[0.5], bandwidth=0.1)
    >>> curve.fitted.round(1), curve.conf_int().shape
    (array([2.]), (1, 2))
    """

    at: NDArray[Any]
    fitted: Floats
    bandwidth: float
    error_bandwidth: float
    _data: Scatterplot
    _estimate: Estimate

    def __repr__(self) -> str:
        return f"<Smooth at {len(self.at)} points, bandwidth {self.bandwidth:.4g}>"

    def predict(self, x: Any) -> Floats:
        """The curve at new points.

        Parameters
        ----------
        x : array_like of shape (m,)
            The points, in the units of the data.

        Returns
        -------
        ndarray of shape (m,)
        """
        return self._estimate.predict(self._data.axis.read_points(x, "x"))

    @cached_property
    def stderr(self) -> Floats:
        """Pointwise standard errors of `fitted`, from the residuals near each point."""
        return freeze(self._estimate.compute_stderr(self._data.read_grid(self.at)))

    def conf_int(self, level: float = 0.95) -> Floats:
        """A pointwise confidence band for the true curve, which allows for the smoothing bias.

        It is the t interval of a fit of higher degree, extended to include `fitted`. So it is
        wider than `stderr` implies, and asymmetric where the estimate is biased.

        Parameters
        ----------
        level : float
            The coverage at each point.

        Returns
        -------
        ndarray of shape (len(at), 2)
            The lower and upper limits.

        References
        ----------
        Calonico, Cattaneo and Farrell (2018), "On the effect of bias estimation on coverage
        accuracy in nonparametric inference", JASA 113, 767-779.
        """
        check_number("level", level, 0, 1)
        band = self._estimate.compute_band(self._data.read_grid(self.at), level)
        return extend_band(band, self.fitted)

    def plot(
        self, ax: Axes | None = None, *, points: bool = True, band: bool = True, **style: Any
    ) -> Axes:
        """Draw the curve. Needs matplotlib.

        Parameters
        ----------
        ax : Axes, optional
            The axes to draw on; by default, new ones.
        points, band : bool
            Whether to draw the data, and the 95% band.
        **style
            Options of `Axes.plot` for the curve, such as `label`, `color` and `linestyle`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        limits, derivative = self.conf_int() if band else None, self._estimate.settings.derivative
        return draw_curve(self._data, self.at, self.fitted, limits, derivative, points, ax, style)


def extend_band(band: Floats, fitted: Floats) -> Floats:
    """The narrowest band that contains both arguments."""
    return np.column_stack([np.minimum(band[:, 0], fitted), np.maximum(band[:, 1], fitted)])
