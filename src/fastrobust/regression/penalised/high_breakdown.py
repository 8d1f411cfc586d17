"""The tracers of the estimators that resist bad leverage points: sparse LTS and penalised MM."""

import math
from functools import cached_property

import numpy as np
lazy from scipy.special import chdtri, gammainc

from fastrobust._kernels.bindings.penalty import PenalisedSolver
from fastrobust._kernels.primitives.loss_functions import LossKind
from fastrobust._utils.types import Floats
from fastrobust.regression.data import RegressionData
from fastrobust.regression.methods.ls import LS
from fastrobust.regression.methods.lts import LTS
from fastrobust.regression.methods.s import S
from fastrobust.regression.penalised.tracers import (
    MIN_L1_RATIO,
    ZERO_SCALE,
    Advance,
    Options,
    PathPoint,
    Tracer,
)

SEARCH_SPACING = 2.5  # the ratio of alphas between two searches of an LTS path
REWEIGHTING_FRACTION = 0.975
PILOT_SPACING = 1.4  # the ratio of successive alphas that MM's pilot tries; cubed for a ridge
MAX_PILOT_ALPHAS = 50
# Below about 1.8, the bisquare's bounded gradient cannot balance the penalty, so slopes vanish.
SCALE_PENALTY_RATIO = 2.5
DF_COST = 1.5  # in n log(scale), for each degree of freedom


def compute_central_variance(fraction: float) -> float:
    """The variance of the central `fraction` of a standard normal distribution."""
    return float(gammainc(1.5, chdtri(1, 1 - fraction) / 2) / fraction)


class SearchTracer(Tracer):
    def __init__(self, rows: RegressionData, options: Options) -> None:
        if not isinstance(rows.x, np.ndarray):
            raise TypeError(
                f"method={options.method!r} requires a dense X; pass X.toarray(), or a convex "
                'method such as "huber" or "lad".'
            )
        super().__init__(rows, options)

    def compute_null_gradient(self) -> Floats:
        """An estimate, since the objective has no threshold at which all slopes vanish."""
        scores = 1.5 * np.clip(self.data.y, -2.5, 2.5)
        return self.average_columns(np.clip(self.data.design, -4, 4), scores)


class MMTracer(SearchTracer):
    """A bisquare M step from a pilot elastic-net S-estimate.

    The pilot's alpha minimises log(scale) + DF_COST * df / n. That criterion also ranks its local
    minima, because the L1 norm of large true coefficients can cost more than a dense fit to the
    outliers does. The M step's scale is that of an S-estimate whose alpha is at least the pilot's,
    below which it would interpolate, and at least SCALE_PENALTY_RATIO times the step's.
    """

    def __init__(self, rows: RegressionData, options: Options) -> None:
        super().__init__(rows, options)
        if self.settings["scale"]["loss"]["kind"] != LossKind.BISQUARE:
            raise ValueError(f"A penalised MM fit requires the bisquare loss; got {self.method!r}.")
        # Without a penalty, S solves sum(rho) = breakdown * (n - p). Here p counts up to n / 2.
        fraction = 1 - min(rows.p / options.row_count, 0.5)
        self.stage = S(
            breakdown=self.settings["scale"]["constant"] * fraction,
            max_iter=self.settings["max_iter"],
        )

    def search(self, alpha: float) -> PathPoint:
        return self.run_kernel(self.stage, alpha, 1.0, None, self.options.seed, DF_COST)

    def compute_criterion(self, point: PathPoint) -> float:
        return point.scale * math.exp(DF_COST * point.df / self.data.total)

    def ends_pilot(self, point: PathPoint, best: PathPoint) -> bool:
        is_better = self.compute_criterion(point) < (1 - 1e-3) * self.compute_criterion(best)
        return point.df > (0.5 if is_better else 0.25) * len(self.counts)

    @cached_property
    def pilot(self) -> tuple[float, PathPoint]:
        """The pilot's alpha and fit. With few columns, it has no penalty."""
        if 4 * len(self.data.factors) <= self.data.total:
            return 0.0, self.search(0.0)
        best_alpha = alpha = self.compute_max_alpha()
        best = point = self.run_kernel(self.stage, alpha, 1.0, np.zeros(len(self.data.factors)))
        for index in range(MAX_PILOT_ALPHAS):
            alpha /= PILOT_SPACING ** (3 if self.options.l1_ratio < MIN_L1_RATIO else 1)
            point = self.run_kernel(self.stage, alpha, point.scale, point.coef)
            if index % 2 or self.ends_pilot(point, best):
                point = min(point, self.search(alpha), key=self.compute_criterion)
            if self.ends_pilot(point, best) or best.scale <= ZERO_SCALE:
                break
            if self.compute_criterion(point) < self.compute_criterion(best):
                best_alpha, best = alpha, point
        return best_alpha, best

    def solve(self, alpha: float) -> PathPoint:
        pilot_alpha, pilot = self.pilot
        initial = self.run_kernel(
            self.stage, max(SCALE_PENALTY_RATIO * alpha, pilot_alpha), pilot.scale, pilot.coef
        )
        scale = self.solver.estimate_scale(self.method._config)
        if scale <= ZERO_SCALE:
            return initial._replace(scale=0.0)
        return self.run_kernel(self.method, alpha, scale, pilot.coef)

    def has_passed_signal(self, alpha: float, point: PathPoint) -> bool:
        return (
            SCALE_PENALTY_RATIO * alpha <= self.pilot[0] or point.scale <= 1.1 * self.pilot[1].scale
        )


class LTSTracer(SearchTracer):
    """Global searches at a few alphas, whose optima are carried to the alphas on both sides."""

    def __init__(self, rows: RegressionData, options: Options) -> None:
        super().__init__(rows, options)
        n = options.row_count
        # The default is that without a penalty, with p counted up to n / 2.
        h = self.settings["h"] or n // 2 + (min(rows.p, n // 2 + 1) + 1) // 2
        if self.settings["fraction"]:
            h = max(math.floor(self.settings["fraction"] * n + 1e-9), (n + 1) // 2)
        if not n <= 2 * h <= 2 * n:
            raise ValueError(f"h must be from {(n + 1) // 2} to n={n}; got {h:g}.")
        self.h = max(math.floor(h / n * self.data.total + 1e-9), 1)
        self.stage = LTS(h=self.h)
        self.last: PathPoint | None = None
        self.searched_alpha = math.inf

    def descend(self, alpha: float, start: PathPoint) -> PathPoint:
        return self.run_kernel(self.stage, alpha, start.scale, start.coef)

    def trace(self, alphas: Floats, advance: Advance) -> list[PathPoint]:
        points: list[PathPoint] = []
        grid = alphas.tolist()
        for index, alpha in enumerate(grid):
            candidates = [] if self.last is None else [self.descend(alpha, self.last)]
            if index == len(grid) - 1 or SEARCH_SPACING * alpha <= self.searched_alpha:
                candidates.append(self.run_kernel(self.stage, alpha, 1.0, None, self.options.seed))
                self.searched_alpha = alpha
            self.last = min(candidates, key=lambda point: point.objective)
            points.append(self.last)
            for earlier in () if self.last is candidates[0] else range(index - 1, -1, -1):
                point = self.descend(grid[earlier], points[earlier + 1])
                if not point.objective < (1 - 1e-9) * points[earlier].objective:
                    break
                points[earlier] = point
            advance(1)
        return [self.finish_point(*pair) for pair in zip(grid, points, strict=True)]

    def compute_null_gradient(self) -> Floats:
        fraction = 1.0 if self.settings["reweight"] else self.h / self.data.total
        return compute_central_variance(fraction) * super().compute_null_gradient()

    def finish_point(self, alpha: float, point: PathPoint) -> PathPoint:
        """Make the scale consistent at the normal, and reweight if the method asks for it."""
        data = self.data
        magnitudes = np.abs(data.y - data.design @ point.coef)
        scale = point.scale / math.sqrt(
            compute_central_variance(self.h / data.total) * max(1 - point.df / self.h, 0.5)
        )
        if not self.settings["reweight"]:
            order = np.argsort(magnitudes, kind="stable")
            subset = np.empty(len(order))
            subset[order] = np.diff(np.minimum(self.counts[order].cumsum(), self.h), prepend=0)
            return point._replace(scale=scale, subset=subset)
        cutoff = scale * math.sqrt(chdtri(1, 1 - REWEIGHTING_FRACTION))
        subset = self.counts * (magnitudes <= max(cutoff, ZERO_SCALE))
        solver = PenalisedSolver(data.design, data.y, subset, data.factors)
        final = self.run_kernel(LS(), alpha, 1.0, point.coef, solver=solver)
        variance = compute_mean_square(solver.residuals, subset) / max(
            1 - final.df / subset.sum(), 0.5
        )
        scale = math.sqrt(variance / compute_central_variance(REWEIGHTING_FRACTION))
        return final._replace(
            scale=scale, converged=final.converged and point.converged, subset=subset
        )

    def evaluate_point(self, point: PathPoint, residuals: Floats) -> tuple[Floats, float]:
        assert point.subset is not None
        return point.subset / self.counts, compute_mean_square(residuals, point.subset) / 2


def compute_mean_square(residuals: Floats, counts: Floats) -> float:
    return float(np.where(counts > 0, residuals, 0) ** 2 @ counts / counts.sum())
