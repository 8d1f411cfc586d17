"""A B-spline basis, and regression on it."""

from typing import Any, NamedTuple

import numpy as np
lazy from scipy.interpolate import BSpline
lazy from scipy.linalg import cho_solve_banded, cholesky_banded

from fastrobust._utils.parallel import check_memory
from fastrobust._utils.types import Floats, Seed
from fastrobust.regression.fitting import fit
from fastrobust.regression.methods.base import Capability, Method
from fastrobust.regression.results.fit import Fit

MAX_BANDED_ITERATIONS = 200
BANDED_TOLERANCE = 1e-8
# Of standardised y. A smaller scale is an exact fit, and a larger response is clipped at the start.
MIN_BANDED_SCALE = 1e-9
START_BOUND = 1e4
MIN_RELATIVE_PIVOT = 1e-8


class SplineBasis(NamedTuple):
    """The B-splines on [low, high] with the given interior knots."""

    low: float
    high: float
    knots: Floats
    degree: int

    @property
    def size(self) -> int:
        return len(self.knots) + self.degree + 1

    @property
    def knot_vector(self) -> Floats:
        ends = np.ones(self.degree + 1)
        return np.concatenate([self.low * ends, self.knots, self.high * ends])

    def build_curve(self, coef: Floats) -> Any:
        """A function that is NaN outside [low, high]."""
        return BSpline(self.knot_vector, coef, self.degree, extrapolate=False)

    def build_design(self, x: Floats) -> Floats:
        """The B-splines sum to one, so the first is left out for an intercept."""
        return self.build_curve(np.eye(self.size)[:, 1:])(x)

    def fit_dense(
        self, x: Floats, y: Floats, method: Method, rng: Seed = None, workers: int | None = None
    ) -> Fit:
        check_memory(3 * self.size * len(x), "The spline's basis")
        return fit(self.build_design(x), y, method=method, rng=rng, workers=workers)

    def fit_banded(self, x: Floats, y: Floats, unit: float, method: Method) -> Floats | None:
        """The coefficients of least squares or a convex M-estimate, in O(n) memory.

        y is standardised by `unit`. Reweighting stops when no coefficient changes by more than
        1e-8 of the scale. The result is None for other methods, and for the cases that `fit_dense`
        diagnoses: collinearity, an exact fit and slow convergence.
        """
        loss = method._loss if Capability.CONVEX in method._capabilities else None
        if loss is None and Capability.LINEAR_IN_RESPONSE not in method._capabilities:
            return None
        design = BSpline.design_matrix(x, self.knot_vector, self.degree)
        start = y if loss is None else np.clip(y, -START_BOUND, START_BOUND)
        coef = self._solve_banded(design, np.ones(len(x)), start)
        if loss is None or coef is None:
            return coef
        for _ in range(MAX_BANDED_ITERATIONS):
            r = y - design @ coef
            scale = method._config.compute_scale(unit * r, self.size) / unit
            if not scale > MIN_BANDED_SCALE:
                break
            if (step := self._solve_banded(design, loss.weight(r / scale), r)) is None:
                break
            coef += step
            if np.abs(step).max() <= BANDED_TOLERANCE * scale:
                return coef
        return None

    def _solve_banded(self, design: Any, weights: Floats, r: Floats) -> Floats | None:
        """Weighted least squares, or None if the normal equations are nearly singular."""
        weighted = design.copy()
        weighted.data *= weights.repeat(self.degree + 1)
        gram = design.T @ weighted
        bands = np.array([np.pad(gram.diagonal(-k), (0, k)) for k in range(self.degree + 1)])
        try:
            factor = cholesky_banded(bands, lower=True)
        except np.linalg.LinAlgError:
            return None
        if (factor[0] ** 2 < MIN_RELATIVE_PIVOT * bands[0]).any():
            return None
        return cho_solve_banded((factor, True), weighted.T @ r)

    def insert_knots(self, x: Floats, size: int, degree: int) -> SplineBasis:
        """Divide each interval at quantiles of sorted x, as finely as a basis of that size does."""
        ranks = np.r_[0, np.searchsorted(x, self.knots), len(x) - 1]
        part_counts = np.ceil(np.diff(ranks) * (size - degree) / len(x) - 0.1).astype(int)
        new_ranks = [
            first + k * (last - first) // part_count
            for first, last, part_count in zip(ranks[:-1], ranks[1:], part_counts, strict=True)
            for k in range(1, part_count)
        ]
        inserted = np.setdiff1d(x[new_ranks], self.knot_vector)
        return self._replace(knots=np.sort(np.r_[self.knots, inserted]), degree=degree)

    def select_intervals(self, first: int, end: int) -> SplineBasis:
        """The basis on the intervals from `first` to before `end`, clipped to those that exist."""
        edges = np.r_[self.low, self.knots, self.high][max(first, 0) : end + 1]
        low, high = edges[0], edges[-1]
        return SplineBasis(low, high, edges[(low < edges) & (edges < high)], self.degree)
