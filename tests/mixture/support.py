"""Data and reference formulas for the tests of mixtures."""

import numpy as np
from scipy import stats

import fastrobust as fr

(GALAXY,), (ACIDITY,) = (fr.datasets.load(name).values() for name in ("galaxy", "acidity"))


def compute_densities(x, weights, means, covariances):
    parts = zip(weights, means, covariances, strict=True)
    return np.column_stack([w * stats.multivariate_normal(m, c).pdf(x) for w, m, c in parts])


def make_clusters(k, d, n=100, seed=0):
    rng = np.random.default_rng(seed)
    centres = 12 * np.arange(k)[:, None] * np.eye(d)[-1]  # for d > 1, the first means are equal
    return np.concatenate([centre + rng.normal(size=(n, d)) for centre in centres])
