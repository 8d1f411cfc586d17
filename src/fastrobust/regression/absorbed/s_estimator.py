"""The S-estimator with absorbed factors: the least M-scale over all slopes and effects.

Given the slopes and the scale, each level's effect is a global problem in one variable. So the
search proposes only slopes, from dense S fits to data from which the effects have been removed,
and then alternates a search of every level with a descent. It stops when that gains under 1e-7.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from fastrobust._kernels.bindings import absorb as kernels
from fastrobust._utils.types import Floats, Indices
from fastrobust.regression.absorbed.design import (
    AbsorbedDesign,
    LevelRuns,
    NormalEquations,
    Solution,
    Step,
    multiply_optional,
    select_optional,
    sort_by_level,
)
from fastrobust.regression.absorbed.m_estimator import (
    approximate_lad,
    fit_winsorised_response,
    solve_equations,
    solve_redescending,
)
from fastrobust.regression.collinearity import CollinearityError
from fastrobust.regression.data import RegressionData
from fastrobust.regression.methods.base import Method
from fastrobust.regression.single import fit_sample

# Slopes are proposed from about this many rows, and from at least 50 for each slope.
SUBSAMPLE_ROW_COUNT = 10_000
# The rows that all descents from perturbed slopes may visit, and the most such descents.
PERTURBATION_BUDGET, MAX_PERTURBATIONS = 60_000, 24
# Up to this n·p², the dense search on indicator columns is cheap enough to serve as a start.
MAX_INDICATOR_COST = 2e6
MAX_ROUNDS = 10


class EffectEstimator(Protocol):
    def __call__(self, levels: LevelRuns, values: Floats, /) -> Floats: ...


def _select_medians(levels: LevelRuns, values: Floats) -> Floats:
    return kernels.select_level_quantiles(levels, values, 0.5)


def _select_distinct_starts(starts: list[Solution], sparse_count: int) -> list[Solution]:
    """Those whose scale is near the least and whose slopes differ. They come sorted by scale."""
    kept = starts[:1]
    for start in starts[1:]:
        gap = min(np.linalg.norm((start.coef - other.coef)[sparse_count:]) for other in kept)
        if start.scale < 1.1 * kept[0].scale and gap > 0.5 * start.scale:
            kept.append(start)
    return kept


class Search:
    def __init__(
        self, design: AbsorbedDesign, method: Method, seed: int, workers: int | None
    ) -> None:
        self.design, self.method, self.seed, self.workers = design, method, seed, workers
        self.rng = np.random.default_rng(seed)

    @cached_property
    def _secondary_orders(self) -> list[tuple[Indices, LevelRuns]]:
        weights = self.design.levels.sqrt_weights, self.design.levels.counts
        return [
            (order, LevelRuns(starts, *(select_optional(values, order) for values in weights)))
            for order, starts in map(sort_by_level, self.design.labels)
        ]

    @cached_property
    def _equations(self) -> NormalEquations:
        sizes = np.vecdot(self.design.x.T, self.design.x.T)
        return NormalEquations(self.design, 1 / np.maximum(sizes, 1e4))

    def _update_effects(self, solution: Solution, estimate: EffectEstimator) -> Solution:
        """Shift the levels of each factor in turn by `estimate` of their residuals."""
        design = self.design
        for codes, (order, levels) in zip(design.codes, self._secondary_orders, strict=True):
            shifts, coef = estimate(levels, solution.residuals[order]), np.zeros_like(solution.coef)
            columns = codes[order[levels.starts[:-1]]]
            coef[columns[columns >= 0]] = shifts[columns >= 0]
            fitted = design.multiply_sparse(coef[: design.sparse_count])
            solution = solution.add_step(Step(coef, np.zeros_like(solution.effects), fitted))
            if shifts[columns < 0].any():  # levels without a column move through all the others
                fitted[order] = levels.expand(shifts * (columns < 0))
                solution = solution.add_step(
                    self._equations.solve(self._equations.weights * fitted)
                )
        shifts = estimate(design.levels, solution.residuals)
        return solution.add_step(
            Step(np.zeros_like(solution.coef), shifts, design.levels.expand(shifts))
        )

    def _subtract_medians(self, solution: Solution) -> Solution:
        """Tukey's median polish of the residuals."""
        shifts = _select_medians(self.design.levels, solution.residuals)
        fitted = self.design.levels.expand(shifts)
        solution = solution.add_step(Step(np.zeros_like(solution.coef), shifts, fitted))
        for _ in range(3 if self.design.sparse_count else 0):
            solution = self._update_effects(solution, _select_medians)
        return solution

    def _update_scale(self, solution: Solution) -> Solution:
        scale = kernels.compute_scale(
            self.design, self.method._config, solution.residuals, solution.scale
        )
        return solution._replace(scale=scale)

    def _start_from_slopes(self, slopes: Floats) -> Solution:
        design, zero = self.design, self.design.create_zero_solution()
        zero.coef[design.sparse_count :] = slopes
        solution = zero._replace(residuals=design.y - slopes @ design.x)
        return self._update_scale(self._subtract_medians(solution))

    def _improve(self, solution: Solution, round_count: int = MAX_ROUNDS) -> Solution:
        """Alternate a search of the levels with a descent, whose scale never increases."""
        for round_index in range(round_count):
            if solution.scale < 1e-12:
                break
            search = partial(
                kernels.search_levels, config=self.method._config, scale=solution.scale
            )
            trial = self._update_scale(self._update_effects(solution, search))
            if round_index and not trial.scale < (1 - 1e-7) * solution.scale:
                break
            solution = solve_equations(self.design, self.method, trial, max_iter=30, tolerance=1e-3)
        return solution

    def _fit_dense(self, columns: Floats, counts: Floats | None) -> Iterator[Floats]:
        """The dense S fit of the last of `columns` to the others, if it exists."""
        data = RegressionData(x=columns[:-1].T, y=columns[-1], intercept=False, counts=counts)
        if data.n > data.p:
            with suppress(CollinearityError):
                yield fit_sample(data, self.method, self.seed, self.workers).coef

    def _fit_all_and_central(self, columns: Floats, counts: Floats) -> Iterator[Floats]:
        """Removing the effects spreads outliers to other rows, so also omit rows far out in X."""
        yield from self._fit_dense(np.ascontiguousarray(columns), counts)
        magnitudes = np.abs(columns[:-1])
        units = np.ma.median(np.ma.masked_less(magnitudes, 1e-9), axis=1).filled(np.inf)
        distances = np.square(magnitudes / units[:, None]).sum(axis=0)
        is_central = distances <= np.quantile(distances, 0.6)
        yield from self._fit_dense(np.ascontiguousarray(columns[:, is_central]), counts[is_central])

    def _draw_subsample(self) -> AbsorbedDesign:
        """Whole levels; or random rows, where that leaves enough in each level."""
        design, sizes = self.design, self.design.levels.sizes
        fraction = max(SUBSAMPLE_ROW_COUNT, 50 * len(design.x)) / design.row_count
        if fraction > 0.5:
            return design
        row_fraction = min(max(30 * len(sizes) / design.row_count, fraction), 1)
        rows = np.flatnonzero((self.rng.random(len(sizes)) * row_fraction < fraction).repeat(sizes))
        return design.select_rows(rows[self.rng.random(len(rows)) < row_fraction])

    def _propose_slopes(self) -> Iterator[Floats]:
        """From deviations from the levels' medians, and from differences within the levels."""
        design, levels = self.design, self.design.levels
        zero = design.create_zero_solution()
        columns = np.array([
            self._subtract_medians(zero._replace(residuals=values)).residuals
            for values in (*design.x, design.y)
        ])  # fmt: skip
        if not (is_kept := (levels.sizes > 1).repeat(levels.sizes)).any():
            return
        yield from self._fit_all_and_central(columns[:, is_kept], design.counts[is_kept])

        order = np.argsort(levels.codes + self.rng.random(design.row_count) / 2)
        successors = np.arange(1, design.row_count + 1)
        successors[levels.starts[1:] - 1] = levels.starts[:-1]
        first, second = order[is_kept], order[successors[is_kept]]
        z = multiply_optional(np.ones(design.row_count), levels.sqrt_weights)
        differences = columns[:, first] * z[second] - columns[:, second] * z[first]
        yield from self._fit_all_and_central(
            differences / np.hypot(z[first], z[second]),
            np.minimum(design.counts[first], design.counts[second]),
        )

    def _fit_indicators(self) -> Iterator[Solution]:
        design, level_count = self.design, len(self.design.levels.sizes)
        primary = [design.levels.expand(unit) for unit in np.eye(level_count)]
        secondary = [design.multiply_sparse(unit) for unit in np.eye(design.sparse_count)]
        columns = np.array([*primary, *secondary, *design.x, design.y])
        for coef in self._fit_dense(columns, design.levels.counts):
            residuals = design.y - coef @ columns[:-1]
            yield self._update_scale(Solution(coef[level_count:], coef[:level_count], residuals))

    def _perturb(self, best: Solution) -> Solution:
        """With few rows in a level the objective is rugged, so descend from nearby slopes too."""
        design = self.design
        count = min(PERTURBATION_BUDGET // design.row_count, MAX_PERTURBATIONS)
        spread = 6 / np.sqrt(design.total - design.rank)
        for index in range(count if best.scale > 1e-12 else 0):
            noise = (
                self.rng.normal(size=len(design.x)) * spread * best.scale * (0.5, 1, 2)[index % 3]
            )
            trial = self._improve(self._start_from_slopes(best.coef[design.sparse_count :] + noise))
            best = min(best, trial, key=lambda solution: solution.scale)
        return best

    def run(self) -> Solution:
        design, subsample = self.design, self._draw_subsample()
        proposer = Search(subsample, self.method, self.seed, self.workers)
        slopes = list(proposer._propose_slopes())
        if subsample is design or not slopes:
            lad = approximate_lad(design, fit_winsorised_response(design))
            slopes.append(lad.coef[design.sparse_count :])
        starts = sorted(map(self._start_from_slopes, slopes), key=lambda start: start.scale)
        if design.row_count * design.rank**2 <= MAX_INDICATOR_COST:
            starts.extend(self._fit_indicators())
        if subsample is not design:
            starts = _select_distinct_starts(starts, design.sparse_count)
        best = self._perturb(min(map(self._improve, starts), key=lambda solution: solution.scale))
        return best if best.scale == 0 else solve_redescending(design, self.method, best)
