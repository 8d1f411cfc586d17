import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, load_dataset
from oracles import answers
from oracles.cases import regressions
from scipy import stats

import fastrobust as fr

parametrize_estimators = pytest.mark.parametrize("estimate", [fr.covariance.mcd, fr.covariance.mve])


def draw_normal(n=100, k=3, seed=0):
    return np.random.default_rng(seed).normal(size=(n, k))


def compute_log_determinant(rows):
    return np.linalg.slogdet(np.cov(rows.T))[1]


def test_mcd_is_no_worse_than_covmcd():
    gaps = []
    for case, columns in regressions().items():
        X, expected = np.column_stack(columns), answers("classical")[case]["mcd_log_determinants"]
        actual = compute_log_determinant(X[fr.covariance.mcd(X).initial.support])
        assert actual <= max(expected) + 1e-9, case
        gaps.append(actual - np.median(expected))
    assert np.mean(gaps) < 0


@pytest.mark.parametrize("seed", range(20))
def test_mcd_equals_brute_force(seed):
    X = draw_normal(12, 2, seed) ** 3
    best = min(
        compute_log_determinant(X[list(rows)]) for rows in itertools.combinations(range(12), 7)
    )
    assert_close(compute_log_determinant(X[fr.covariance.mcd(X).initial.support]), best, 1e-10)


@pytest.mark.parametrize("seed", range(10))
def test_mve_beats_every_elemental_ellipsoid(seed):
    X = draw_normal(20, 2, seed)

    def compute_log_volume(centre, shape):
        squares = np.einsum("ij,ji->i", X - centre, np.linalg.solve(shape, (X - centre).T))
        return np.linalg.slogdet(shape)[1] + 2 * np.log(np.sort(squares)[10])

    subsets = X[list(itertools.combinations(range(20), 3))]
    raw = fr.covariance.mve(X).initial
    best = min(compute_log_volume(rows.mean(axis=0), np.cov(rows.T)) for rows in subsets)
    assert compute_log_volume(raw.location, raw.covariance) <= best + 1e-3


@parametrize_estimators
def test_hbk(estimate):
    X = load_dataset("hbk")[0]
    fit = estimate(X)
    assert fit.outliers.tolist() == list(range(14))
    centred = X - fit.location
    assert_close(
        fit.distances**2,
        np.sum(centred @ np.linalg.inv(fit.covariance) * centred, axis=1),
        rtol=1e-10,
    )


@parametrize_estimators
def test_consistent_at_the_normal(estimate):
    fit = estimate(draw_normal(50_000))
    assert_close(fit.covariance, np.eye(3), 0.03)
    assert_close(fit.initial.covariance, np.eye(3), 0.12)


@pytest.mark.simulation
@parametrize_estimators
@pytest.mark.parametrize(("n", "k"), [(100, 1), (100, 2), (100, 5), (100, 10), (1000, 4)])
def test_false_outlier_rate(estimate, n, k):
    fits = [estimate(draw_normal(n, k, seed)) for seed in range(30_000 // n)]
    assert 0.02 <= np.mean([len(fit.outliers) / n for fit in fits]) <= 0.031


@parametrize_estimators
def test_units_offsets_and_codes(estimate):
    X = draw_normal(40)
    X[7, 1] = 1000
    expected = estimate(X)
    for changed in (
        X * [1e-12, 1, 1e12],
        X + np.array([1.7e9, 0, 0]),
        X @ [[1, 1, 0], [0, 1e-5, 0], [2, 2, 3]],
    ):
        assert_close(estimate(changed).distances, expected.distances, rtol=1e-5)
    for code in 9.99e20, 1e300:
        X[7, 1] = code
        fit = estimate(X)
        assert_close(fit.covariance, expected.covariance, 1e-9)
        assert np.array_equal(fit.outliers, expected.outliers)


@parametrize_estimators
@pytest.mark.parametrize("n", [100, 5000])
@pytest.mark.parametrize("fraction", [0.55, 0.7, 1])
def test_rows_on_a_plane(estimate, n, fraction):
    X, m = draw_normal(n), int(fraction * n)
    X[:m, 2] = 5 + 2 * X[:m, 0] - 2 * X[:m, 1]
    X[0] = 50, 0, 105
    fit = estimate(X)
    sign = np.sign(fit.hyperplane.offset)
    assert fit.exact_fit
    assert_close(sign * np.append(*fit.hyperplane), np.array([-2, 2, 1, 5]) / 3, 1e-10)
    assert np.array_equal(np.isinf(fit.distances), np.arange(n) >= m)
    assert_close(fit.covariance @ fit.hyperplane.normal, 0, 1e-10)
    assert 0 in fit.outliers


@parametrize_estimators
def test_tied_rows_and_constant_columns(estimate):
    X = draw_normal()
    X[:70] = 1, 2, 3
    fit = estimate(X)
    assert_close(X[:70] @ fit.hyperplane.normal, fit.hyperplane.offset, 1e-12)
    assert_close(fit.location, [1, 2, 3], 1e-12)
    assert fit.outliers.tolist() == list(range(70, 100))
    X = draw_normal()
    X[:, 1] = 4
    assert_close(np.append(*estimate(X).hyperplane), [0, 1, 0, 4], 1e-12)


@parametrize_estimators
def test_options(estimate):
    X = draw_normal(3000, 12)
    assert np.array_equal(estimate(X, workers=1).distances, estimate(X, workers=3).distances)
    X = draw_normal()
    assert estimate(X, h=75).initial.support.sum() == 75
    assert estimate(X, h=100).initial.support.all()
    X[5, 1] = np.nan
    dropped = estimate(X, missing="drop")
    assert_close(np.delete(dropped.distances, 5), estimate(np.delete(X, 5, 0)).distances)
    for invalid, options, message in [
        (X, {}, "row 5, column 1"),
        (draw_normal(4), {}, "at least 5"),
        (draw_normal(), {"h": 20}, "h must be from 50 to 100"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimate(invalid, **options)


@pytest.mark.simulation
@parametrize_estimators
@pytest.mark.parametrize(("n", "k"), [(4, 1), (9, 2), (15, 10)])
def test_small_samples_are_calibrated(estimate, n, k):
    fits = [estimate(draw_normal(n, k, seed)) for seed in range(500 if k < 3 else 80)]
    assert 0.015 <= np.mean([len(fit.outliers) / n for fit in fits]) <= 0.04
    sizes = [np.linalg.det(fit.initial.covariance) ** (1 / k) for fit in fits]
    assert_close(np.mean(sizes), 1, 0.15)


@pytest.mark.parametrize("n", [7, 600])
def test_final_estimate_has_the_moments_of_its_support(n):
    X = draw_normal(n) @ [[1, 1, 0], [0, 1e-3, 0], [2, 2, 3]]
    fit = fr.covariance.mcd(np.asfortranarray(X)[::-1])
    rows = X[::-1][fit.support]
    consistency = 0.975 / stats.chi2.cdf(stats.chi2.ppf(0.975, 3), 5)
    assert_close(fit.location, rows.mean(axis=0), 1e-13)
    assert_close(fit.covariance, consistency * np.cov(rows.T), 1e-12)
    assert_close(fit.correlation, np.corrcoef(rows.T), 1e-12)


def test_batch_equals_single_fits():
    X = np.random.default_rng(0).standard_t(3, (40, 30, 3))
    X[1, :20, 2], X[2, :25], X[30, 4, 1] = 1, 0, np.nan
    batch = fr.covariance.mcd_batch(X, missing="drop", rng=5, workers=3)
    for b, sample in enumerate(X):
        expected = fr.covariance.mcd(sample, missing="drop", rng=5)
        for name in "location", "covariance", "correlation", "distances", "support", "cutoff":
            np.testing.assert_array_equal(getattr(batch, name)[b], getattr(expected, name))
        assert np.array_equal(np.flatnonzero(batch.is_outlier[b]), batch[b].outliers)
    assert np.flatnonzero(batch.exact_fit).tolist() == [1, 2]
    for invalid, message in (X, "missing"), (X[0], "shape"), (X[:3, :4], "at least 5"):
        with pytest.raises(ValueError, match=message):
            fr.covariance.mcd_batch(invalid)


def test_report_names_the_method_and_the_columns():
    frame = pd.DataFrame(draw_normal(50, 2), columns=["height", "<b>"])
    frame.iloc[3] = 100
    fit = fr.covariance.mcd(frame)
    for text in "Minimum covariance determinant (h = 26)", "height", "of 50 rows are outliers: 3":
        assert text in repr(fit)
    assert "&lt;b&gt;" in fit._repr_html_()
