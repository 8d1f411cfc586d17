"""The user's model as a function of its parameters, and its Jacobian."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastrobust._utils.arrays import as_floats
from fastrobust._utils.types import Floats, Indices

EPSILON = float(np.finfo(float).eps)
# The relative change of the slope across a difference step. The truncation error is its square.
TARGET_CURVATURE = 2e-5
MAX_STEP_TRIALS = 8


class Difference(NamedTuple):
    """A second-order finite difference in one parameter."""

    derivative: Floats
    change: float  # the mean absolute change of the model's values over one step
    curvature: float  # the second difference over the first, net of rounding error


class Curve(NamedTuple):
    """`model(x, *coef)` at fixed x. `lower` and `upper` bound the parameters."""

    model: Callable[..., Any]
    jac: Callable[..., Any] | None
    x: Any
    row_count: int | None  # of the model's value, if known
    lower: Floats
    upper: Floats
    rows: slice | Indices = slice(None)  # the values to use

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    def evaluate(self, coef: Floats) -> Floats:
        """The model's values. The caller silences floating-point warnings."""
        values = as_floats(self.model(self.x, *coef), "The model's value")
        values = values if values.ndim else values[None]
        if self.row_count is not None and values.shape != (self.row_count,):
            if values.shape not in ((1,), (self.row_count, 1)):
                raise ValueError(
                    f"model returned shape {values.shape}; expected ({self.row_count},)."
                )
            values = np.broadcast_to(values.ravel(), self.row_count)
        return values[self.rows]

    def compute_jacobian(
        self, coef: Floats, values: Floats, steps: Floats, *, rough: bool = False
    ) -> Floats:
        """The Jacobian at `coef`, where the model has `values`.

        `steps` holds the difference step of each parameter, or 0 if none is known. It is updated
        in place, so that the next call needs no search. With `rough`, forward differences are
        used where the step is known.
        """
        if self.jac is not None:
            jacobian = as_floats(self.jac(self.x, *coef), "The value of jac")
            jacobian = jacobian[:, None] if jacobian.ndim == 1 else jacobian
            expected = (self.row_count or len(values), len(coef))
            if jacobian.shape != expected:
                raise ValueError(f"jac returned shape {jacobian.shape}; expected {expected}.")
            return jacobian[self.rows].copy()
        magnitudes = np.abs(values)
        finite = np.isfinite(magnitudes)
        measured = slice(None) if finite.all() else finite
        magnitude = float(magnitudes[measured].sum()) / len(values)
        columns = np.empty((len(coef), len(values)))
        for j in range(len(coef)):
            if rough and steps[j] > 0:
                shifted = coef.copy()
                shifted[j] += steps[j] / 100
                if coef[j] < shifted[j] <= self.upper[j]:
                    change = self.evaluate(shifted) - values
                    # Outside this range, the step no longer suits the parameters.
                    if 1e-9 < np.abs(change[measured]).sum() / (magnitude * len(values)) < 1e-4:
                        columns[j] = change / (shifted[j] - coef[j])
                        continue
            columns[j], steps[j] = self._search_step(coef, j, steps[j], values, measured, magnitude)
        return columns.T

    def _search_step(
        self, coef: Floats, j: int, step: float, values: Floats, measured: Any, magnitude: float
    ) -> tuple[Floats, float]:
        """The derivative in parameter j, and the step that gave it.

        The step follows the model's curvature and not the parameter's magnitude, which depends on
        the origin: a peak at Unix time 1.7e9 may be one second wide.
        """
        size = abs(float(coef[j]))
        min_step, max_step = 2 * math.ulp(size), float(self.upper[j] - self.lower[j]) / 4
        step = min(max(step or 1e-5 * size or 1e-5, min_step), max_step)
        best: tuple[Difference, float] | None = None
        for _ in range(MAX_STEP_TRIALS):
            trial = self._compute_difference(coef, j, step, values, measured, magnitude)
            if best is not None and trial.curvature > best[0].curvature:
                if step < best[1] and best[0].curvature < 0.1:
                    break  # rounding error inside the model dominates the shorter step
                if step > best[1] and trial.curvature > 30 * TARGET_CURVATURE:
                    max_step = math.sqrt(step * best[1])
            best = trial, step
            factor = TARGET_CURVATURE / (trial.curvature + 1e-300)
            if factor > 1:  # the model is nearly linear: a longer step reduces rounding error
                if trial.change > 0:
                    factor = min(
                        factor, max(1e-3 * size / step, 1e-4 * magnitude / trial.change, 1)
                    )
                elif step > 1e-3 * size > 1e-12:
                    break  # the parameter has no effect
            new_step = min(max(step * min(max(factor, 1e-5), 1e4), min_step), max_step)
            if step / 20 < new_step < 20 * step:
                break
            step = new_step
        assert best is not None
        return best[0].derivative, best[1] if best[0].change > 0 else 0.0

    def _compute_difference(
        self, coef: Floats, j: int, step: float, values: Floats, measured: Any, magnitude: float
    ) -> Difference:
        """A central difference, or a one-sided one beside a bound."""
        centre, offsets = float(coef[j]), (step, -step)
        if centre + step > self.upper[j]:
            offsets = -step, -2 * step
        elif centre - step < self.lower[j]:
            offsets = step, 2 * step
        first, second = ((centre + offset) - centre for offset in offsets)  # as rounded
        slopes = []
        for offset in first, second:
            shifted = coef.copy()
            shifted[j] += offset
            slopes.append((self.evaluate(shifted) - values) / offset)
        gap = slopes[1] - slopes[0]
        derivative = slopes[0] - gap * (first / (second - first))
        change = float(np.abs(derivative[measured]).sum()) * step / len(values)
        bend = float(np.abs(gap[measured]).sum()) * step / len(values)
        if not math.isfinite(change + bend):
            return Difference(derivative, math.inf, math.inf)
        excess = max(bend - 4 * EPSILON * magnitude, 0)
        return Difference(derivative, change, excess / (change + 1e-300))
