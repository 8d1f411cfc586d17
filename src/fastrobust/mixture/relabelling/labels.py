"""Undo label switching."""

from typing import Any, Literal

import numpy as np

from fastrobust._utils.arrays import as_floats
from fastrobust._utils.options import check_choice, check_flag
from fastrobust._utils.parallel import Schedule
from fastrobust.mixture.draws import Draws, Relabelled, apply_permutations
from fastrobust.mixture.problem import Problem, read_data
from fastrobust.mixture.relabelling.assignment import solve_assignments
from fastrobust.mixture.relabelling.normal_likelihood import label_by_likelihood
from fastrobust.mixture.relabelling.posterior_mode import label_by_modes


def _check_draws(draws: object) -> None:
    if not isinstance(draws, Draws):
        raise TypeError(
            f"draws must come from gibbs or Draws.from_arrays; got {type(draws).__name__}."
        )


def relabel(
    draws: Draws,
    *,
    method: Literal["posterior-mode", "normal-likelihood", "order"] = "posterior-mode",
    by: str | None = None,
    log_weights: bool = False,
    workers: int | None = None,
    progress: bool | None = None,
) -> Relabelled:
    """Permute the components of each draw so that their labels agree.

    Parameters
    ----------
    draws
        From `gibbs`, or from `Draws.from_arrays`.
    method
        "posterior-mode" runs ECM from each draw, and needs the data. "normal-likelihood" is much
        quicker, and also serves bootstrap and simulation estimates. "order" sorts the components,
        and fails where they overlap in what they are sorted by.
    by
        For "order": a parameter, named as in `Draws.summary`. By default, the first mean.
    log_weights
        For "normal-likelihood": use centred log weights, which helps when some are small.
    workers, progress
        As for `fr.fit_batch`.

    Returns
    -------
    Relabelled

    References
    ----------
    Yao, W. and Lindsay, B. G. (2009). Bayesian mixture labeling by highest posterior density.
    Journal of the American Statistical Association 104, 758-767.

    Examples
    --------
    >>> velocity = fr.datasets.load("galaxy")["velocity"]
    >>> draws = fr.mixture.gibbs(velocity, 3, n_draws=200, permute=True, rng=0)
    >>> np.median(fr.mixture.relabel(draws).means, axis=0)[:2, 0].round()
    array([10., 21.])
    """
    _check_draws(draws)
    check_choice("method", method, ("posterior-mode", "normal-likelihood", "order"))
    check_flag("log_weights", log_weights)
    schedule = Schedule(workers, None, progress).checked()
    if (by is not None and method != "order") or (log_weights and method != "normal-likelihood"):
        raise ValueError('by applies only to "order", and log_weights only to "normal-likelihood".')
    if method == "order":
        parameters = draws._get_parameters()
        by = by or list(parameters)[1]
        check_choice("by", by, parameters)
        return apply_permutations(draws, parameters[by].argsort(axis=1, kind="stable"))
    if method == "posterior-mode":
        permutations, extras = label_by_modes(draws, schedule)
    else:
        permutations, extras = label_by_likelihood(draws, log_weights)
    return apply_permutations(draws, permutations, **extras)


def relabel_by_allocations(
    draws: Draws,
    samples: Any,
    allocations: Any,
    *,
    criterion: Literal["likelihood", "distance"] = "likelihood",
) -> Relabelled:
    """Label estimates from simulated samples by the components known to have generated each row.

    Parameters
    ----------
    draws
        One estimate for each sample.
    samples, allocations
        `samples[t]` holds the data of estimate t, and `allocations[t]` each row's component.
    criterion
        Maximise the complete-data "likelihood", or minimise the squared "distance" between the
        allocations and the membership probabilities.

    Returns
    -------
    Relabelled

    References
    ----------
    Yao, W. (2015). Label switching and its solutions for frequentist mixture models. Journal of
    Statistical Computation and Simulation 85, 1000-1012.

    Examples
    --------
    >>> estimate = fr.mixture.Draws.from_arrays([[0.5, 0.5]], [[9, 0]], [[1, 1]])
    >>> fr.mixture.relabel_by_allocations(estimate, [[-1, 1, 8, 10]], [[0, 0, 1, 1]]).permutations
    array([[1, 0]])
    """
    _check_draws(draws)
    check_choice("criterion", criterion, ("likelihood", "distance"))
    (count, k, d), costs = draws.means.shape, []
    if not len(samples) == len(allocations) == count:
        raise ValueError(f"samples and allocations must each have an entry for all {count} draws.")
    for t in range(count):
        problem = Problem.from_data(read_data(samples[t]), k, None)
        indicators = 1.0 * (as_floats(allocations[t], "allocations") == np.arange(k)[:, None])
        if problem.columns.shape != (d, indicators.shape[1]) or not indicators.any(axis=0).all():
            raise ValueError(
                f"Sample {t} needs {d} columns, and an allocation from 0 to {k - 1} for each row."
            )
        packed = problem.standardise(draws.weights[t], draws.means[t], draws.covariances[t])
        if criterion == "likelihood":
            costs.append(-problem.create_model().compute_agreements(packed[None], indicators)[0])
        else:
            costs.append(-indicators @ problem.create_model().compute_responsibilities(packed).T)
    return apply_permutations(draws, solve_assignments(np.array(costs)))
