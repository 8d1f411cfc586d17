import itertools

import numpy as np
import pytest
from helpers import assert_close
from mixture.support import ACIDITY, GALAXY, make_clusters

from fastrobust import mixture
from fastrobust.mixture import Draws
from fastrobust.mixture.relabelling import posterior_mode


def compute_restored_fraction(x, k, method, n_draws=600):
    draws = mixture.gibbs(x, k, n_draws=n_draws, rng=0)
    shuffles = np.random.default_rng(0).permuted(np.tile(np.arange(k), (n_draws, 1)), axis=1)
    arrays = (mixture.permute(a, shuffles) for a in (draws.weights, draws.means, draws.covariances))
    result = mixture.relabel(Draws.from_arrays(*arrays, data=x), method=method)
    labels = mixture.permute(shuffles, result.permutations)
    assert np.array_equal(result.means, mixture.permute(draws.means, labels))
    return np.unique(labels, axis=0, return_counts=True)[1].max() / n_draws


@pytest.mark.parametrize("method", ["posterior-mode", "normal-likelihood"])
@pytest.mark.parametrize(("k", "d"), [*itertools.product([2, 3, 5, 8], [1, 5]), (12, 2)])
def test_permuted_draws_are_restored(method, k, d):
    x = (
        make_clusters(k, d)
        if d != 2
        else np.repeat(np.mgrid[:3, :4].reshape(2, 12).T, 60, axis=0) * 12
        + make_clusters(1, 2, 720)
    )
    assert compute_restored_fraction(x, k, method) >= 0.99


def test_equal_means_break_only_the_order_constraint():
    x = np.random.default_rng(0).normal(size=1200) * np.repeat([1, 5], 600)
    assert compute_restored_fraction(x, 2, "order") < 0.9
    assert compute_restored_fraction(x, 2, "posterior-mode") >= 0.99
    assert compute_restored_fraction(x, 2, "normal-likelihood") >= 0.99


@pytest.mark.parametrize(("x", "k"), [(ACIDITY, 3), (GALAXY, 4), (GALAXY, 6)])
def test_shortcuts_give_the_labels_of_plain_ecm(x, k, monkeypatch):
    draws = mixture.gibbs(x, k, n_draws=800, permute=True, rng=0)
    accelerated = mixture.relabel(draws)
    monkeypatch.setattr(
        posterior_mode,
        "_find_limits",
        lambda problem, starts, s: problem.run_em(starts, 5000, 1e-10, s)[:2],
    )
    plain = mixture.relabel(draws)
    assert np.array_equal(accelerated.permutations, plain.permutations)
    assert np.array_equal(accelerated.modes, plain.modes)


@pytest.mark.parametrize(
    ("x", "k", "maximal", "credibility"),
    [(ACIDITY, 3, 0.8, 0.64), (GALAXY, 3, 0.95, 0.98), (GALAXY, 6, 0.64, 0)],
)
def test_credibility(x, k, maximal, credibility):
    """Against an independent implementation, to within the differences between its chains."""
    result = mixture.relabel(mixture.gibbs(x, k, n_draws=500, thin=60, n_chains=4, rng=0))
    assert_close(
        [np.mean(result.modes == "maximal"), result.credibility], [maximal, credibility], 0.06
    )


@pytest.mark.parametrize("k", [3, 6])
@pytest.mark.parametrize("log_weights", [False, True])
def test_normal_likelihood_is_monotone_and_ignores_units(k, log_weights):
    draws = mixture.gibbs(ACIDITY, k, permute=True, rng=0)
    options = {"method": "normal-likelihood", "log_weights": log_weights}
    result = mixture.relabel(draws, **options)
    assert len(result.criterion) > 1
    assert np.diff(result.criterion).max() <= 1e-6
    rescaled = Draws.from_arrays(draws.weights, 1e12 * draws.means, 1e-6 * draws.covariances)
    assert np.array_equal(mixture.relabel(rescaled, **options).permutations, result.permutations)


@pytest.mark.parametrize("criterion", ["likelihood", "distance"])
def test_known_allocations(criterion):
    rng = np.random.default_rng(0)
    allocations = rng.integers(2, size=(20, 400))
    samples = rng.normal(size=(20, 400)) * np.array([6, 1])[allocations]
    fits = [mixture.fit(sample, 2) for sample in samples]
    draws = Draws.from_arrays(
        *([getattr(f, name) for f in fits] for name in ("weights", "means", "covariances"))
    )
    result = mixture.relabel_by_allocations(draws, samples, allocations, criterion=criterion)
    assert (result.covariances[:, 0] > result.covariances[:, 1]).all()
