"""Tracers: the kernel calls that follow an estimator's path over decreasing alphas."""

import math
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from fastrobust._kernels.bindings.penalty import PenalisedSolver, describe_method
from fastrobust._kernels.design.model import ScaleRule
from fastrobust._utils.arrays import compute_weighted_median
from fastrobust._utils.parallel import current_thread_context, stop_if_cancelled
from fastrobust._utils.types import Floats
from fastrobust.regression.data import RegressionData
from fastrobust.regression.methods.base import Capability, Method
from fastrobust.regression.methods.m import MAD_CONSTANT, M
from fastrobust.regression.penalised.standardisation import compute_search_features, standardise

TOLERANCE = 1e-10
ZERO_SCALE = 1e-12  # relative to the response's scale
INFINITE_PENALTY = 1e200
MIN_L1_RATIO = 1e-3  # below which the largest alpha is chosen as for a ridge
MIN_INTERRUPTIBLE_SIZE = 100_000  # entries of the design

type Advance = Callable[[int], object]


class Options(NamedTuple):
    """What the paths of the full data and of its folds have in common."""

    method: Method
    l1_ratio: float
    standardize: bool
    seed: int
    row_count: int  # of the full data
    tolerance: float = TOLERANCE


class PathPoint(NamedTuple):
    """A fit in standardised units."""

    coef: Floats
    scale: float
    converged: bool
    df: float
    objective: float = math.nan  # of S and raw LTS
    subset: Floats | None = None  # of LTS: the count of each row that is fitted


class Tracer:
    """Penalised least squares, and the base of the other estimators."""

    loss_degree: ClassVar[int] = 2  # the power of the response's unit in the loss

    def __init__(self, rows: RegressionData, options: Options) -> None:
        self.options, self.method = options, options.method
        self.settings = describe_method(self.method._config)
        searches = Capability.HIGH_BREAKDOWN in self.method._capabilities
        self.data = data = standardise(
            rows, options.standardize, resists_x=searches,
            resists_y=Capability.LINEAR_IN_RESPONSE not in self.method._capabilities,
        )  # fmt: skip
        features = compute_search_features(data) if searches else None
        self.solver = PenalisedSolver(data.design, data.y, data.counts, data.factors, features)
        self.counts, self.scale = rows.active_counts, 1.0
        # The kernels' penalties for alpha = 1, without the mixing ratio.
        self.l1_unit = data.y_unit ** (1 - self.loss_degree) / data.weight_unit**self.loss_degree
        self.l2_unit = self.l1_unit * data.y_unit

    def get_penalties(self, alpha: float) -> tuple[float, float]:
        ratio = self.options.l1_ratio
        if alpha == math.inf:
            return INFINITE_PENALTY, 0.0
        return (
            min(alpha * ratio * self.l1_unit, INFINITE_PENALTY),
            min(alpha * (1 - ratio) * self.l2_unit, INFINITE_PENALTY),
        )

    def run_kernel(
        self,
        method: Method,
        alpha: float,
        scale: float,
        start: Floats | None = None,
        seed: int | None = None,
        df_cost: float = 0,
        solver: PenalisedSolver | None = None,
    ) -> PathPoint:
        solver = solver or self.solver
        scale, objective, converged = solver.solve(
            method._config, *self.get_penalties(alpha), scale, self.options.tolerance,
            current_thread_context.get(),
            self.data.design.size > MIN_INTERRUPTIBLE_SIZE, start, seed, df_cost,
        )  # fmt: skip
        stop_if_cancelled()
        return PathPoint(solver.coef.copy(), scale, converged, solver.count_parameters(), objective)

    def solve(self, alpha: float) -> PathPoint:
        point = self.run_kernel(self.method, alpha, 1.0)
        squares = self.solver.residuals**2 @ self.counts
        df = self.data.total - min(point.df, self.data.total / 2)
        return point._replace(scale=math.sqrt(squares / df))

    def trace(self, alphas: Floats, advance: Advance) -> list[PathPoint]:
        """Continue the path. `alphas` must decrease, also from one call to the next."""
        points = []
        for alpha in alphas.tolist():
            points.append(self.solve(alpha))
            advance(1)
        return points

    def has_passed_signal(self, alpha: float, point: PathPoint) -> bool:
        """Whether alpha is so small that any strong predictor has entered the fit."""
        return point.df >= min(len(point.coef) / 2, len(self.counts) / 4)

    def compute_null_gradient(self) -> Floats:
        """The gradient of the mean loss where only the intercept is fitted."""
        self.solve(math.inf)
        return self.average_columns(self.data.design, self.solver.residuals)

    def average_columns(self, design: Floats, scores: Floats) -> Floats:
        return (scores * self.counts) @ design / self.data.total

    def compute_max_alpha(self) -> float:
        """The least alpha that sets every slope to zero. For a ridge, to about a thousandth."""
        first = self.data.intercept
        gradient, factors = np.abs(self.compute_null_gradient()[first:]), self.data.factors[first:]
        if not gradient.max() > ZERO_SCALE:
            gradient = np.ones_like(gradient)
        if self.options.l1_ratio < MIN_L1_RATIO:
            return float((gradient / factors / factors).max() / (MIN_L1_RATIO * self.l2_unit))
        return float((1 + 1e-6) * (gradient / factors).max() / self.options.l1_ratio / self.l1_unit)

    def evaluate_point(self, point: PathPoint, residuals: Floats) -> tuple[Floats, float]:
        """Each row's robust weight, and the objective without its penalty."""
        loss, scale = self.method._loss, max(point.scale, ZERO_SCALE)
        if loss is None:
            terms = self.method._compute_rho(residuals, self.counts)
            return np.ones_like(residuals), self.data.compute_mean(terms)
        u = residuals / scale
        return loss.weight(u), scale**2 * self.data.compute_mean(loss.rho(u))


class QuantileTracer(Tracer):
    loss_degree = 1

    def solve(self, alpha: float) -> PathPoint:
        point = self.run_kernel(self.method, alpha, 1.0)
        # The fit passes through one row for each parameter, which the median must skip.
        magnitudes = np.abs(self.solver.residuals)
        is_off = magnitudes > 10 * self.options.tolerance
        if not is_off.any() or (~is_off).sum() > np.count_nonzero(point.coef) + is_off.sum():
            return point._replace(scale=0.0)
        median = compute_weighted_median(magnitudes[is_off], self.counts[is_off])
        return point._replace(scale=MAD_CONSTANT * median)

    def compute_null_gradient(self) -> Floats:
        self.solve(math.inf)
        scores = self.solver.multipliers + self.settings["tau"] - 0.5
        return self.average_columns(self.data.design, scores)


class MTracer(Tracer):
    """A redescending fit starts from Huber's at the same alpha."""

    def __init__(self, rows: RegressionData, options: Options) -> None:
        super().__init__(rows, options)
        rule = self.settings["scale"]
        is_fixed = rule["rule"] == ScaleRule.FIXED
        self.scale = rule["constant"] / self.data.residual_unit if is_fixed else 1.0
        self.is_convex = Capability.CONVEX in self.method._capabilities
        self.pilot = self.method if self.is_convex else M(scale=1.0 if is_fixed else "mad")
        self.pilot_coef: Floats | None = None

    def solve(self, alpha: float) -> PathPoint:
        point = self.run_kernel(self.pilot, alpha, self.scale, self.pilot_coef)
        self.scale = point.scale
        if self.is_convex:
            return point
        self.pilot_coef = point.coef
        return self.run_kernel(self.method, alpha, point.scale)

    def compute_null_gradient(self) -> Floats:
        scale, loss = self.solve(math.inf).scale, self.method._loss
        assert loss is not None
        scores = scale * loss.psi(self.solver.residuals / scale)
        return self.average_columns(self.data.design, scores)
