"""The functions for numba."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import make_contaminated_data
from numpy.testing import assert_allclose

import fastrobust as fr
from fastrobust import numba as compiled

pytestmark = pytest.mark.integration


def test_fit_converts_its_inputs():
    X, y = make_contaminated_data(n=100)
    X, counts = np.asfortranarray(X, np.float32), np.arange(100) % 3
    result = compiled.fit(compiled.pack("mm"), X, y[::-1], False, y**2, counts)
    expected = fr.fit(X, y[::-1], intercept=False, weights=y**2, freq_weights=counts)
    assert result.status == fr.Status.OK
    for name in result._fields[1:]:
        assert np.array_equal(getattr(result, name), getattr(expected, name)), name

    for method, response, expected_status in [
        (compiled.pack("mm"), (y * np.nan)[::-1], fr.Status.NOT_FINITE),
        (compiled.pack("mm"), y[::-2], fr.Status.BAD_ARGUMENT),
        (compiled.pack_mcd(100, 3), y[::-1], fr.Status.BAD_ARGUMENT),
        (y, y[::-1], fr.Status.BAD_ARGUMENT),
    ]:
        failed = compiled.fit(method, X, response, False, y**2, counts)
        assert failed.status == expected_status
        assert np.isnan([*failed.coef, failed.scale, *failed.residuals]).all()


def test_covariances_equal_those_of_fit():
    X, y = make_contaminated_data(n=100)
    method, labels = compiled.pack("huber"), np.arange(100) % 9
    fit = fr.fit(X, y, method="huber", clusters=labels)
    for cov, options in [
        ("cr2", {"clusters": labels}),
        ("hc3", {"cov": "hc3", "lags": 0}),
        (fr.HAC(3), {"cov": "hac", "lags": 3}),
    ]:
        result = compiled.fit_with_covariance(method, X, y, **options)
        assert result.status == fr.Status.OK
        assert np.array_equal(result.coef, fit.coef)
        assert_allclose(result.cov, fit.cov(cov), rtol=1e-9)
        assert_allclose(result.stderr, fit._get_covariance(cov).stderr, rtol=1e-9)
        assert_allclose(result.df, fit._get_covariance(cov).df, rtol=1e-9)

    result = compiled.fit_with_covariance(compiled.pack("lms"), X, y, clusters=labels)
    assert result.status == fr.Status.WRONG_MODEL
    assert np.isfinite(result.coef).all() and np.isnan(result.stderr).all()
    for options in [
        {"cov": "hc9", "lags": 0},
        {"cov": "cr2", "lags": 0},
        {"cov": "hac"},
        {"clusters": labels[1:]},
        {"clusters": labels / 2},
    ]:
        result = compiled.fit_with_covariance(method, X, y, **options)
        assert result.status == fr.Status.BAD_ARGUMENT
        assert np.isnan(result.stderr).all()


def test_mcd_equals_the_python_function():
    X = np.random.default_rng(0).standard_t(3, (80, 3))
    result, expected = compiled.mcd(compiled.pack_mcd(80, 3, 60), X), fr.covariance.mcd(X, h=60)
    assert result.status == fr.Status.OK
    for name in result._fields[1:]:
        assert_allclose(getattr(result, name), getattr(expected, name), rtol=1e-11)
    assert compiled.mcd(compiled.pack_mcd(81, 3), X).status == fr.Status.BAD_ARGUMENT


@pytest.mark.parametrize("name", ["mad", "qn", "sn", "m_scale"])
def test_scales(name):
    x, estimate_scale = np.random.default_rng(0).normal(size=101), getattr(compiled, name)
    assert estimate_scale(x) == getattr(fr.stats, name)(x)
    assert np.isnan([estimate_scale(x[:0]), estimate_scale(x * np.nan)]).all()


def test_parallel_loop_loads_from_the_cache_in_a_second_process(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "examples" / "embedding" / "numba_loop.py", tmp_path)
    code = """
import numpy as np, fastrobust as fr
from numba_loop import compute_t_statistics, pack
x, y = np.random.default_rng(0).normal(size=(2, 200, 100))
fits = [fr.fit(*sample, method="huber") for sample in zip(x, y)]
expected = [[(fit.coef[1] - 1) / fit.stderr[1], fit._get_covariance().df[1]] for fit in fits]
assert np.array_equal(compute_t_statistics(pack("huber"), x, y).T, expected)
print(compute_t_statistics.stats.cache_hits.total())
"""
    environment = os.environ | {"NUMBA_NUM_THREADS": "2", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-W", "error::UserWarning", "-c", code]
    hit_counts = [
        int(subprocess.check_output(command, cwd=tmp_path, env=environment)) for _ in range(2)
    ]
    assert hit_counts == [0, 1]
