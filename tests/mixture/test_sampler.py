import numpy as np
import pytest
from helpers import assert_close
from mixture.support import GALAXY
from scipy import stats

from fastrobust import mixture
from fastrobust.mixture import Draws, Prior


@pytest.mark.simulation
@pytest.mark.parametrize("d", [1, 2])
def test_simulation_based_calibration(d):
    """A truth drawn from the prior has a uniform rank among the draws from its posterior."""
    rng, rate = np.random.default_rng(0), np.eye(d) + 0.5
    prior = Prior(concentration=2, mean=1, mean_precision=0.5, shape=3, rate=rate)

    def compute_invariants(weights, means, covariances):
        values = [
            weights,
            means[..., 0],
            means[..., -1] ** 2,
            np.log(covariances[..., 0, 0]),
            covariances[..., 0, -1],
        ]
        return np.stack(
            [np.sum(weights * v, axis=-1) for v in values] + [means[..., 0].max(axis=-1)], axis=-1
        )

    ranks = []
    for _ in range(1000):
        weights, means = rng.dirichlet([2, 2]), rng.normal(1, 2**0.5, (2, d))
        covariances = np.reshape(stats.invwishart(6, 2 * rate).rvs(2, rng), (2, d, d))
        x = [
            rng.multivariate_normal(means[k], covariances[k]) for k in rng.choice(2, 12, p=weights)
        ]
        draws = mixture.gibbs(x, 2, n_draws=9, burn_in=60, thin=20, prior=prior, rng=rng)
        below = compute_invariants(
            draws.weights, draws.means, draws.covariances
        ) < compute_invariants(weights, means, covariances)
        ranks.append(below.sum(axis=0))
    for column in np.transpose(ranks):
        assert stats.chisquare(np.bincount(column, minlength=10)).pvalue > 0.001


def test_chains_seeds_and_export():
    draws = mixture.gibbs(GALAXY, 3, n_draws=50, n_chains=4, permute=True)
    repeated = mixture.gibbs(
        GALAXY, 3, n_draws=50, n_chains=4, permute=True, rng=draws.seed, workers=1
    )
    assert np.array_equal(draws.covariances, repeated.covariances)
    exported = draws.to_dict()
    assert exported["covariances"].shape == (4, 50, 3, 1, 1)
    restored = Draws.from_arrays(
        exported["weights"], exported["means"][..., 0], exported["covariances"][..., 0, 0]
    )
    assert restored.n_chains == 4
    assert np.array_equal(restored.means, draws.means)
    assert_close(
        mixture.relabel(restored, method="order").summary()["mean"][1::3], [9.7, 21.4, 32], 3
    )
    with pytest.raises(ValueError, match="need the data"):
        mixture.relabel(restored)
