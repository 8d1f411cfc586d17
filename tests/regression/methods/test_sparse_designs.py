"""High-breakdown fits on designs whose rare groups a subsample would miss."""

import numpy as np
import pytest
from helpers import HIGH_BREAKDOWN, assert_close, ignore_exact_fits, parametrize_methods
from sparse_samples import KINDS, SHIFT, is_wrong, make_sample

import fastrobust as fr

pytestmark = pytest.mark.filterwarnings("ignore::fastrobust.WeakSupportWarning")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ["mm", "lts", "lms"])
def test_rare_groups_resist_outliers(method, kind):
    X, y, mean, clean_members = make_sample(kind, 10_000, 50, np.random.default_rng(0), 0.25)
    assert not is_wrong(fr.fit(X, y, method=method).fitted, mean, clean_members)


@parametrize_methods({**HIGH_BREAKDOWN, "mode": fr.Modal(target="mode"), "gm": fr.GM()})
def test_every_search_resists_outliers_in_sparse_columns(method):
    X, y, mean, clean_members = make_sample("numeric", 20_000, 30, np.random.default_rng(1), 0.2)
    assert not is_wrong(fr.fit(X, y, method=method).fitted, mean, clean_members)


@pytest.mark.parametrize("method", ["mm", "lts"])
def test_many_levels_with_bad_leverage_points(method):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=3600), np.eye(120).repeat(30, axis=0)[:, 1:]])
    mean = X @ np.r_[2, rng.normal(0, 10, 119)]
    is_outlier = rng.random(3600) < 0.15
    X[is_outlier, 0] += 10
    fit = fr.fit(X, mean + rng.normal(size=3600), method=method)
    assert_close(fit.fitted[~is_outlier], mean[~is_outlier], SHIFT / 4)


@pytest.mark.parametrize("method", ["s", "lts"])
def test_frequency_weights_decide_a_rare_level(method):
    """Outliers are the majority of each rare level's distinct rows, but not of its copies."""
    X, y, mean, clean_members = make_sample("levels", 5000, 30, np.random.default_rng(2), 0)
    is_rare = clean_members.any(axis=1)
    is_outlier = is_rare & (np.arange(5000) % 3 > 0)
    counts = np.select([is_outlier, is_rare], [1, 8], 200)
    fit = fr.fit(X, y + SHIFT * is_outlier, method=method, freq_weights=counts)
    assert not is_wrong(fit.fitted, mean, clean_members)


@pytest.mark.parametrize("method", ["mm", "lts"])
@ignore_exact_fits
def test_an_exact_fit_includes_the_rare_levels(method):
    X, y, mean, _ = make_sample("reference", 20_000, 30, np.random.default_rng(3), 0.25)
    fit = fr.fit(X, np.where(y - mean > SHIFT / 2, y, mean), method=method)
    assert fit.exact_fit
    assert_close(fit.fitted, mean, 1e-9)
