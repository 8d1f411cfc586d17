"""Relabelling by posterior modes (Yao and Lindsay, 2009): a draw takes the labels of its mode."""

import itertools
from typing import Any

import numpy as np

from fastrobust._utils.parallel import Schedule
from fastrobust._utils.types import Floats, Indices, Mask
from fastrobust.mixture.draws import Draws, permute
from fastrobust.mixture.problem import Problem, unpack_mixtures
from fastrobust.mixture.relabelling.assignment import solve_assignments

MAX_ITER = 5000
TOLERANCE = 1e-10
COARSE_TOLERANCE = 1e-6
# In squared standard errors. A coarse solution this close to a known mode is replaced by the mode.
MATCH_DISTANCE = 0.05


def _compute_distances(mode: Floats, mixtures: Floats, n: int) -> Floats:
    """[t, j, k]: squared standard errors from the mode's component j to mixture t's k."""
    weights, means, covariances = unpack_mixtures(mixtures)
    costs = np.empty((len(mixtures), len(mode), len(mode)))
    for j, (weight, mean, covariance) in enumerate(zip(*unpack_mixtures(mode), strict=True)):
        whitener = np.linalg.inv(np.linalg.cholesky(covariance))
        covariance_changes = np.einsum(
            "ab,tkbc,dc->tkad", whitener, covariances - covariance, whitener, optimize=True
        )
        distances = (
            np.sum(((means - mean) @ whitener.T) ** 2, axis=2)
            + np.sum(covariance_changes**2, axis=(2, 3)) / 2
        )
        costs[:, j] = (n * weight + 1) * distances + n * (weights - weight) ** 2 / (weight + 1 / n)
    return costs


def _match_mode(mode: Floats, mixtures: Floats, n: int) -> tuple[Mask, Indices]:
    """Which mixtures are near a permutation of the mode, and those permutations."""
    costs = _compute_distances(mode, mixtures, n)
    permutations = costs.argmin(axis=2)
    distinct = (np.diff(np.sort(permutations, axis=1), axis=1) > 0).all(axis=1)
    return distinct & (costs.min(axis=2).sum(axis=1) < MATCH_DISTANCE), permutations


def _is_degenerate(mixtures: Floats, n: int) -> Mask:
    """Whether a weight has vanished, or two components coincide."""
    weights, means, covariances = unpack_mixtures(mixtures)
    sds = np.sqrt(np.diagonal(covariances, axis1=2, axis2=3))
    degenerate = n * weights.min(axis=1) < 0.01
    for j, k in itertools.combinations(range(weights.shape[1]), 2):
        mean_changes = np.abs(means[:, j] - means[:, k]) / sds[:, j]
        covariance_changes = np.abs(covariances[:, j] - covariances[:, k]) / (
            sds[:, j, None] * sds[:, j, :, None]
        )
        degenerate |= (
            np.maximum(mean_changes.max(axis=1), covariance_changes.max(axis=(1, 2))) < 0.01
        )
    return degenerate


def _find_limits(problem: Problem, draws: Floats, schedule: Schedule) -> tuple[Floats, Floats]:
    """The limit of ECM from each draw, and its log posterior.

    Each run stops at `COARSE_TOLERANCE`, and continues to `TOLERANCE` only if it matches no mode
    that is already known.
    """
    n, k = problem.columns.shape[1], problem.n_components
    solutions, log_posteriors, *_ = problem.run_em(draws, MAX_ITER, COARSE_TOLERANCE, schedule)
    remaining, rng = np.arange(len(draws)), np.random.default_rng(0)
    miss_count = 0
    while len(remaining) and miss_count < 3:
        mode, log_posterior, *_ = problem.run_em(
            solutions[rng.choice(remaining, 1)], MAX_ITER, TOLERANCE, schedule
        )
        is_match, permutations = _match_mode(mode[0], solutions[remaining], n)
        is_match &= ~_is_degenerate(mode, n) & (log_posteriors[remaining] <= log_posterior + 1e-6)
        match_count = int(is_match.sum())
        solutions[remaining[is_match]] = permute(
            np.broadcast_to(mode, (match_count, k, mode.shape[2])),
            permutations[is_match].argsort(axis=1),
        )
        log_posteriors[remaining[is_match]] = log_posterior
        remaining, miss_count = (
            remaining[~is_match],
            miss_count + (match_count < 0.02 * len(remaining) + 1),
        )
    if len(remaining):
        solutions[remaining], log_posteriors[remaining], *_ = problem.run_em(
            solutions[remaining], MAX_ITER, TOLERANCE, schedule
        )
    return solutions, log_posteriors


def _maximise_degenerate(problem: Problem, mixtures: Floats, schedule: Schedule) -> float:
    """The largest log posterior with a zero weight or two equal components; ECM preserves both."""
    starts, rng = list[Floats](), np.random.default_rng(0)
    for mixture in mixtures:
        for j in range(len(mixture)) if len(starts) < 2 else rng.choice(len(mixture), 1):
            emptied, tied = mixture.copy(), mixture.copy()
            emptied[j, 0] = 0
            emptied[:, 0] /= emptied[:, 0].sum()
            distances = np.sum((mixture[:, 1:] - mixture[j, 1:]) ** 2, axis=1)
            pair = [j, np.argmin(np.where(np.arange(len(mixture)) == j, np.inf, distances))]
            tied[pair] = mixture[pair].mean(axis=0)
            starts += [emptied, tied]
    solutions, log_posteriors, *_ = problem.run_em(np.array(starts), MAX_ITER, 1e-3, schedule)
    return float(
        problem.run_em(solutions[np.argsort(-log_posteriors)[:4]], MAX_ITER, 1e-8, schedule)[
            1
        ].max()
    )


def label_by_modes(draws: Draws, schedule: Schedule) -> tuple[Indices, dict[str, Any]]:
    if draws.data is None:
        raise ValueError(
            "Posterior modes need the data. Pass data= to Draws.from_arrays, or use "
            'method="normal-likelihood".'
        )
    problem, n = Problem.from_data(draws.data, draws.weights.shape[1], draws.prior), len(draws.data)
    packed = problem.standardise(draws.weights, draws.means, draws.covariances)
    solutions, log_posteriors = _find_limits(problem, packed, schedule)
    degenerate = _is_degenerate(solutions, n) | (log_posteriors == -np.inf)
    best = int(
        np.argmax(
            log_posteriors if degenerate.all() else np.where(degenerate, -np.inf, log_posteriors)
        )
    )
    reference = solutions[best][np.argsort(solutions[best, :, 1], kind="stable")]

    # The labels of a degenerate mode are not identified, so there the draw itself is aligned.
    model, aligned = problem.create_model(), np.where(degenerate[:, None, None], packed, solutions)
    probabilities = model.compute_responsibilities(reference)
    chunks = schedule.chunks(len(packed), problem.seconds_per_pass)
    permutations = solve_assignments(
        -np.concatenate([model.compute_agreements(aligned[part], probabilities) for part in chunks])
    )
    maximal = np.abs(log_posteriors - log_posteriors[best]) < 1e-4
    modes = np.where(degenerate, "degenerate", np.where(maximal, "maximal", "minor"))
    credibility = 1.0
    if problem.n_components > 1:
        mixtures = np.concatenate([reference[None], packed[:: max(len(packed) // 20, 1)]])
        threshold = max(
            _maximise_degenerate(problem, mixtures, schedule),
            log_posteriors.max(where=degenerate, initial=-np.inf),
        )
        credibility = float(np.mean(problem.run_em(packed, 0, 0, schedule)[1] > threshold))
    return permutations, {"modes": modes, "credibility": credibility}
