"""Imports, threads and memory."""

import multiprocessing
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import ALL, make_contaminated_data, parametrize_methods, run_python

import fastrobust as fr
from fastrobust._kernels import simd
from fastrobust.regression.data import RegressionData
from fastrobust.regression.methods.registry import as_method
from fastrobust.regression.single import fit_sample


def test_the_widest_build_is_the_default_and_each_can_be_forced():
    code = "import fastrobust._kernels.simd as k; print(k.loops.__file__)"
    assert f"loops_{simd.AVAILABLE_BUILDS[-1]}" in run_python(code, FASTROBUST_SIMD="").stdout
    for build in simd.AVAILABLE_BUILDS:
        assert f"loops_{build}" in run_python(code, FASTROBUST_SIMD=build).stdout
    assert "cannot run on this machine" in run_python(code, FASTROBUST_SIMD="mmx").stderr


def test_a_default_fit_imports_nothing_heavy():
    code = (
        "import sys, fastrobust as fr; fr.fit(range(9), [1, 3, 2, 5, 4, 7, 6, 9, 8]);"
        "print(*sys.modules)"
    )
    modules = set(run_python(code).stdout.split())
    subpackages = {f"fastrobust.{name}" for name in ("covariance", "inference", "stats")}
    assert "fastrobust" in modules
    assert not modules & {"scipy", "pandas", "matplotlib", "sklearn", *subpackages}


@pytest.mark.integration
@pytest.mark.parametrize(
    "name", ["covariance", "datasets", "diagnostics", "stats", "bootstrap", "fit_glm", "select"]
)
def test_a_lazy_name_is_listed_and_can_be_used_first(name):
    code = f"import fastrobust as fr; print({name!r} in dir(fr), fr.{name}.__name__)"
    assert run_python(code).stdout.split()[0] == "True"


def run_long_fit():
    return fr.fit(*make_contaminated_data(n=2000, k=20), workers=2).coef


def test_calls_from_many_threads():
    with ThreadPoolExecutor(4) as pool:
        results = [pool.submit(run_long_fit) for _ in range(8)]
    assert all(np.array_equal(result.result(), run_long_fit()) for result in results)


def test_a_fit_ends_though_the_system_refuses_a_thread(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    expected = run_long_fit()
    monkeypatch.setattr("threading.Thread.start", refuse)
    assert np.array_equal(run_long_fit(), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_use_threads():
    expected = run_long_fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(run_long_fit).get(60), expected)


@parametrize_methods(ALL)
def test_peak_memory_is_one_design_and_a_few_vectors(method):
    X, y = make_contaminated_data(n=200_000, k=20)
    tracemalloc.start()
    fit_sample(RegressionData(x=X, y=y.copy(), intercept=True), as_method(method), 0, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes + 22 * y.nbytes


@pytest.mark.integration
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("method", ["huber", "mm"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_stored_copy_of_x_replaces_the_working_copy(method, dtype):
    # By resident memory, since from NumPy 2.5 tracemalloc counts an array twice as it shrinks.
    code = f"""
import re, numpy as np, fastrobust as fr
def resident(field):
    return 1024 * int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
rng = np.random.default_rng(0)
X, y = rng.standard_normal((500_000, 20), np.{dtype}), rng.normal(size=500_000)
before = resident("VmRSS")
fr.fit(X, y, method={method!r})
print((resident("VmHWM") - before - 8 * X.size) / y.nbytes)
"""
    assert 0 < float(run_python(code).stdout) < 22
