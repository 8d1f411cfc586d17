"""From the caller's rows to an `AbsorbedDesign`, and from its solution back to their units."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dpstrf

from fastrobust._kernels.bindings import absorb as kernels
from fastrobust._kernels.design.model import Status
from fastrobust._utils.arrays import MAX_COLUMNS
from fastrobust._utils.tables import format_list
from fastrobust._utils.types import Floats, Indices
from fastrobust.regression.absorbed.data import Factor
from fastrobust.regression.absorbed.design import (
    AbsorbedDesign,
    LevelRuns,
    NormalEquations,
    Solution,
    select_optional,
    sort_by_level,
)
from fastrobust.regression.collinearity import FLOAT32_ERROR, CollinearityError
from fastrobust.regression.data import RegressionData
from fastrobust.regression.errors import raise_for_status
from fastrobust.regression.methods.base import Method

FLOAT64_ERROR = 16 * float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """A design, and its relation to the caller's data."""

    design: AbsorbedDesign
    rows: Indices  # the caller's row for each of the design's
    factors: tuple[Factor, ...]
    primary: int  # its index in `factors`
    x_centres: Floats  # subtracted from the rows of each primary level
    y_centres: Floats
    transform: Floats  # from the design's coefficients of X to the caller's
    response_unit: float
    weight_unit: float
    is_response_clipped: bool

    @property
    def scale_unit(self) -> float:
        return self.response_unit * self.weight_unit

    def convert_coef(self, coef: Floats) -> Floats:
        return self.transform @ coef[self.design.sparse_count :]

    def convert_effects(self, solution: Solution) -> list[Floats]:
        """Each factor's effects, with NaN for a level that has no weight.

        The first level of each factor after the first has an effect of zero.
        """
        design = self.design
        effects = [np.full(len(factor.levels), np.nan) for factor in self.factors]
        levels = self.factors[self.primary].codes[self.rows[design.levels.starts[:-1]]]
        effects[self.primary][levels] = (
            self.y_centres - self.x_centres @ self.convert_coef(solution.coef)
        ) + solution.effects * self.response_unit
        sparse_coef = np.append(solution.coef[: design.sparse_count], 0) * self.response_unit
        secondary = effects[: self.primary] + effects[self.primary + 1 :]
        for values, labels, codes in zip(secondary, design.labels, design.codes, strict=True):
            values[labels] = sparse_coef[codes]
        for values in effects[1:]:
            reference = values[np.isnan(values).argmin()]
            values -= reference
            effects[0] += reference
        return effects


def _select_reference_rows(x: Floats, levels: LevelRuns) -> Indices:
    """A row of each level that is not extreme. Subtracting it keeps X's linear dependences."""
    firsts, probe = levels.starts[:-1], x[:: 1 + len(x) // 255]
    centre = np.median(probe, axis=0)
    deviations = np.abs(probe - centre)
    units = np.ma.median(np.ma.masked_equal(deviations, 0), axis=0).filled(np.inf)
    if (np.abs(x[firsts] - centre) <= 20 * units).all():
        return firsts
    distances = np.fmin(np.abs(x - centre) @ (1 / units), 1e300)
    is_nearest = distances == np.minimum.reduceat(distances, firsts).repeat(levels.sizes)
    nearest = np.flatnonzero(is_nearest)
    return nearest[np.searchsorted(nearest, firsts)]


def _create_collinearity_error(data: RegressionData, involved: Indices) -> CollinearityError:
    names = format_list([repr(data.names[index]) for index in involved])
    if len(involved) == 1:
        message = f"Column {names} of X is collinear with the absorbed factors. Drop it."
    else:
        message = f"Columns {names} are collinear, given the absorbed factors. Drop one of them."
    return CollinearityError(message, involved)


def _check_variation(data: RegressionData, differences: Floats, centres: Floats) -> None:
    """Refuse a column that varies within the levels only by its rounding error."""
    error = FLOAT32_ERROR if data.has_float32 else FLOAT64_ERROR
    bounds = error * np.abs(centres[:: 1 + len(centres) // 255]).max(axis=0)
    probe = np.abs(differences[:: 1 + len(differences) // 255]).max(axis=0)
    for j in np.flatnonzero(probe <= bounds):
        if np.abs(differences[:, j]).max() <= 4 * error * np.median(np.abs(centres[:, j])):
            raise _create_collinearity_error(data, np.array([j]))


def _attach_secondary_factors(design: AbsorbedDesign) -> AbsorbedDesign:
    """Give a column of S to each secondary level that the other levels do not span."""
    codes, count = np.empty_like(design.labels), 0
    for row, labels in zip(codes, design.labels, strict=True):
        ranks = np.cumsum(np.bincount(labels) > 0)
        row[:] = count + ranks[labels] - 1
        count += int(ranks[-1])
    if count > MAX_COLUMNS:
        raise ValueError(
            f"The factors of absorb, apart from the largest, have {count} levels in all; the "
            f"maximum is {MAX_COLUMNS}."
        )
    unweighted = replace(
        design, columns=design.columns[-1:], levels=LevelRuns(design.levels.starts), codes=codes,
        sparse_count=count,
    )  # fmt: skip
    gram = kernels.compute_gram(unweighted, design.y, np.ones(design.row_count))[:-1, :-1]
    norms = np.sqrt(np.bincount(codes.ravel()))
    gram = gram / norms / norms[:, None]
    _, pivots, rank, _ = dpstrf(gram, tol=1e-10)
    rank *= bool(gram.diagonal().max() > 1e-10)  # LAPACK does not test the first pivot
    columns = np.full(count, -1)
    columns[np.sort(pivots[:rank] - 1)] = np.arange(rank)
    return replace(design, codes=columns[codes], sparse_count=int(rank))


def _check_secondary_rank(data: RegressionData, problem: Problem) -> None:
    design = problem.design
    # Normalised rows keep an extreme one from making the columns look dependent.
    equations = NormalEquations(design, 1 / np.maximum(np.vecdot(design.x.T, design.x.T), 1e4))
    if not (is_dependent := equations.is_dependent[design.sparse_count :]).any():
        return
    null_step = equations.compute_null_step(design.sparse_count + int(is_dependent.argmax()))
    spreads = np.ptp(data.x[problem.rows], axis=0)
    contributions = np.abs(problem.convert_coef(null_step.coef)) * spreads
    involved = np.flatnonzero(contributions > 1e-6 * contributions.max())
    raise _create_collinearity_error(data, involved)


def _check_row_count(data: RegressionData, rank: int) -> None:
    if data.n <= rank:
        raise ValueError(
            f"A fit needs more rows than coefficients, but there are {data.n} rows for {rank} "
            "coefficients and absorbed effects."
        )


@np.errstate(over="ignore", invalid="ignore")
def load_problem(data: RegressionData, factors: tuple[Factor, ...], method: Method) -> Problem:
    """`data` has no intercept, since the factors span it."""
    active, level_counts = data.active, [len(factor.levels) for factor in factors]
    _check_row_count(data, data.p)
    primary = int(np.argmax(level_counts))
    rows, starts = sort_by_level(factors[primary].codes[active])
    if not isinstance(active, slice):
        rows = active[rows]
    levels = LevelRuns(starts)
    _check_row_count(data, len(starts) - 1 + data.p)

    x, y = data.x.take(rows, axis=0), data.y[rows]
    x_centres = x[_select_reference_rows(x, levels)]
    y_centres = kernels.select_level_quantiles(levels, y, 0.5)
    x -= x_centres.repeat(levels.sizes, axis=0)
    y -= levels.expand(y_centres)
    _check_variation(data, x, x_centres)
    weights, counts = select_optional(data.weights, rows), select_optional(data.counts, rows)
    loaded = kernels.load_columns(method._config, x, y, weights, counts)
    if loaded.status == Status.COLLINEAR and loaded.dependence.any():
        raise _create_collinearity_error(data, np.flatnonzero(loaded.dependence))
    if loaded.status != Status.OK:
        raise_for_status(loaded.status, method, data, loaded.dependence)

    labels = np.array(
        [factor.codes[rows] for index, factor in enumerate(factors) if index != primary], np.intp
    ).reshape(-1, len(rows))
    levels = LevelRuns(starts, loaded.sqrt_weights, loaded.counts)
    design = AbsorbedDesign(loaded.columns, levels, labels, labels, 0)
    if len(labels):
        design = _attach_secondary_factors(design)
        _check_row_count(data, design.rank)
    problem = Problem(
        design=design, rows=rows, factors=factors, primary=primary, x_centres=x_centres,
        y_centres=y_centres, transform=loaded.transform, response_unit=loaded.response_unit,
        weight_unit=loaded.weight_unit, is_response_clipped=loaded.is_response_clipped,
    )  # fmt: skip
    if design.sparse_count:
        _check_secondary_rank(data, problem)
    return problem
