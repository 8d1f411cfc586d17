"""The C-level interface, called as outside code calls it."""

import ctypes
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ALL, make_contaminated_data, parametrize_methods
from numpy.testing import assert_allclose

import fastrobust as fr
from fastrobust import capi
from fastrobust.regression.methods.base import NoFormulaError

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples" / "embedding"
C_TYPES = {"int": ctypes.c_int, "Py_ssize_t": ctypes.c_ssize_t, "double": ctypes.c_double}
C_TYPES["char const *"] = ctypes.c_char_p
METHODS = ALL | {"theil-sen": fr.TheilSen()}


def call_function(name, *arguments):
    api = ctypes.pythonapi
    capsule = ctypes.py_object(capi.__pyx_capi__[name])
    api.PyCapsule_GetName.restype = ctypes.c_char_p
    api.PyCapsule_GetPointer.restype = ctypes.c_void_p
    address = api.PyCapsule_GetPointer(capsule, api.PyCapsule_GetName(capsule))
    signature = (C_TYPES.get(c_type, ctypes.c_void_p) for c_type in capi.get_signature(name))
    return ctypes.CFUNCTYPE(*signature)(address)(
        *(a.ctypes.data if isinstance(a, np.ndarray) else a for a in arguments)
    )


def fit_in_c(method, X, y, weights=None, counts=None, shortfall=0, with_inference=False):
    packed, (n, k) = method if isinstance(method, np.ndarray) else capi.pack(method), X.shape
    size_function = "get_inference_workspace_size" if with_inference else "workspace_size"
    size = call_function(size_function, packed, n, k, 1, weights, counts) - shortfall
    coef, summary, rows = np.empty(k + 1), np.empty(4), np.empty((3, n))
    workspace = np.full(size + 1, np.nan)[1:]
    steps = (stride // 8 for stride in X.strides)
    status = call_function(
        "fit", packed, X, *steps, y, n, k, 1, weights, counts, coef, summary, rows, workspace, size
    )
    return status, coef, summary, rows, workspace


def compute_covariance_in_c(workspace, p, kind="hc2", clusters=None, second_clusters=None, lags=0):
    outputs = np.empty(p), np.empty(p), np.empty((p, p))
    code = capi.COVARIANCE_CODES.get(kind, kind)
    status = call_function(
        "compute_covariance", code, clusters, second_clusters, lags, *outputs, workspace
    )
    return status, *outputs


def create_method_in_c(name, **options):
    method = np.full(capi.METHOD_LENGTH, np.nan)
    status = call_function("create_method", method, name.encode())
    for option, value in options.items():
        if isinstance(value, str):
            status = call_function("set_string_option", method, option.encode(), value.encode())
        else:
            status = call_function("set_number_option", method, option.encode(), value)
    return status, method


def fit_mcd_in_c(X, h=0, shortfall=0, shape=None):
    (n, k), method = X.shape, np.empty(capi.METHOD_LENGTH)
    assert call_function("create_mcd_method", method, *(shape or X.shape), h) == fr.Status.OK
    size = call_function("get_mcd_workspace_size", method) - shortfall
    outputs = np.empty(k), np.empty((k, k)), np.empty(n), np.empty(1)
    steps = (stride // 8 for stride in X.strides)
    workspace = np.full(size + 1, np.nan)[1:]
    return call_function("fit_mcd", method, X, *steps, n, k, *outputs, workspace, size), *outputs


@parametrize_methods(METHODS)
@pytest.mark.parametrize("case", ["plain", "units", "code", "exact", "weights", "large"])
def test_equals_fit(method, case):
    X, y = make_contaminated_data(
        n=5000 if case == "large" else 100, k=1 if method == fr.TheilSen() else 3
    )
    weights = counts = None
    if case == "units":
        X, y = np.asfortranarray(1e-12 * X + 1e-3), 1e12 * y
    elif case == "code":
        y[50] = 9.99e20
    elif case == "exact":
        y = X.sum(axis=1)
    elif case == "weights":
        counts, weights = (
            np.arange(100.0) % 3,
            None if method == fr.TheilSen() else np.arange(100.0),
        )
    fit = fr.fit(X, y, method=method, weights=weights, freq_weights=counts)
    status, coef, summary, rows, _ = fit_in_c(method, X, y, weights, counts)
    assert status == fr.Status.OK
    assert np.array_equal(coef, fit.coef)
    assert summary.tolist() == [fit.scale, fit.objective, fit.n_iter, fit.exact_fit]
    assert np.array_equal(rows, [fit.fitted, fit.residuals, fit.robust_weights])


def test_statuses():
    X, y = make_contaminated_data()
    assert fit_in_c("mm", X, y * np.nan)[0] == fr.Status.NOT_FINITE
    assert fit_in_c("mm", X, y, weights=-y)[0] == fr.Status.BAD_WEIGHTS
    assert fit_in_c("mm", X, y, counts=abs(y))[0] == fr.Status.BAD_WEIGHTS
    assert fit_in_c("mm", X[:4], y)[0] == fit_in_c("mm", X[:0], y)[0] == fr.Status.TOO_FEW_ROWS
    assert fit_in_c("mm", X[:, [0, 0]], y)[0] == fr.Status.COLLINEAR
    assert fit_in_c("ls", X, np.r_[1e300, y[1:]])[0] == fr.Status.TOO_EXTREME
    assert fit_in_c(fr.LTS(h=5), X, y)[0] == fr.Status.BAD_COVERAGE
    assert fit_in_c("theil-sen", X, y)[0] == fr.Status.WRONG_MODEL
    assert fit_in_c(fr.M(max_iter=1), X, y)[0] == fr.Status.NOT_CONVERGED
    assert fit_in_c("mm", X, y, shortfall=1)[0] == fr.Status.SMALL_WORKSPACE
    assert (
        call_function("fit_response", y, np.empty(4), None, None, np.zeros(9999))
        == fr.Status.BAD_ARGUMENT
    )


def test_scales():
    y, out = make_contaminated_data(n=1000)[1], np.empty(1)
    size = call_function("scale_workspace_size", 1000)
    for code, estimator in enumerate([fr.stats.mad, fr.stats.qn, fr.stats.sn, fr.stats.m_scale]):
        assert call_function("scale", code, y, 1000, out, np.empty(size), size) == fr.Status.OK
        assert out[0] == estimator(y)
    assert (
        call_function("scale", 0, y * np.nan, 1000, out, np.empty(size), size)
        == fr.Status.NOT_FINITE
    )


@parametrize_methods(METHODS | {"reweighted": fr.LTS(reweight=True)})
@pytest.mark.parametrize("case", ["plain", "weights", "large"])
def test_covariances_equal_those_of_fit(method, case):
    n, k = (3000, 12) if case == "large" else (100, 3)
    X, y = make_contaminated_data(n=n, k=1 if method == fr.TheilSen() else k)
    weights = counts = None
    if case == "weights":
        counts = np.arange(100.0) % 3
        weights = None if method == fr.TheilSen() else np.arange(100.0)
    first, second = np.arange(n) // 9 * -(10**15), np.arange(n) % 7
    first[0] = 1  # with weights, this cluster has none
    status, coef, _, rows, workspace = fit_in_c(method, X, y, weights, counts, with_inference=True)
    options = {"method": method, "weights": weights, "freq_weights": counts}
    fit = fr.fit(X, y, clusters=first, **options)
    two_way_fit = fr.fit(X, y, clusters=np.column_stack([first, second]), **options)
    assert status == fr.Status.OK
    assert np.array_equal(coef, fit.coef)
    assert np.array_equal(rows, [fit.fitted, fit.residuals, fit.robust_weights])

    for kind, expected_fit, arguments in [
        *((kind, fit, {}) for kind in ("hc2", "hc3", "model", "huber", "plain", "sandwich")),
        *((kind, fit, {"clusters": first}) for kind in ("cr2", "cluster")),
        ("cr2", two_way_fit, {"clusters": first, "second_clusters": second}),
        ("hac", fit, {"lags": 4}),
    ]:
        status, stderr, df, covariance = compute_covariance_in_c(
            workspace, len(coef), kind, **arguments
        )
        cov = fr.HAC(4) if kind == "hac" else kind
        try:
            expected = expected_fit._get_covariance(cov)
        except ValueError as error:
            has_formula = not isinstance(error, NoFormulaError)
            assert status == (fr.Status.BAD_ARGUMENT if has_formula else fr.Status.WRONG_MODEL)
            continue
        assert status == fr.Status.OK
        assert_allclose(stderr, expected.stderr, rtol=1e-9)
        assert_allclose(df, expected.df, rtol=1e-9)
        units = np.outer(stderr, stderr)
        assert_allclose(covariance / units, expected_fit.cov(cov) / units, atol=1e-9)


@pytest.mark.parametrize("kind", ["hc2", "model"])
def test_glm_equals_fit_glm(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2))
    y = rng.poisson(np.exp(1 + X[:, 0] / 2)).astype(float)
    expected = fr.fit_glm(X, y, family="poisson", cov=kind)
    status, coef, _, _, workspace = fit_in_c(fr.GLM("poisson"), X, y, with_inference=True)
    assert status == fr.Status.OK
    assert np.array_equal(coef, expected.coef)
    assert_allclose(compute_covariance_in_c(workspace, 3, kind)[1], expected.stderr, rtol=1e-9)


def test_covariance_follows_the_latest_response():
    X, y = make_contaminated_data()
    workspace, coef = fit_in_c("mm", X, y, with_inference=True)[-1], np.empty(4)
    for response in y[::-1].copy(), X.sum(axis=1), y**2:
        assert call_function("fit_response", response, coef, None, None, workspace) == fr.Status.OK
        status, stderr, *_ = compute_covariance_in_c(workspace, 4)
        assert status == fr.Status.OK
        assert np.array_equal(stderr, fr.fit(X, response).stderr)
    call_function("fit_response", y * np.nan, coef, None, None, workspace)
    assert compute_covariance_in_c(workspace, 4)[0] == fr.Status.BAD_ARGUMENT


def test_covariance_statuses():
    X, y = make_contaminated_data(n=100)
    labels = np.arange(100) % 5
    workspace = fit_in_c("huber", X, y, with_inference=True)[-1]
    for arguments in [
        {"kind": -1},
        {"kind": len(capi.COVARIANCE_CODES)},
        {"kind": "cr2"},
        {"clusters": labels},
        {"second_clusters": labels},
        {"lags": 1},
        {"kind": "hac", "lags": -1},
        {"kind": "hac", "lags": 100},
    ]:
        assert compute_covariance_in_c(workspace, 4, **arguments)[0] == fr.Status.BAD_ARGUMENT
    assert compute_covariance_in_c(workspace, 4, "cr2", 0 * labels)[0] == fr.Status.TOO_FEW_ROWS
    assert compute_covariance_in_c(None, 4)[0] == fr.Status.BAD_ARGUMENT
    assert compute_covariance_in_c(fit_in_c("huber", X, y)[-1], 4)[0] == fr.Status.SMALL_WORKSPACE


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("mm", {}, fr.MM()),
        ("mm", {"efficiency": 0.85, "max_iter": 500}, fr.MM(efficiency=0.85, max_iter=500)),
        ("huber", {"tuning": 2, "scale": "proposal2"}, fr.M(loss=fr.Huber(2), scale="proposal2")),
        ("bisquare", {"efficiency": 0.9}, fr.M(loss=fr.Bisquare.from_efficiency(0.9))),
        ("huber", {"loss": "hampel", "a": 1.5}, fr.M(loss=fr.Hampel(a=1.5))),
        ("quantile", {"tau": 0.8}, fr.Quantile(tau=0.8)),
        ("lts", {"h": 80, "reweight": 1}, fr.LTS(h=80, reweight=True)),
        ("lp", {"power": 1.5}, fr.Lp(power=1.5)),
        ("gm", {"kind": "schweppe", "tuning": 2}, fr.GM(kind="schweppe", tuning=2)),
        ("modal", {"bandwidth": np.inf}, fr.Modal(bandwidth=np.inf)),
    ],
)
def test_method_configured_in_c(name, options, expected):
    X, y = make_contaminated_data(n=100)
    status, method = create_method_in_c(name, **options)
    assert status == fr.Status.OK
    assert call_function("get_method_error", method) == b""
    assert np.array_equal(fit_in_c(method, X, y)[1], fr.fit(X, y, method=expected).coef)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("hubert", {"tuning": 2}, "hubert"),
        ("quantile", {"tau": 1.5}, "tau must lie in (0, 1), not 1.5"),
        ("quantile", {"q": 0.3, "tau": 0.3}, "no option 'q'. Its options are: tau."),
        ("huber", {"tuning": np.nan}, "tuning must lie"),
        ("huber", {"tuning": "2"}, "tuning must be a number"),
        ("huber", {"tuning": 2, "efficiency": 0.9}, "not both"),
        ("huber", {"loss": "x" * 5000}, "loss must be"),
        ("lts", {"h": 60.5}, "h must be an integer"),
        ("lts", {"reweight": 2}, "reweight must be"),
    ],
)
def test_invalid_option_invalidates_the_method(name, options, message):
    status, method = create_method_in_c(name, **options)
    assert status == fr.Status.BAD_ARGUMENT
    assert message in call_function("get_method_error", method).decode()
    assert fit_in_c(method, *make_contaminated_data())[0] == fr.Status.BAD_ARGUMENT


def test_options_require_a_method_from_create_method():
    for method in capi.pack("lad"), capi.pack_mcd(50, 2), None:
        assert call_function("set_number_option", method, b"tau", 0.3) == fr.Status.BAD_ARGUMENT


@pytest.mark.parametrize(
    ("n", "k", "h"),
    [(4, 2, 0), (12, 3, 0), (50, 1, 0), (100, 3, 75), (60, 2, 60), (60, 15, 0), (3000, 5, 0)],
)
@pytest.mark.parametrize("case", ["plain", "units", "code"])
def test_mcd_equals_the_python_function(n, k, h, case):
    X = np.random.default_rng(n).standard_t(3, (n, k))
    if case == "units":
        X = np.asfortranarray(X * np.logspace(-12, 12, k) + 1e-9)
    elif case == "code" and k + 2 < n != h:
        X[1, 0] = 9.99e20
    expected = fr.covariance.mcd(X, h=h or None)
    status, location, covariance, distances, cutoff = fit_mcd_in_c(X, h)
    assert status == fr.Status.OK
    assert_allclose(location, expected.location, rtol=1e-12)
    assert_allclose(covariance, expected.covariance, rtol=1e-11)
    assert_allclose(distances, expected.distances, rtol=1e-12)
    assert cutoff == expected.cutoff


def test_mcd_statuses():
    X = np.random.default_rng(0).normal(size=(50, 2))
    assert fit_mcd_in_c(X * [1, np.nan])[0] == fr.Status.NOT_FINITE
    assert fit_mcd_in_c(X[:, [0, 0]])[0] == fr.Status.COLLINEAR
    assert fit_mcd_in_c(np.r_[X[:15], X[15:, [0, 0]]])[0] == fr.Status.COLLINEAR
    assert fit_mcd_in_c(X * 1e200)[0] == fr.Status.TOO_EXTREME
    assert fit_mcd_in_c(X, shortfall=1)[0] == fr.Status.SMALL_WORKSPACE
    assert fit_mcd_in_c(X, shape=(49, 2))[0] == fr.Status.BAD_ARGUMENT
    method = np.empty(capi.METHOD_LENGTH)
    assert call_function("create_mcd_method", method, 50, 2, 10) == fr.Status.BAD_ARGUMENT
    assert call_function("get_method_error", method) == b"h must be from 25 to 50, not 10."
    assert call_function("get_mcd_workspace_size", method) == 0


@pytest.mark.integration
def test_generated_declarations_are_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "tools" / "write_capi.py", tmp_path], check=True)
    for name in "capi.pxd", "fastrobust.h":
        installed = Path(fr.get_include(), "fastrobust", name)
        assert (tmp_path / name).read_text("utf-8") == installed.read_text("utf-8")


def build_and_run(command, directory, shared):
    try:
        flags = capi.get_compiler_flags(shared=shared)
    except FileNotFoundError as error:
        pytest.skip(str(error))
    subprocess.run([*command, "-o", "program", *flags], cwd=directory, check=True)
    host = "import ctypes, sys; sys.exit(ctypes.CDLL('./program').main(0, None))"
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.check_output(
        [sys.executable, "-c", host] if shared else ["./program"],
        cwd=directory,
        env=os.environ | {"PATH": search_path},
        text=True,
        timeout=300,
    )


@pytest.mark.integration
@pytest.mark.parametrize("shared", [False, True])
def test_cpp_example_measures_the_size_of_a_test(tmp_path, shared):
    output = build_and_run(["c++", "-std=c++20", EXAMPLES / "slope_test.cpp"], tmp_path, shared)
    hc2_size, model_size, failure_count = (float(line.split()[-1]) for line in output.splitlines())
    assert 0.04 < hc2_size < 0.065
    assert model_size > 0.1
    assert failure_count == 0


@pytest.mark.integration
@pytest.mark.parametrize("shared", [False, True])
def test_c_translation_units_share_one_initialization(tmp_path, shared):
    (tmp_path / "main.c").write_text("""#include <fastrobust/fastrobust.h>
int print_mad(void);
int main(void) { return fastrobust_initialize(NULL) || fastrobust_initialize(NULL) || print_mad(); }
""")
    (tmp_path / "mad.c").write_text("""#include <fastrobust/fastrobust.h>
int print_mad(void) {
    double x[] = {1, 2, 4, 8, 99}, mad, workspace[9999];
    return fastrobust_scale(FASTROBUST_MAD, x, 5, &mad, workspace, 9999) || !printf("%.17g", mad);
}
""")
    command = ["cc", "-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", "main.c", "mad.c"]
    output = build_and_run(command, tmp_path, shared)
    assert float(output) == fr.stats.mad([1, 2, 4, 8, 99])


@pytest.mark.integration
def test_an_outside_cython_module(tmp_path):
    shutil.copy(EXAMPLES / "cython_loop.pyx", tmp_path)
    check = """
import numpy as np, fastrobust as fr, cython_loop
x, *errors = np.random.default_rng(0).normal(size=(9, 50))
estimates = cython_loop.slopes("mm", x, np.array(errors))
assert np.array_equal(estimates, fr.fit_batch(x, x + errors).coef[:, 1])
"""
    build = """
import fastrobust, setuptools, Cython.Build
modules = Cython.Build.cythonize("cython_loop.pyx", include_path=[fastrobust.get_include()])
setuptools.setup(script_args=["build_ext", "--inplace"], ext_modules=modules)
"""
    for code in build, check:
        subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=os.environ, check=True)


@pytest.mark.integration
def test_numba_through_ctypes():
    estimate_slopes = runpy.run_path(str(EXAMPLES / "numba_ctypes.py"))["estimate_slopes"]
    estimates = estimate_slopes(capi.pack("lad"), np.random.default_rng(0), 50, 2)
    rng = np.random.default_rng(0)
    x = rng.standard_normal(50)
    assert estimates[0] == fr.fit(x, x + rng.standard_t(3, 50), method="lad").coef[1]
