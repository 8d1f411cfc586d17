"""The search for the global maximum of a likelihood or a posterior."""

from typing import NamedTuple

import numpy as np

from fastrobust._utils.parallel import Schedule
from fastrobust._utils.types import Floats, Mask
from fastrobust.mixture.problem import Problem, unpack_mixtures
from fastrobust.mixture.starts import draw_starts, draw_subsample


class Stage(NamedTuple):
    """The stopping rule of EM in one stage of the search, and its smallest subsample."""

    max_iter: int
    tolerance: float
    min_row_count: int


SCREENING = Stage(12, 1e-3, 0)
REFINEMENT = Stage(80, 1e-2, 2000)
VALIDATION_ROW_COUNT = 5000


def has_collapsed(packed: Floats, n: int) -> Mask:
    """Whether a component has too few rows, or is nearly singular and has under 5 (d + 1)."""
    weights, _, covariances = unpack_mixtures(np.nan_to_num(packed))
    d, sizes = covariances.shape[-1], n * weights
    pooled_sds = np.sqrt(np.einsum("nk,nkjj->nj", weights, covariances) + 1e-300)[:, None]
    relative = covariances / pooled_sds[..., None] / pooled_sds[..., None, :]
    min_eigenvalues = np.linalg.eigvalsh(relative)[..., 0]
    is_spurious = (sizes < 5 * (d + 1)) & (min_eigenvalues < 1e-3)
    return np.asarray((is_spurious | (sizes < d + 0.5) | (min_eigenvalues < 1e-14)).any(axis=1))


def _extrapolate_squarem(problem: Problem, current: Floats, schedule: Schedule) -> Floats:
    """Accelerate EM's linear convergence, by Varadhan and Roland's squared extrapolation."""
    for _ in range(3):
        first = problem.run_em(current, 2, 0, schedule)[0]
        second, log_posterior, *_ = problem.run_em(first, 2, 0, schedule)
        step, curvature = first - current, second - 2 * first + current
        if log_posterior[0] == -np.inf or not curvature.any():
            break
        length = np.linalg.norm(step) / np.linalg.norm(curvature)
        proposal = current + 2 * length * step + length**2 * curvature
        proposal, proposed_log_posterior, *_ = problem.run_em(proposal, 1, 0, schedule)
        current = proposal if proposed_log_posterior[0] > log_posterior[0] else second
    return current


def _run_stage(
    problem: Problem,
    subsample: Problem,
    starts: Floats,
    stage: Stage,
    rng: np.random.Generator,
    schedule: Schedule,
) -> Floats:
    """Run EM on `subsample`. Returns the nonsingular solutions, the best first."""
    solutions, scores, *_ = subsample.run_em(starts, stage.max_iter, stage.tolerance, schedule)
    if subsample is not problem:  # a solution that overfits the subsample could rank first on it
        validation = draw_subsample(problem, rng, VALIDATION_ROW_COUNT)
        scores = validation.run_em(solutions, 0, 0, schedule)[1]
    return solutions[np.argsort(-scores)[: np.count_nonzero(scores > -np.inf)]]


def find_maximum(
    problem: Problem, is_flat: bool, n_starts: int, max_iter: int, seed: int, schedule: Schedule
) -> tuple[Floats, float, int, bool]:
    """The best mixture found, its log posterior, its iterations, and whether they converged.

    All starts are screened, the best quarter is refined, and the best of those runs until an
    iteration gains under 1e-9 for each row (with a prior, 1e-10 in all). If it collapses, the next
    best is taken.
    """
    rng, n = np.random.default_rng(seed), problem.columns.shape[1]

    def draw_rows(stage: Stage) -> Problem:  # a prior would weigh more against fewer rows
        return draw_subsample(problem, rng, stage.min_row_count) if is_flat else problem

    subsample = draw_rows(SCREENING)
    starts = draw_starts(draw_subsample(subsample, rng), n_starts, rng)
    candidates = _run_stage(problem, subsample, starts, SCREENING, rng, schedule)
    group_size = max(n_starts // 4, 1)
    for first in range(0, len(candidates), group_size):
        subsample, group = draw_rows(REFINEMENT), candidates[first : first + group_size]
        for start in _run_stage(problem, subsample, group, REFINEMENT, rng, schedule)[:, None]:
            if subsample is not problem:
                start = _extrapolate_squarem(problem, start, schedule)
            solution, log_posterior, n_iter, converged = problem.run_em(
                start, max_iter, 1e-9 * n if is_flat else 1e-10, schedule
            )
            if log_posterior[0] > -np.inf and not (is_flat and has_collapsed(solution, n)[0]):
                return solution[0], log_posterior[0], int(n_iter[0]), bool(converged[0])
    raise ValueError(
        f"From all {n_starts} starts, a component collapsed onto tied, collinear or isolated rows, "
        f"where the likelihood has no maximum. Use n_components < {problem.n_components}, or "
        "posterior_mode."
    )
