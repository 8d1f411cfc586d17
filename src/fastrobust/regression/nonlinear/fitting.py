"""Robust nonlinear regression."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from fastrobust._utils.arrays import (
    DROP_HINT,
    as_vector,
    check_finite,
    check_same_index,
    column_names,
    match_columns,
)
from fastrobust._utils.options import check_choice, draw_seed
from fastrobust._utils.types import Floats, Seed
from fastrobust._utils.warnings import ConvergenceWarning, warn
from fastrobust.regression.data import RegressionData, read_weights
from fastrobust.regression.methods.base import Capability, Method
from fastrobust.regression.methods.registry import MethodName, as_method
from fastrobust.regression.nonlinear import inputs
from fastrobust.regression.nonlinear.curve import Curve
from fastrobust.regression.nonlinear.estimators import CurveSolution, solve_curve
from fastrobust.regression.results.fit import PLOT_KINDS, Fit, PanelKind, PlotKind
from fastrobust.regression.variance import CovarianceOption, set_default_kind
lazy from fastrobust import plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The largest ratio of a parameter's standard error to what it would be with the others known.
MAX_INFLATION = 1e9
NEGLIGIBLE_DERIVATIVE = 1e-16  # relative to the largest in the same parameter


@dataclass(frozen=True, eq=False, repr=False)
class NonlinearFit(Fit):
    """A fitted curve, from `fit_nonlinear`.

    It has the attributes and methods of a `Fit`, with `coef` in the order of the model's
    parameters. Inference is that of the tangent model, whose design is the Jacobian at `coef`.
    A pickled fit holds the model function, which must then be picklable too.

    Examples
    --------
    >>> x = np.arange(1.0, 21)
    >>> y = 8 * x / (3 + x) + 0.05 * np.sin(7 * x)
    >>> fit = fr.fit_nonlinear(lambda x, vmax, km: vmax * x / (km + x), x, y)
    >>> fit.names
    ('vmax', 'km')
    >>> fit.predict([3, 30]).round(1)
    array([4. , 7.3])
    """

    _curve: Curve
    _labels: tuple[str, str]  # of x and y

    def _compute_mean_and_gradient(self, X: Any) -> tuple[Floats, Floats]:
        if X is None:
            return self.fitted, self._sample.x
        x = self._curve.x
        if hasattr(x, "columns"):
            X = match_columns(X, column_names(x), "x")
        curve = self._curve._replace(x=inputs.read_x(X), row_count=None)
        with np.errstate(all="ignore"):
            curve = curve._replace(row_count=len(curve.evaluate(self.coef)))
            values = curve.evaluate(self.coef)
            return values, curve.compute_jacobian(self.coef, values, np.zeros(len(self.coef)))

    def conf_int(self, level: float = 0.95, *, cov: CovarianceOption | None = None) -> Floats:
        """t intervals, truncated at `bounds`, with a row of (lower, upper) for each parameter.

        Parameters
        ----------
        level : float
            The coverage of the intervals.
        cov : str or HAC, optional
            The kind of covariance, as for `Fit.cov`.

        Returns
        -------
        ndarray of shape (p, 2)
        """
        limits = super().conf_int(level, cov=cov)
        return np.clip(limits, self._curve.lower[:, None], self._curve.upper[:, None])

    @overload
    def plot(
        self, kind: Literal["diagnostics"], *, ax: Any = None, **style: Any
    ) -> NDArray[np.object_]: ...
    @overload
    def plot(
        self,
        kind: PanelKind | Literal["curve"] | None = None,
        *,
        ax: Axes | None = None,
        **style: Any,
    ) -> Axes: ...
    def plot(
        self,
        kind: PlotKind | Literal["curve"] | None = None,
        *,
        ax: Any = None,
        **style: Any,
    ) -> Any:
        """Draw the fitted "curve", or one of the plots of a `Fit`. Needs matplotlib.

        The default is "curve" if x is one column of numbers, and otherwise "outlier_map".

        Parameters
        ----------
        kind : str, optional
            "curve", or a kind of `Fit.plot`.
        ax, **style
            As for `Fit.plot`.

        Returns
        -------
        matplotlib.axes.Axes or ndarray of them
        """
        if kind is None:
            kind = "outlier_map" if self._get_abscissa() is None else "curve"
        check_choice("kind", kind, ("curve", *PLOT_KINDS))
        return getattr(plots, kind)(self, ax=ax, **style)

    def _get_abscissa(self) -> Floats | None:
        """x as a vector, if it is an array with one number for each row."""
        x = self._curve.x
        return x.ravel() if isinstance(x, np.ndarray) and x.size == len(self.fitted) else None


def fit_nonlinear(
    model: Callable[..., Any],
    x: Any,
    y: Any,
    p0: Any = None,
    *,
    method: MethodName | Method = "huber",
    weights: Any = None,
    bounds: Any = None,
    jac: Callable[..., Any] | Literal["2-point", "3-point", "cs"] | None = None,
    cov: CovarianceOption | None = None,
    missing: Literal["raise", "drop"] = "raise",
    rng: Seed = None,
) -> NonlinearFit:
    """Fit `y = model(x, *parameters)`, with a robust loss and an estimated scale.

    An M-estimator minimises Σ ρ(rᵢ / s), where rᵢ = √wᵢ (yᵢ − model(xᵢ)) and s is the robust scale
    of the rᵢ. It runs from `p0` and from the least-squares fit. An MM-estimator first minimises
    the M-scale s, from `p0` and from curves through random subsets of the rows, and then Σ ρ at
    that s. Rows on a noise-free plateau of the curve, such as a peak's empty tails, are left out
    of s, which they would collapse.

    Parameters
    ----------
    model
        A function of x and one number for each parameter, which returns a value for each row.
    x
        Passed to `model`. Arrays, lists and numeric series arrive as float arrays; a data frame, a
        mapping or any other object arrives as it is.
    y
        The response, of shape (n,).
    p0
        Starting values. The default is 1 for each parameter, or a value within `bounds`.
    method
        "huber", "bisquare" or any `fr.M(...)`, which resist outliers in y; "mm" or any
        `fr.MM(...)`, which also resist bad leverage points; or "ls".
    weights
        Precisions: 1 / sigma², for the `sigma` of `scipy.optimize.curve_fit`.
    bounds
        (lower, upper), each one number or one for each parameter; or a `scipy.optimize.Bounds`.
    jac
        A function like `model` that returns the (n, p) Jacobian. Otherwise, and for the names of
        SciPy's schemes, central differences are used, with steps that follow the curvature.
    cov
        The fit's default kind of covariance; see `Fit.cov`. None gives "hc2", which is valid under
        unequal variances. With method="ls", "model" gives the covariance of `curve_fit`.
    missing
        Whether a row with a NaN in x, y or `weights` raises an error, or is dropped.
    rng
        What `numpy.random.default_rng` takes, for the subsets of "mm". None is a fixed seed.

    Returns
    -------
    NonlinearFit

    Raises
    ------
    ValueError
        If the parameters are not identifiable at the solution.

    References
    ----------
    Stromberg, A. J. (1993). Computation of high breakdown nonlinear regression parameters.
    Journal of the American Statistical Association 88, 237-244.

    Examples
    --------
    >>> x = np.linspace(0, 5, 40)
    >>> y = 3 * np.exp(-0.8 * x) + 0.01 * np.sin(40 * x)
    >>> y[[5, 30]] += 2
    >>> fit = fr.fit_nonlinear(lambda x, size, rate: size * np.exp(-rate * x), x, y, method="mm")
    >>> fit.coef.round(1), fit.outliers
    (array([3. , 0.8]), array([ 5, 30]))
    """
    method = as_method(method)
    if Capability.NONLINEAR not in method._capabilities:
        raise ValueError(
            "method must be least squares, an M-estimator or an MM-estimator with an S scale; "
            f"got {method!r}."
        )
    check_choice("missing", missing, ("raise", "drop"))
    check_same_index(x=x, y=y, weights=weights)
    labels = (column_names(x) or ("x",))[0], (column_names(y) or ("y",))[0]
    y, seed = as_vector(y, "y").copy(), 0 if rng is None else draw_seed(rng)
    start = None if p0 is None else as_vector(np.atleast_1d(p0), "p0")
    names = inputs.read_parameter_names(model, None if start is None else len(start))
    lower, upper = inputs.read_bounds(bounds, names)
    start = inputs.read_start(start, lower, upper, names)
    curve = Curve(model, inputs.read_jac(jac), inputs.read_x(x), len(y), lower, upper)
    data = _read_rows(curve, y, weights, start, names, missing == "drop")
    data = set_default_kind(data, cov)

    rows = data.active
    precisions = None if data.weights is None else data.weights[rows]
    solution = solve_curve(curve._replace(rows=rows), y[rows], precisions, method, start, seed)
    fit = _build_fit(solution, curve, data, method, seed, labels)
    _check_identified(fit)
    if not fit.converged:
        warn(
            f"fit_nonlinear did not converge in {fit.n_iter} iterations from p0={start.tolist()}.",
            ConvergenceWarning,
        )
    return fit


def _read_rows(
    curve: Curve, y: Floats, weights: Any, start: Floats, names: tuple[str, ...], drop: bool
) -> RegressionData:
    """The rows of the tangent model, whose design is not yet known."""
    if isinstance(curve.x, np.ndarray):
        check_finite(np.atleast_1d(curve.x), "x", allow_missing=drop, remedy=DROP_HINT)
    check_finite(y, "y", allow_missing=drop, remedy=DROP_HINT)
    precisions = read_weights(weights, "weights", len(y), drop)
    with np.errstate(all="ignore"):
        values = curve.evaluate(start)
    dropped = inputs.find_missing_rows(curve.x, values)
    if dropped.any() and not drop:
        raise ValueError(f"x has a missing value (NaN) at row {dropped.argmax()}. {DROP_HINT}")
    dropped |= np.isnan(y if precisions is None else y + precisions)
    data = RegressionData(
        x=np.empty((len(y), len(names))),
        y=y,
        intercept=False,
        columns=names,
        weights=None if precisions is None else np.where(dropped, 1.0, precisions),
        counts=np.where(dropped, 0.0, 1.0) if dropped.any() else None,
        dropped=dropped if dropped.any() else None,
    )
    if data.n <= len(names):
        raise ValueError(
            f"A fit needs more rows with weight than its {len(names)} parameters; got {data.n}."
        )
    invalid = np.arange(len(y))[data.active][~np.isfinite(values[data.active])]
    if len(invalid):
        raise ValueError(
            f"model is not finite at p0={start.tolist()}: row {invalid[0]} is {values[invalid[0]]}."
        )
    return data


def _build_fit(
    solution: CurveSolution,
    curve: Curve,
    data: RegressionData,
    method: Method,
    seed: int,
    labels: tuple[str, str],
) -> NonlinearFit:
    solver, point = solution.solver, solution.point
    robust_weights = np.zeros(len(data.y))
    with np.errstate(all="ignore"):
        fitted = curve.evaluate(point.coef).copy()
        jacobian = replace(solver, curve=curve).compute_jacobian(point.coef, fitted)
        if point.is_exact:
            robust_weights[data.active] = np.abs(point.residuals) <= 1e3 * point.rounding_error
        elif solver.loss is None:
            robust_weights[data.active] = 1
        else:
            robust_weights[data.active] = solver.loss.weight(point.residuals / point.scale)
    # The kernels scale a column by its typical entry, which for a peak's tails can be 1e-200.
    sizes = np.abs(jacobian[robust_weights > 0]).max(axis=0, initial=0)
    jacobian[np.abs(jacobian) < NEGLIGIBLE_DERIVATIVE * sizes] = 0
    if data.dropped is not None:
        fitted[data.dropped] = robust_weights[data.dropped] = jacobian[data.dropped] = np.nan
    initial, objective = None, solver.compute_objective(point, point.scale or 1)
    if solution.initial is not None:
        initial = _build_fit(
            solution.initial, curve, data, solution.initial.solver.method, seed, labels
        )
        initial = replace(initial, objective=initial.scale)
    return NonlinearFit(
        method=method,
        coef=point.coef.copy(),
        scale=0.0 if point.is_exact else point.scale,
        fitted=fitted,
        residuals=data.y - fitted,
        robust_weights=robust_weights,
        objective=0.0 if point.is_exact else objective,
        bandwidth=np.nan,
        converged=solution.converged,
        n_iter=solver.n_iter,
        exact_fit=point.is_exact,
        non_unique=False,
        initial=initial,
        _sample=replace(data, x=jacobian),
        _seed=seed,
        _curve=curve,
        _labels=labels,
    )


def _check_identified(fit: NonlinearFit) -> None:
    """Require a Jacobian of full rank on the rows that the fit does not reject."""
    data = fit._sample
    jacobian = (data.x * np.reshape(data.sqrt_weights, (-1, 1)))[data.active]
    retained = jacobian[fit.robust_weights[data.active] > 0]
    # An exact fit may rest on rows that hardly depend on the parameters.
    sizes = np.abs(jacobian if fit.exact_fit else retained).max(axis=0, initial=1e-300)
    triangle = np.linalg.qr(np.vstack([retained / sizes, 1e-20 * np.eye(data.p)]), mode="r")
    lengths = np.maximum(np.linalg.norm(triangle, axis=0), 1)
    inflation = np.linalg.norm(np.linalg.inv(triangle / lengths), axis=1)
    if (inflation < MAX_INFLATION).all():
        return
    names = ", ".join(np.compress(~(inflation < MAX_INFLATION), data.names))
    if fit.exact_fit and len(retained) < len(jacobian):
        raise ValueError(
            f"The robust scale is 0 at coef={fit.coef.tolist()}: {len(retained)} of {data.n} rows "
            f'lie on the curve, but do not determine {names}. Use another p0, or method="ls".'
        )
    raise ValueError(
        f"Parameters {names} are not identifiable: the Jacobian is rank-deficient at "
        f"coef={fit.coef.tolist()}. Use another p0, or a model with fewer parameters."
    )
