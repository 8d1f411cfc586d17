from types import SimpleNamespace

import numpy as np
from helpers import assert_close
from mixture.support import GALAXY, compute_densities, make_clusters

import fastrobust as fr
from fastrobust import mixture
from fastrobust.mixture.modes import _MixtureDensity


def test_modes():
    pair = SimpleNamespace(weights=[0.5, 0.5], means=[-1.5, 1.5], covariances=[1, 1])
    found = mixture.find_modes(pair, starts=[-4, 0, 2])  # the second is on the saddle
    assert_close(found.modes.ravel(), [-1.463244, 1.463244], 1e-6)
    assert_close(
        found.density, compute_densities(found.modes, *vars(pair).values()).sum(axis=1), 1e-12
    )
    for found in (
        mixture.find_modes(GALAXY, bandwidth=1),
        mixture.find_modes(fr.smooth.kde(GALAXY, bandwidth=1)),
    ):
        assert_close(found.modes.ravel(), [9.6893, 20.0627, 32.7227], 1e-4)
        assert found.counts.tolist() == [7, 72, 3]
    x = make_clusters(3, 3)
    for found in mixture.find_modes(x, bandwidth=1.5), mixture.find_modes(mixture.fit(x, 3)):
        assert found.counts.tolist() == [100] * 3


def test_modal_em_is_monotone():
    rng = np.random.default_rng(0)
    roots, points = rng.normal(size=(4, 2, 2)), 3 * rng.normal(size=(50, 2))
    density = _MixtureDensity(rng.normal(size=4), rng.normal(size=(4, 2)), roots @ roots.mT)
    for _ in range(20):
        before, points = (
            density.compute_responsibilities(points)[1],
            density.update_points(points, lambda count: None),
        )
        assert (density.compute_responsibilities(points)[1] >= before - 1e-13).all()


def test_progress(capsys):
    mixture.find_modes(GALAXY, bandwidth=1)
    assert not capsys.readouterr().err
    mixture.find_modes(GALAXY, bandwidth=1, progress=True)
    assert "update" in capsys.readouterr().err
