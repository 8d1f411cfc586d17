"""Regression splines, fitted by any method."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib.axes import Axes

from fastrobust._utils.frozen import Frozen
from fastrobust._utils.options import check_count, check_workers
from fastrobust._utils.types import Floats, Seed
from fastrobust.regression.collinearity import CollinearityError
from fastrobust.regression.data import MAX_COLUMNS
from fastrobust.regression.methods.base import Capability, Method, NoFormulaError
from fastrobust.regression.methods.registry import MethodName, as_method
from fastrobust.regression.results.fit import Fit
from fastrobust.smooth.axis import warn_of_nan
from fastrobust.smooth.pilot import fit_robust_pilot
from fastrobust.smooth.result import extend_band
from fastrobust.smooth.scatterplot import Missing, Scatterplot, read_scatterplot
from fastrobust.smooth.spline_basis import SplineBasis
lazy from fastrobust.plots.curves import draw_curve

MAX_KNOTS = MAX_COLUMNS // 2
# The band's spline has this many times the coefficients of the pilot, whose error is the least.
UNDERSMOOTHING_FACTOR = 1.5
MIN_ROWS_PER_COEFFICIENT = 5
# A band is computed on this many knot intervals at a time, from a fit to OVERLAP more on each side.
SEGMENT_INTERVALS = 32
OVERLAP = 8
# Beyond both limits, the banded solver is faster than the dense one.
MAX_DENSE_SIZE = 40
MAX_DENSE_ELEMENTS = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Spline(Frozen):
    """A curve estimated by regression on a B-spline basis.

    Attributes
    ----------
    at : ndarray
        The points of evaluation: numbers, or times if x holds times.
    fitted : ndarray
        The estimate at each point.
    knots : ndarray
        The interior knots.

    Examples
    --------
    >>> x = np.linspace(0, 4, 101)
    >>> fr.smooth.spline(x, np.sin(x), knots=3).knots
    array([1., 2., 3.])
    """

    at: NDArray[Any]
    fitted: Floats
    knots: NDArray[Any]
    _data: Scatterplot
    _basis: SplineBasis
    _curve: Any
    _method: Method
    _dense_fit: Fit | None

    def __repr__(self) -> str:
        return f"<Spline with {len(self.knots)} knots, by {self._method!r}>"

    @cached_property
    def fit(self) -> Fit:
        """The regression on the basis, with its rows sorted by x. Any driver takes it.

        It holds the basis as a dense matrix, so a large one is computed on first use.
        """
        if self._dense_fit is not None:
            return self._dense_fit
        return self._basis.fit_dense(*self._data.sorted_rows, self._method)

    def predict(self, x: Any) -> Floats:
        """The curve at new points; NaN outside the range of the data.

        Parameters
        ----------
        x : array_like of shape (m,)
            The points, in the units of the data.

        Returns
        -------
        ndarray of shape (m,)
        """
        return _evaluate_curve(self._curve, self._data.axis.read_points(x, "x"))

    def _compute_band(self, basis: SplineBasis, level: float) -> Floats:
        """A row's influence decays within a few knots, so a wide basis is fitted in segments."""
        (x, y), points = self._data.sorted_rows, self._data.read_grid(self.at)
        if self._dense_fit is not None and basis.size == self._basis.size:
            design = self._basis.build_design(points)
            return self._dense_fit.predict(design, interval="confidence", level=level)[:, 1:]
        band = np.full((len(points), 2), np.nan)
        segments = np.searchsorted(basis.knots, points) // SEGMENT_INTERVALS
        for segment in np.unique(segments):
            first, is_inside = segment * SEGMENT_INTERVALS, segments == segment
            part = basis.select_intervals(first - OVERLAP, first + SEGMENT_INTERVALS + OVERLAP)
            rows = slice(np.searchsorted(x, part.low), np.searchsorted(x, part.high, "right"))
            regression = part.fit_dense(x[rows], y[rows], self._method)
            design = part.build_design(points[is_inside])
            band[is_inside] = regression.predict(design, interval="confidence", level=level)[:, 1:]
        return band

    def _select_band_basis(self) -> SplineBasis:
        """A basis with enough knots for its bias to be negligible."""
        x, degree = self._data.sorted_rows[0], max(self._basis.degree, 3)
        pilot = fit_robust_pilot(*self._data.standardised_rows).pilot
        max_size = min(len(x) // MIN_ROWS_PER_COEFFICIENT, len(np.unique(x)))
        size = min(round(UNDERSMOOTHING_FACTOR * pilot.df), max_size)
        if pilot.df <= 2 or size <= degree:
            return self._basis
        return self._basis.insert_knots(x, size, degree)

    def conf_int(self, level: float = 0.95) -> Floats:
        """A pointwise confidence band for the true curve, which allows for the smoothing bias.

        It is the interval of a fit with as many more knots as the data call for, extended to
        include `fitted`. For the band of the spline itself, use `fit.predict`.

        Parameters
        ----------
        level : float
            The coverage at each point.

        Returns
        -------
        ndarray of shape (len(at), 2)
            The lower and upper limits.
        """
        try:
            band = self._compute_band(self._select_band_basis(), level)
        except CollinearityError:  # x is too discrete for more knots to show any bias
            band = self._compute_band(self._basis, level)
        return extend_band(band, self.fitted)

    def plot(
        self, ax: Axes | None = None, *, points: bool = True, band: bool = True, **style: Any
    ) -> Axes:
        """Draw the curve. Some methods have no band.

        Parameters
        ----------
        ax, points, band, **style
            As for `Smooth.plot`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        try:
            limits = self.conf_int() if band else None
        except NoFormulaError:
            limits = None
        return draw_curve(self._data, self.at, self.fitted, limits, 0, points, ax, style)


def _evaluate_curve(curve: Any, points: Floats) -> Floats:
    fitted = curve(points)
    warn_of_nan(fitted, points, "which lie outside the range of x")
    return fitted


def _read_knots(data: Scatterplot, knots: Any) -> Floats:
    low, high = data.x_range
    if np.ndim(knots) == 0:
        check_count("knots", knots, 0, MAX_KNOTS)
        x = data.sorted_rows[0]
        ranks = np.linspace(0, 1, knots + 2) * (len(x) - 1)
        positions = np.unique(np.interp(ranks, np.arange(len(x)), x))
    else:
        positions = np.sort(data.axis.read_points(knots, "knots")) if len(knots) else np.empty(0)
    # A knot that was computed to lie at an end may miss it by a rounding error.
    margin = 1e-12 * (high - low)
    is_outside = ~((low - margin <= positions) & (positions <= high + margin))
    if is_outside.any():
        first, last, knot = data.axis.restore_type(np.array([low, high, positions[is_outside][0]]))
        raise ValueError(f"knots must lie within the range of x, [{first}, {last}]; got {knot}.")
    return positions[(low + margin < positions) & (positions < high - margin)]


def _fit_coefficients(
    data: Scatterplot, basis: SplineBasis, method: Method, rng: Seed, workers: int | None
) -> tuple[Floats, Fit | None]:
    """The coefficients of the B-splines, and the dense fit if one was needed."""
    if basis.size > MAX_DENSE_SIZE and basis.size * len(data.x) > MAX_DENSE_ELEMENTS:
        if Capability.LINEAR_IN_RESPONSE in method._capabilities:
            data.check_y_magnitude()
        centre, unit = data.y_location_scale
        if (coef := basis.fit_banded(*data.standardised_rows, unit, method)) is not None:
            return centre + unit * coef, None
    try:
        regression = basis.fit_dense(*data.sorted_rows, method, rng, workers)
    except CollinearityError:
        raise ValueError(
            f"Some of the {len(basis.knots)} knots have too few values of x between them for "
            f"degree={basis.degree}. Use fewer knots."
        ) from None
    return regression.coef[0] + np.append(0, regression.coef[1:]), regression


def spline(
    x: Any,
    y: Any,
    *,
    knots: Any,
    degree: int = 3,
    method: MethodName | Method = "huber",
    at: Any = None,
    missing: Missing = "raise",
    rng: Seed = None,
    workers: int | None = None,
) -> Spline:
    """Regress y on a B-spline basis in x, by any method.

    Parameters
    ----------
    x, y : array_like of shape (n,)
        The data, in any order. x may hold times.
    knots : int or array_like
        The number of interior knots, which then lie at quantiles of x; or the positions of the
        knots, with or without the ends of x's range.
    degree : int
        From 1 to 9.
    method : str or Method
        With `fr.Quantile(0.9)`, the result is a quantile curve. The default is Huber's, because
        a high-breakdown method may reject a whole interval of x.
    at : array_like, optional
        Where to evaluate; by default, 401 points evenly over the range of x.
    missing, rng, workers
        As in `fr.fit`.

    Returns
    -------
    Spline

    References
    ----------
    de Boor (1978), A Practical Guide to Splines, Springer.

    Examples
    --------
    >>> x = np.linspace(0, 4, 101)
    >>> fr.smooth.spline(x, np.abs(x - 1), knots=[1], degree=1, at=[0, 3]).fitted.round(6)
    array([1., 2.])
    """
    check_count("degree", degree, 1, 9)
    check_workers(workers)
    data = read_scatterplot(x, y, missing, degree + 1)
    interior, points = _read_knots(data, knots), data.read_grid(at)
    check_count("len(knots)", len(interior), 0, MAX_COLUMNS)
    basis, method = SplineBasis(*data.x_range, interior, degree), as_method(method)
    coef, regression = _fit_coefficients(data, basis, method, rng, workers)
    curve, restore_type = basis.build_curve(coef), data.axis.restore_type
    fitted = _evaluate_curve(curve, points)
    return Spline(
        restore_type(points), fitted, restore_type(interior), data, basis, curve, method, regression
    )
