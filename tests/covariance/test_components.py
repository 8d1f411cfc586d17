import numpy as np
import pandas as pd
import pytest
from helpers import assert_close
from matplotlib.figure import Figure
from scipy.linalg import subspace_angles

from fastrobust.covariance import pca


def draw_spiked(n=200, k=8, seed=0):
    """Two strong components, along the first two columns."""
    return np.random.default_rng(seed).normal(size=(n, k)) * np.r_[20, 10, np.ones(k - 2)]


def test_octane(octane):
    fit = pca(octane, 2, h=32)
    assert (fit.outliers + 1).tolist() == [25, 26, 36, 37, 38, 39]
    # rrcov's MCD has other small-sample factors, which scale both eigenvalues alike.
    assert_close(fit.eigenvalues[0] / fit.eigenvalues[1], 0.01304343 / 0.00196057, rtol=1e-5)
    expected = [0.6471, 1.2760, 0.7951, 0.7813, 0.9579, 0.8230]
    assert_close(fit.orthogonal_distances[fit.outliers], expected, 5e-5)


def test_agrees_with_pcahubert(r_cases):
    angles = [
        subspace_angles(pca(X, 2, h=r["pca_h"]).components.T, np.transpose(r["pca_components"]))[0]
        for X, r in r_cases[:9]  # the simulated cases have no distinct second component
    ]
    assert np.median(angles) < 1e-10


def test_consistent_at_the_normal():
    X = draw_spiked(20_000)
    fit = pca(X, 2)
    assert_close(fit.eigenvalues, [400, 100], rtol=0.04)
    assert_close(fit.components, np.eye(2, 8), 0.02)
    assert_close(np.mean(fit.score_distances > fit.score_cutoff), 0.025, 0.005)
    assert_close(np.mean(fit.orthogonal_distances > fit.orthogonal_cutoff), 0.025, 0.005)


@pytest.mark.parametrize("shape", [(200, 8), (50, 300)])
def test_resists_bad_leverage_points_and_is_equivariant(shape):
    X, n_outliers = draw_spiked(*shape), shape[0] // 5
    X[:n_outliers, 1:4] += 100
    fit = pca(X, 2)
    assert set(range(n_outliers)) <= set(fit.outliers)
    assert np.abs(fit.components[:, 2:4]).max() < 0.1
    residuals = X - fit.location - fit.scores @ fit.components
    assert_close(fit.orthogonal_distances, np.linalg.norm(residuals, axis=1), 1e-9)
    assert_close(fit.score_distances**2, fit.scores**2 @ (1 / fit.eigenvalues), 1e-8)
    rotation = np.linalg.qr(draw_spiked(shape[1], shape[1]))[0]
    for changed in X @ rotation, 1e-12 * X, 1e12 * X, X + 1e9:
        assert_close(pca(changed, 2).score_distances, fit.score_distances, 1e-5)
    X[0, 0] = 1e300
    assert_close(pca(X, 2).components, fit.components, 0.03)


def test_columns_in_very_different_units():
    X = draw_spiked(k=3) * [1e-9, 1, 1e9]
    assert_close(np.log10(pca(X, 3).eigenvalues), [18, 2, -15.4], 0.2)


def test_default_number_of_components():
    assert len(pca(draw_spiked() * np.r_[0.6, np.ones(7)]).eigenvalues) == 2
    assert len(pca(draw_spiked() * np.r_[5, np.ones(7)]).eigenvalues) == 1


def test_exact_subspace():
    X = draw_spiked(k=2) @ draw_spiked(2, 6)
    assert not pca(X, 2).orthogonal_distances.any()
    for data, count, message in (X, 3, "span 2"), (np.ones((9, 3)), 1, "span 0"), (X, 7, "1 to 6"):
        with pytest.raises(ValueError, match=message):
            pca(data, count)
    X[:20, 5] += 50
    fit = pca(X, 2)
    assert np.flatnonzero(fit.orthogonal_distances > fit.orthogonal_cutoff).tolist() == [*range(20)]


def test_frames_missing_rows_and_plot():
    frame = pd.DataFrame(draw_spiked(k=3), columns=["a", "b", "c"])
    frame.loc[4, "b"] = np.nan
    fit = pca(frame, 2, missing="drop")
    assert np.flatnonzero(np.isnan(fit.score_distances)).tolist() == [4]
    assert_close(fit.transform(frame[["c", "a", "b"]][5:]), fit.scores[5:], 1e-12)
    assert "of 199 rows are outliers" in repr(fit)
    flagged = fit.plot(Figure().subplots()).lines[1]
    assert_close(flagged.get_ydata(), fit.orthogonal_distances[fit.outliers])
