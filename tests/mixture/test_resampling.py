import numpy as np
import pytest
from helpers import assert_close
from mixture.support import make_clusters

from fastrobust import mixture


@pytest.mark.parametrize("relabel", ["allocations", "normal-likelihood"])
def test_bootstrap_of_separate_components(relabel):
    fit = mixture.fit(make_clusters(2, 1, 200), 2)
    boot = mixture.bootstrap(fit, n_resamples=400, relabel=relabel, rng=0)
    assert_close(boot.means.std(axis=0)[:, 0], np.sqrt(fit.covariances.ravel() / 200), rtol=0.12)
    assert_close(boot.weights.std(axis=0), 0.025, rtol=0.12)
