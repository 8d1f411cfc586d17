"""Sample the posterior of a mixture."""

from functools import partial
from typing import Any

import numpy as np

from fastrobust._utils.options import check_count, check_flag, draw_recorded_seed, draw_seed
from fastrobust._utils.parallel import SERIAL, Schedule, check_memory
from fastrobust._utils.types import Floats, Seed
from fastrobust.mixture.draws import Draws
from fastrobust.mixture.problem import Prior, Problem, read_problem
from fastrobust.mixture.starts import draw_starts, draw_subsample


def _run_chain(
    problem: Problem, burn_in: int, n_draws: int, thin: int, permute: bool, seed: list[int]
) -> Floats:
    rng = np.random.default_rng(seed)
    subsample = draw_subsample(problem, rng)
    starts = draw_starts(subsample, 6 + 2 * problem.n_components, rng)
    # An outlier needs its own component, which the chain would be slow to give it.
    has_outliers = np.abs(problem.columns).max() > 1
    starts, log_posteriors, *_ = (problem if has_outliers else subsample).run_em(
        starts, 15, 1e-2, SERIAL
    )
    return problem.create_model().sample_posterior(
        starts[log_posteriors.argmax()], burn_in, n_draws, thin, permute, draw_seed(rng)
    )


def gibbs(
    x: Any,
    n_components: int,
    *,
    n_draws: int = 2000,
    burn_in: int = 500,
    thin: int = 1,
    n_chains: int = 1,
    prior: Prior | None = None,
    permute: bool = False,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Draws:
    """Sample the posterior of a Gaussian mixture.

    A sweep draws each row's component, and then the weights, the means and the precisions from
    their conditional distributions.

    Parameters
    ----------
    x
        The data, of shape (n,) or (n, d).
    n_components
        The number of components K.
    n_draws, burn_in, thin, n_chains
        Each chain discards `burn_in` sweeps, and then keeps `n_draws`: one from every `thin`.
    prior
        By default `Prior()`, which is scaled to the data.
    permute
        Shuffle the labels after each sweep, so that all K! copies of the posterior are visited.
    rng
        What `numpy.random.default_rng` takes. None draws fresh entropy, which is kept as `seed`.
    workers, progress
        As for `fr.fit_batch`. Chains run in parallel.

    Returns
    -------
    Draws

    References
    ----------
    Diebolt, J. and Robert, C. P. (1994). Estimation of finite mixture distributions through
    Bayesian sampling. Journal of the Royal Statistical Society B 56, 363-375.

    Examples
    --------
    >>> fr.mixture.gibbs(fr.datasets.load("galaxy")["velocity"], 3, n_draws=100, n_chains=2, rng=0)
    <Draws: 200 draws of 3 components in 1 dimensions>
    """
    for name, value in ("n_draws", n_draws), ("thin", thin), ("n_chains", n_chains):
        check_count(name, value)
    check_count("burn_in", burn_in, 0)
    check_flag("permute", permute)
    schedule, prior = Schedule(workers, None, progress).checked(), prior or Prior()
    data, problem = read_problem(x, n_components, prior)
    check_memory(3 * n_chains * n_draws * n_components * (data.shape[1] + 1) ** 2, "The draws")
    seed, rng = draw_recorded_seed(rng)
    run = partial(_run_chain, problem, burn_in, n_draws, thin, permute)
    seconds = n_chains * (burn_in + n_draws * thin) * problem.seconds_per_pass
    tasks = (partial(run, [seed, chain]) for chain in range(n_chains))
    packed = np.concatenate(list(schedule.run(tasks, n_chains, seconds)))
    if not np.isfinite(packed).all():
        raise ValueError("A covariance became singular. Give the prior a larger rate.")
    weights, means, covariances = problem.restore(packed)
    return Draws(
        weights=weights, means=means, covariances=covariances, data=data, prior=prior,
        n_chains=n_chains, seed=rng,
    )  # fmt: skip
