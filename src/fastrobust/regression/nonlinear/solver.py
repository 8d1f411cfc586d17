"""Local minimisation of Σ ρ(r / scale) over the parameters of a curve.

SciPy's trust-region solvers minimise at a fixed scale, in turn with updates of the scale. Near the
solution, the linear kernels fit the tangent model. Every tolerance bounds the root-mean-square
change of the fitted values, in scales, so none depends on the origin or the units of a parameter.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
lazy from scipy import optimize

from fastrobust._utils.types import Floats, Mask
from fastrobust.losses import Loss
from fastrobust.regression.data import RegressionData
from fastrobust.regression.methods.base import Method
from fastrobust.regression.methods.m import M
from fastrobust.regression.nonlinear.curve import EPSILON, Curve
from fastrobust.regression.single import fit_sample

COARSE_TOLERANCE = 0.2
FINE_TOLERANCE = 1e-7
# In scales. The losses of more distant rows would swamp SciPy's relative stopping rule.
WINSORISATION_BOUND = 1e3
MAX_RESIDUAL = 1e100
# A fitted value is on a plateau if within this fraction of the curve's range from its level.
PLATEAU_TOLERANCE = 1e-2
# A plateau is left out of the scale if the scale of the other rows is this many times larger.
PLATEAU_SCALE_RATIO = 4
MINPACK_ITERATION_LIMIT = 5


class Iterate(NamedTuple):
    coef: Floats
    fitted: Floats
    residuals: Floats  # times the square root of each row's precision; always finite
    scale: float
    rounding_error: float  # of a typical residual

    @property
    def is_exact(self) -> bool:
        return self.scale <= self.rounding_error


def find_plateau(fitted: Floats, y: Floats, parameter_count: int) -> Mask | None:
    """The rows at which the curve has levelled off, if they are a quarter of all rows or more."""
    ordered = np.sort(fitted)
    tolerance = PLATEAU_TOLERANCE * (ordered[-1] - ordered[0])
    levels = ordered[[0, len(ordered) // 2, -1]]
    counts = ordered.searchsorted(levels + tolerance) - ordered.searchsorted(levels - tolerance)
    level, max_count = levels[counts.argmax()], len(fitted) - parameter_count - 2
    plateau = np.abs(fitted - level) < tolerance
    if plateau.sum() > max_count:  # the curve is narrower than the data, as at a poor start
        plateau &= np.abs(y - level) < tolerance
    if not len(fitted) / 4 <= plateau.sum() <= max_count:
        return None
    # On an asymptote the deviations decay. Rows that are merely far from a leverage point do not.
    deviations = np.abs(fitted[plateau] - np.median(fitted[plateau]))
    return plateau if np.median(deviations) <= 0.05 * deviations.max() else None


def _minimise_bounded(
    function: Callable[[Floats], Floats],
    jacobian: Callable[[Floats], Floats],
    bounds: tuple[Floats, Floats],
    radius: float,
    tolerance: float,
) -> tuple[Floats, bool]:
    """Minimise |function(offset)|² from offset 0, with a first trust region of `radius`.

    SciPy takes that region from the magnitude of the start, so its variable is 1 + offset / units.
    """
    lower, upper = bounds
    lengths = np.linalg.norm(jacobian(np.zeros(len(lower))), axis=0)
    units = np.minimum(np.where(lengths > 1e-150, radius / lengths, 1), upper - lower)

    def evaluate(z: Floats) -> Floats:
        return function(units * (z - 1))

    def differentiate(z: Floats) -> Floats:
        return jacobian(units * (z - 1)) * units

    result = optimize.least_squares(
        evaluate,
        np.ones(len(units)),
        differentiate,
        (1 + lower / units, 1 + upper / units),
        ftol=tolerance,
        xtol=EPSILON,
        gtol=None,
        x_scale="jac",
    )
    return units * (result.x - 1), bool(result.success)


@dataclass
class CurveSolver:
    """A curve and its data. `method` supplies the scale, and `loss` is None for least squares.

    If `scale_rows` is set, the scale comes from those rows alone.
    """

    curve: Curve
    y: Floats
    weights: Floats | None
    method: Method
    steps: Floats
    scale_rows: Mask | None = None
    trust_radius: float = 1.0  # of the first step, in scales
    n_iter: int = 0
    jacobian_count: int = 0
    gauss_newton_failed: bool = False
    sqrt_weights: Floats | float = field(init=False)
    # The change of the fitted values that one unit in the last place of each parameter causes.
    resolution: float = 0.0

    def __post_init__(self) -> None:
        self.sqrt_weights = 1.0 if self.weights is None else np.sqrt(self.weights)

    @property
    def loss(self) -> Loss | None:
        return self.method._loss

    @property
    def max_iter(self) -> int:
        return min(getattr(self.method, "max_iter", 20), 200)

    def _compute_residuals(self, target: Floats, fitted: Floats) -> Floats:
        """fmin maps NaN to the limit, so that the solver backs away from an invalid region."""
        return np.fmax(np.fmin(self.sqrt_weights * (target - fitted), 1e300), -1e300)

    def compute_scale(self, residuals: Floats, rows: Mask | None) -> float:
        residuals, p = residuals if rows is None else residuals[rows], len(self.steps)
        if self.loss is None:
            return float(np.linalg.norm(residuals)) / math.sqrt(len(residuals) - p)
        return float(self.method._config.compute_scale(residuals, p))

    def evaluate(self, coef: Floats) -> Iterate:
        fitted = self.curve.evaluate(coef)
        residuals = self._compute_residuals(self.y, fitted)
        # The minimum ignores both an outlier in y and an extreme prediction.
        magnitudes = self.sqrt_weights * np.fmin(np.abs(fitted), np.abs(self.y))
        rounding_error = 64 * EPSILON * float(magnitudes.mean()) + 1e-300
        scale = self.compute_scale(residuals, self.scale_rows)
        return Iterate(coef, fitted, residuals, scale, rounding_error)

    def select_scale_rows(self, point: Iterate) -> Iterate:
        """Leave a noise-free plateau, such as a peak's empty tails, out of the scale.

        Its residuals vanish whatever the parameters are, and would collapse a robust scale.
        """
        self.scale_rows = None
        plateau = None if self.loss is None else find_plateau(point.fitted, self.y, len(point.coef))
        scale = self.compute_scale(point.residuals, None)
        if plateau is not None:
            other_scale = self.compute_scale(point.residuals, ~plateau)
            if other_scale > PLATEAU_SCALE_RATIO * scale:
                self.scale_rows, scale = ~plateau, other_scale
        return point._replace(scale=scale)

    def compute_jacobian(self, coef: Floats, fitted: Floats, *, rough: bool = False) -> Floats:
        self.jacobian_count += 1
        jacobian = self.curve.compute_jacobian(coef, fitted, self.steps, rough=rough)
        if np.isfinite(jacobian).all():
            return jacobian
        return np.nan_to_num(jacobian, nan=0, posinf=0, neginf=0)

    def measure_change(self, point: Iterate, change: Floats) -> float:
        """The size of a change in the fitted values, in scales, net of rounding error."""
        change = self.sqrt_weights * change / point.scale
        if self.loss is not None and self.loss.redescending:
            weights = self.loss.weight(point.residuals / point.scale)
            change = np.where(weights > 0, change * weights, 0)
        floor = (point.rounding_error + self.resolution) / point.scale
        return math.sqrt(change @ change / len(change)) - floor

    def winsorise_response(self, fitted: Floats, scale: float) -> Floats:
        """y clipped around `fitted`, except in rows where it is `fitted` that is extreme."""
        limit = WINSORISATION_BOUND * scale / self.sqrt_weights
        centres = np.fmin(np.fmax(fitted, self.y.min()), self.y.max())
        return np.minimum(np.maximum(self.y, centres - limit), centres + limit)

    def minimise(
        self,
        point: Iterate,
        loss: Loss | None,
        tolerance: float,
        max_evaluations: int | None = None,
    ) -> tuple[Floats, bool]:
        """Minimise Σ ρ(u) at the scale of `point`, as the sum of squares of sign(u) √(2 ρ(u)).

        Returns the parameters, and whether the objective's relative decrease fell below
        `tolerance`. With `max_evaluations`, the result is rough, and is only clipped to the bounds.

        The variables are offsets from `point`, because SciPy's trust region and its
        step tolerance are relative to the magnitude of the variables.
        """
        curve, target, scale = self.curve, self.y, point.scale
        if loss is not None and not loss.redescending:
            target = self.winsorise_response(point.fitted, scale)
        cache: dict[bytes, tuple[Floats, Floats, Floats, Floats]] = {}
        jacobians: dict[bytes, Floats] = {}

        def evaluate(offset: Floats) -> tuple[Floats, Floats, Floats, Floats]:
            key = offset.tobytes()
            if key not in cache:
                coef = np.minimum(np.maximum(point.coef + offset, curve.lower), curve.upper)
                fitted = curve.evaluate(coef)
                u = self._compute_residuals(target, fitted) / scale
                u = np.maximum(np.minimum(u, MAX_RESIDUAL), -MAX_RESIDUAL)
                roots = u if loss is None else np.copysign(np.sqrt(2 * loss.rho(u)), u)
                cache.clear()
                cache[key] = coef, fitted, u, roots
            return cache[key]

        def compute_roots(offset: Floats) -> Floats:
            return evaluate(offset)[3].copy()

        def differentiate_roots(offset: Floats) -> Floats:
            key = offset.tobytes()
            if key not in jacobians:
                coef, fitted, u, roots = evaluate(offset)
                slopes = 1 if loss is None else np.where(roots != 0, loss.psi(u) / roots, 1)
                factors = np.reshape(-slopes * self.sqrt_weights / scale, (-1, 1))
                jacobians.clear()
                jacobians[key] = (
                    self.compute_jacobian(coef, fitted, rough=tolerance > 1e-6) * factors
                )
            return jacobians[key].copy(order="K")

        origin = np.zeros(len(point.coef))
        radius = self.trust_radius * math.sqrt(len(target))
        if curve.is_bounded and max_evaluations is None:
            bounds = curve.lower - point.coef, curve.upper - point.coef
            offset, converged = _minimise_bounded(
                compute_roots, differentiate_roots, bounds, radius, tolerance
            )
        else:
            offset, *_, status = optimize.leastsq(
                compute_roots,
                origin,
                Dfun=differentiate_roots,
                ftol=tolerance,
                xtol=tolerance,
                maxfev=max_evaluations or 200 * (len(origin) + 1),
                factor=radius,
                full_output=True,
            )
            converged = status != MINPACK_ITERATION_LIMIT
        if not np.isfinite(offset).all():
            return point.coef, False
        return np.clip(point.coef + offset, curve.lower, curve.upper), converged

    def alternate(
        self, point: Iterate, loss: Loss | None, tolerance: float, *, select_rows: bool = False
    ) -> tuple[Iterate, bool]:
        """Update the parameters and the scale in turn, until both change by under `tolerance`."""
        failure_count, damping, last_update = 0, 1.0, 0.0
        for _ in range(self.max_iter):
            if point.is_exact:
                return point, True
            self.n_iter += 1
            coef, converged = self.minimise(point, loss, max(tolerance**2 / 10, 1e-15))
            previous, point = point, self.evaluate(coef)
            if select_rows:
                point = self.select_scale_rows(point)
            failure_count += not converged
            if failure_count == 3:
                break
            if converged and not point.is_exact:
                update = point.scale - previous.scale
                if update * last_update < -0.5 * last_update**2:  # a median can oscillate
                    damping /= 2
                last_update = update
                point = point._replace(scale=point.scale - (1 - damping) * update)
                floor = (point.rounding_error + self.resolution) / point.scale
                scale_change = abs(previous.scale / point.scale - 1) - floor
                change = self.measure_change(point, point.fitted - previous.fitted)
                if max(scale_change, change) < tolerance:
                    return point, True
        return point, point.is_exact

    def _fit_tangent(self, point: Iterate, method: Method) -> tuple[Floats, float]:
        """The parameters that fit the tangent model, and the step's size; inf if it is unusable."""
        jacobian = self.compute_jacobian(point.coef, point.fitted)
        ulps = self.sqrt_weights * (np.abs(jacobian) @ np.spacing(np.abs(point.coef)))
        self.resolution = 4 * float(np.minimum(ulps, point.scale * 1e-2).mean())
        residuals = point.residuals / self.sqrt_weights
        data = RegressionData(x=jacobian, y=residuals, intercept=False, weights=self.weights)
        try:
            tangent = fit_sample(data, method, 0, 1, start=np.zeros_like(point.coef))
        except ValueError:
            return point.coef, math.inf
        coef = point.coef + tangent.coef
        if tangent.converged and np.all((self.curve.lower <= coef) & (coef <= self.curve.upper)):
            return coef, self.measure_change(point, tangent.fitted)
        return coef, math.inf

    def refine(self, start: Iterate, *, fix_scale: bool = False) -> tuple[Iterate, bool]:
        """Take Gauss-Newton steps while each is under half of the last; else use `alternate`.

        The kernel re-estimates the scale within a step, unless `fix_scale` is set.
        """
        point, max_size = start, 0.5
        while not point.is_exact:
            self.n_iter += 1
            method = self.method
            if self.loss is not None and (fix_scale or self.scale_rows is not None):
                method = M(loss=self.loss, scale=point.scale)
            coef, size = self._fit_tangent(point, method)
            if not size < max_size:
                if size < 10 * FINE_TOLERANCE:  # the accuracy of the numerical derivatives
                    break
                self.gauss_newton_failed = True
                return self.alternate(start, self.loss, FINE_TOLERANCE)
            point, max_size = self.evaluate(coef), size / 2
            if size < FINE_TOLERANCE / 10:
                break
        return point, True

    def compute_objective(self, point: Iterate, scale: float) -> float:
        """Σ ρ(r / scale), or for least squares Σ r²."""
        if self.loss is None:
            return float(point.residuals @ point.residuals)
        return float(self.loss.rho(point.residuals / scale).sum())
