"""The parametric bootstrap of a mixture."""

from functools import partial
from typing import Literal

import numpy as np

from fastrobust._utils.options import check_choice, check_count, draw_recorded_seed
from fastrobust._utils.parallel import SERIAL, Schedule
from fastrobust._utils.types import Floats, Seed
from fastrobust._utils.warnings import RobustWarning, warn
from fastrobust.mixture.draws import Draws, Relabelled, apply_permutations
from fastrobust.mixture.estimation import Mixture
from fastrobust.mixture.problem import Problem, unpack_mixtures
from fastrobust.mixture.relabelling import labels
from fastrobust.mixture.relabelling.assignment import solve_assignments
from fastrobust.mixture.search import has_collapsed


def _fit_resamples(
    problem: Problem, parameters: Floats, seed: int, part: slice
) -> list[tuple[Floats, Floats]]:
    """For each resample that has a fit: it, and how well its components match the true ones."""
    weights, means, covariances = unpack_mixtures(parameters)
    (d, n), factors, results = problem.columns.shape, np.linalg.cholesky(covariances), []
    for index in range(part.start, part.stop):
        rng = np.random.default_rng([seed, index])
        allocations = np.repeat(
            np.arange(len(weights)), rng.multinomial(n, weights / weights.sum())
        )
        rows = means[allocations] + np.einsum(
            "nij,nj->ni", factors[allocations], rng.standard_normal((n, d))
        )
        resample = problem._replace(columns=rows.T.copy())
        solution, log_posterior, *_ = resample.run_em(parameters[None], 10_000, 1e-9 * n, SERIAL)
        if log_posterior[0] > -np.inf and not has_collapsed(solution, n)[0]:
            indicators = 1.0 * (allocations == np.arange(len(weights))[:, None])
            results.append(
                (solution[0], resample.create_model().compute_agreements(solution, indicators)[0])
            )
    return results


def bootstrap(
    mixture: Mixture,
    *,
    n_resamples: int = 500,
    relabel: Literal["allocations", "normal-likelihood"] = "allocations",
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Relabelled:
    """The parametric bootstrap of a maximum-likelihood fit, with its labels aligned.

    Each resample is simulated from `mixture`, and fitted by EM from its parameters. Resamples in
    which a component collapses are left out.

    Parameters
    ----------
    mixture
        A result of `fit`.
    n_resamples
        The number of simulated samples.
    relabel
        "allocations" uses the known component of each simulated row. For "normal-likelihood", see
        `relabel`.
    rng
        What `numpy.random.default_rng` takes. None draws fresh entropy, which is kept as `seed`.
    workers, progress
        As for `fr.fit_batch`.

    Returns
    -------
    Relabelled

    References
    ----------
    McLachlan, G. J. and Peel, D. (2000). Finite Mixture Models. Wiley.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(np.repeat([0, 8], 100))
    >>> draws = fr.mixture.bootstrap(fr.mixture.fit(x, 2), n_resamples=100, rng=0)
    >>> draws.means.std(axis=0).ravel().round(1)
    array([0.1, 0.1])
    """
    if not isinstance(mixture, Mixture) or mixture.log_posterior is not None:
        raise TypeError(f"mixture must be a result of fr.mixture.fit; got {mixture!r}.")
    check_count("n_resamples", n_resamples, 2)
    check_choice("relabel", relabel, ("allocations", "normal-likelihood"))
    schedule = Schedule(workers, None, progress).checked()
    problem = Problem.from_data(mixture.data, len(mixture.weights), None)
    parameters = problem.standardise(mixture.weights, mixture.means, mixture.covariances)
    seed, rng = draw_recorded_seed(rng)
    run = partial(_fit_resamples, problem, parameters, seed)
    seconds = 2e-4 + 100 * problem.seconds_per_pass
    chunks = schedule.chunks(n_resamples, seconds)
    parts = schedule.run(
        (partial(run, part) for part in chunks), len(chunks), n_resamples * seconds
    )
    results = [result for part in parts for result in part]
    if len(results) < 2:
        raise ValueError("A component collapsed in nearly every resample. Use fewer components.")
    if len(results) < 0.95 * n_resamples:
        warn(
            f"A component collapsed in {n_resamples - len(results)} of {n_resamples} resamples, "
            "which are left out.",
            RobustWarning,
        )
    solutions, agreements = map(np.array, zip(*results, strict=True))
    weights, means, covariances = problem.restore(solutions)
    draws = Draws(
        weights=weights, means=means, covariances=covariances, data=mixture.data, seed=rng
    )
    if relabel == "allocations":
        return apply_permutations(draws, solve_assignments(-agreements))
    return labels.relabel(draws, method=relabel)
