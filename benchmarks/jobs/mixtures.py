"""Mixtures and relabelling."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

import fastrobust as fr

from .job import Data, Job, R
from .regression import Call


def make_clusters(n: int, d: int, k: int) -> Data:
    rng = np.random.default_rng([n, d, k])
    return {"x": rng.normal(size=(n, d)) + 4 / d**0.5 * rng.integers(k, size=(n, 1))}


def prepare_sklearn_em(k: int, x: np.ndarray) -> Call:
    from sklearn.mixture import GaussianMixture

    # The loosest tolerance that reaches the same likelihood.
    return lambda: (
        len(x) * GaussianMixture(k, tol=1e-6, max_iter=1000, random_state=0).fit(x).lower_bound_
    )


def switched_draws(name: str, k: int) -> Data:
    x = (
        make_clusters(1000, 1, k)["x"][:, 0]
        if name == "simulated"
        else next(iter(fr.datasets.load(name).values()))
    )
    draws = fr.mixture.gibbs(x, k, permute=True, rng=0)
    means, variances = draws.means[..., 0], draws.covariances[..., 0, 0]
    p = draws.weights[:, None] * stats.norm.pdf(
        x[:, None], means[:, None], np.sqrt(variances)[:, None]
    )
    return {
        "x": x,
        "w": draws.weights,
        "mu": means,
        "v": variances,
        "p": p / p.sum(axis=2, keepdims=True),
    }


def run_relabel(
    method: str, x: np.ndarray, w: np.ndarray, mu: np.ndarray, v: np.ndarray, **_: Any
) -> Any:
    return fr.mixture.relabel(
        fr.mixture.Draws.from_arrays(w, mu, v, data=x), method=method, workers=1
    )


def agreement(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The fraction of draws labelled alike, up to one renaming of the components."""
    renamings = np.take_along_axis(theirs.argsort(axis=1), ours, axis=1)
    return np.unique(renamings, axis=0, return_counts=True)[1].max() / len(ours)


def have_similar_labels(data: Data, result: Any, theirs: np.ndarray) -> bool:
    return agreement(result.permutations, theirs.reshape(-1, len(result)).T) > 0.8


def jobs() -> Iterator[Job]:
    call = "rnmixGibbs(list(y = x), list(ncomp = 3), list(R = 2000, nprint = 0))"
    answer = (
        "rowMeans(sapply(value$nmix$compdraw[500:2000], function(d) sort(sapply(d, `[[`, 'mu'))))"
    )
    yield Job(
        "Gibbs 1000, 3 components",
        5,
        partial(make_clusters, 1000, 1, 3),
        partial(fr.mixture.gibbs, n_components=3, n_draws=2000, burn_in=0, rng=0),
        {"bayesm": R("bayesm", call, answer)},
        lambda data, draws, means: np.allclose(
            np.sort(draws.means[..., 0]).mean(axis=0), means, atol=0.1
        ),
    )
    for n, d, k in (1000, 1, 3), (10**5, 1, 3), (20_000, 5, 4):
        yield Job(
            f"EM {n}x{d}, {k} components",
            3,
            partial(make_clusters, n, d, k),
            partial(fr.mixture.fit, n_components=k, workers=1),
            {"scikit-learn": partial(prepare_sklearn_em, k)},
            lambda data, fit, theirs: fit.log_likelihood >= theirs - 1e-3,
        )
    peers = {"stephens": R("label.switching", "stephens(p)", "value$permutations")}
    for name, k in ("acidity", 3), ("simulated", 5):
        for method, goal in ("normal-likelihood", 20), ("posterior-mode", 2):
            data, run = partial(switched_draws, name, k), partial(run_relabel, method)
            yield Job(f"Relabel {name}, {method}", goal, data, run, peers, have_similar_labels)
