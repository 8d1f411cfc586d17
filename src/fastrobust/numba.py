"""Functions for code that numba compiles. They work under `prange` and with `cache=True`.

Every failure is returned as a `status`, with NaN results. Nothing raises at run time, because numba
discards an exception in a `prange` worker and leaves that worker's remaining iterations undone.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
from llvmlite.binding import add_symbol
from numba import njit, types
from numba.extending import get_cython_function_address, register_jitable

from fastrobust import capi
from fastrobust._kernels.design.model import Status
from fastrobust._utils.types import Floats, Indices
from fastrobust.capi import METHOD_LENGTH, pack, pack_mcd

__all__ = [
    "FitResult", "InferenceResult", "McdResult", "fit", "fit_with_covariance", "m_scale", "mad",
    "mcd", "pack", "pack_mcd", "qn", "sn",
]  # fmt: skip

type CovarianceName = Literal[
    "hc2", "hc3", "cr2", "hac", "model", "huber", "plain", "sandwich", "cluster"
]

_COVARIANCE_NAMES = tuple(capi.COVARIANCE_CODES)
_COVARIANCE_CODES = tuple(capi.COVARIANCE_CODES.values())
_HC2, _CR2, _HAC = (capi.COVARIANCE_CODES[name] for name in ("hc2", "cr2", "hac"))
_BAD_ARGUMENT = int(Status.BAD_ARGUMENT)
_SCALE, _OBJECTIVE, _N_ITER, _EXACT_FIT = (
    capi.SUMMARY_INDICES[name] for name in ("scale", "objective", "n_iter", "exact_fit")
)
_SUMMARY_SIZE = len(capi.SUMMARY_INDICES)
_MAD, _QN, _SN, _M_SCALE = (capi.SCALE_CODES[name] for name in ("mad", "qn", "sn", "m_scale"))


def _declare_function(name: str) -> Any:
    """A function of capi.pxd, linked by name, because numba cannot cache an address."""
    symbol = f"fastrobust_{name}"
    add_symbol(symbol, get_cython_function_address("fastrobust.capi", name))
    signature: list[Any] = [
        types.voidptr if "*" in c_type else {"int": types.intc, "Py_ssize_t": types.intp}[c_type]
        for c_type in capi.get_signature(name)
    ]
    result, *parameters = signature
    return types.ExternalFunction(symbol, result(*parameters))


_get_fit_size = _declare_function("workspace_size")
_get_inference_size = _declare_function("get_inference_workspace_size")
_get_scale_size = _declare_function("scale_workspace_size")
_get_mcd_size = _declare_function("get_mcd_workspace_size")
_fit = _declare_function("fit")
_compute_covariance = _declare_function("compute_covariance")
_scale = _declare_function("scale")
_fit_mcd = _declare_function("fit_mcd")


class FitResult(NamedTuple):
    """The result of `fit`: a value of `fr.Status`, and fields as in `fr.Fit`."""

    status: int
    coef: Floats
    scale: float
    objective: float
    n_iter: int
    exact_fit: bool
    fitted: Floats
    residuals: Floats
    robust_weights: Floats


class InferenceResult(NamedTuple):
    """The result of `fit_with_covariance`. `df` holds each coefficient's degrees of freedom."""

    status: int
    coef: Floats
    scale: float
    stderr: Floats
    df: Floats
    cov: Floats


class McdResult(NamedTuple):
    """The result of `mcd`: a value of `fr.Status`, and fields as in `fr.covariance.Scatter`."""

    status: int
    location: Floats
    covariance: Floats
    distances: Floats
    cutoff: float


@register_jitable
def _get_method_address(method: Floats) -> Any:
    """NULL, which the C functions reject, for an array that cannot be a packed method."""
    is_valid = method.ndim == 1 and method.size == METHOD_LENGTH and method.strides[0] == 8
    return method.ctypes.data if is_valid else np.uintp(0)


@register_jitable
def _read_array(values: Any, dtype: Any) -> Any:
    return np.ascontiguousarray(np.asarray(values, dtype))


@register_jitable
def _read_optional_vector(values: Any, dtype: Any) -> Any:
    """A contiguous vector, which is empty for None."""
    if values is None:
        return np.empty(0, dtype)
    return _read_array(values, dtype).ravel()


@register_jitable
def _count_columns(X: Floats) -> int:
    return X.shape[-1] if X.ndim > 1 else 1


@register_jitable
def _has_length(values: Any, n: int) -> bool:
    """Whether `values` is None or has one value for each of n rows."""
    if values is None:
        return True
    return len(values) == n and values.size == n


@register_jitable
def _are_labels_valid(labels: Any, n: int) -> bool:
    if labels is None:
        return True
    for label in labels.flat:
        if np.int64(label) != label:
            return False
    return _has_length(labels, n)


@register_jitable
def _get_address(array: Any) -> Any:
    """NULL for an empty array. The caller must keep the array alive."""
    return array.ctypes.data if array.size else np.uintp(0)


@register_jitable
def _keep_alive(*arrays: Any) -> None:
    """Numba frees an array after its last use, even if C code still holds its address."""


@register_jitable
def _fit_sample(
    method: Floats,
    X: Floats,
    y: Floats,
    intercept: bool,
    weights: Floats | None,
    freq_weights: Floats | None,
    rows: Floats,
    with_inference: bool,
) -> tuple[int, Floats, Floats, Floats, Any]:
    """Returns the status, coefficients, summary and workspace, and the arrays that it points to."""
    x, response = _read_array(X, np.float64), _read_array(y, np.float64)
    n, k = len(x), _count_columns(x)
    precisions = _read_optional_vector(weights, np.float64)
    counts = _read_optional_vector(freq_weights, np.float64)
    weights_address, counts_address = _get_address(precisions), _get_address(counts)
    method_address, has_intercept = _get_method_address(method), int(bool(intercept))
    if x.ndim > 2 or not (
        _has_length(y, n) and _has_length(weights, n) and _has_length(freq_weights, n)
    ):
        method_address = np.uintp(0)  # `_fit` returns BAD_ARGUMENT, and reads no array
    arguments = method_address, n, k, has_intercept, weights_address, counts_address
    size = _get_inference_size(*arguments) if with_inference else _get_fit_size(*arguments)
    workspace, coef, summary = np.empty(size), np.empty(k + has_intercept), np.zeros(_SUMMARY_SIZE)
    status = _fit(
        method_address, x.ctypes, k, 1, response.ctypes, n, k, has_intercept,
        weights_address, counts_address, coef.ctypes, summary.ctypes, _get_address(rows),
        workspace.ctypes, size,
    )  # fmt: skip
    _keep_alive(method)
    if status > Status.NOT_CONVERGED:
        coef.fill(np.nan)
        rows.fill(np.nan)
        summary[_SCALE] = summary[_OBJECTIVE] = np.nan
    return status, coef, summary, workspace, (x, response, precisions, counts)


@njit(nogil=True)
def fit(
    method: Floats,
    X: Floats,
    y: Floats,
    intercept: bool = True,
    weights: Floats | None = None,
    freq_weights: Floats | None = None,
) -> FitResult:
    """Fit a linear model, as `fr.fit` does with `rng=None`.

    Parameters
    ----------
    method : ndarray
        From `pack`, which is called in Python.
    X : ndarray of shape (n, k) or (n,)
    y : ndarray of shape (n,)
    intercept, weights, freq_weights
        As for `fr.fit`.

    Returns
    -------
    FitResult
        The status is BAD_ARGUMENT if `method` is not from `pack`, or if the lengths differ.

    Examples
    --------
    >>> from fastrobust.numba import fit, pack
    >>> x = np.arange(9.0)
    >>> fit(pack("lad"), x, np.where(x == 4, 99, 1 + 2 * x)).coef.round(6)
    array([1., 2.])
    """
    rows = np.empty((3, len(X)))
    status, coef, summary, _, _ = _fit_sample(
        method, X, y, intercept, weights, freq_weights, rows, False
    )
    return FitResult(
        status, coef, summary[_SCALE], summary[_OBJECTIVE], int(summary[_N_ITER]),
        summary[_EXACT_FIT] > 0, rows[0], rows[1], rows[2],
    )  # fmt: skip


@register_jitable
def _get_covariance_code(name: str | None, has_clusters: bool) -> int:
    """-1, which `_compute_covariance` rejects, for an unknown name."""
    if name is None:
        return _CR2 if has_clusters else _HC2
    for index in range(len(_COVARIANCE_NAMES)):
        if _COVARIANCE_NAMES[index] == name:
            return _COVARIANCE_CODES[index]
    return -1


@njit(nogil=True)
def fit_with_covariance(
    method: Floats,
    X: Floats,
    y: Floats,
    intercept: bool = True,
    weights: Floats | None = None,
    freq_weights: Floats | None = None,
    cov: CovarianceName | None = None,
    clusters: Indices | None = None,
    second_clusters: Indices | None = None,
    lags: int | None = None,
) -> InferenceResult:
    """Fit a linear model, and compute its standard errors, degrees of freedom and covariance.

    Parameters
    ----------
    method, X, y, intercept, weights, freq_weights
        As for `fit`.
    cov : str, optional
        A name that `fr.fit` takes, or "hac". The default is "hc2", or with clusters "cr2".
    clusters, second_clusters : ndarray of shape (n,), optional
        Integer labels, for "cr2" and "cluster". The second array is for two-way clusters.
    lags : int, optional
        The largest lag, which "hac" requires.

    Returns
    -------
    InferenceResult
        If only the covariance fails, `coef` and `scale` are still valid. The status is then
        WRONG_MODEL for a method with no formula, TOO_FEW_ROWS if there is one cluster or too few
        residuals are small, and BAD_ARGUMENT if `cov` is unknown or does not match the method, the
        clusters or the lags.

    Examples
    --------
    >>> from fastrobust.numba import fit_with_covariance, pack
    >>> x, y = np.arange(5.0), np.array([0.0, 2, 1, 4, 3])
    >>> result = fit_with_covariance(pack("ls"), x, y, cov="model")
    >>> result.stderr.round(3), result.df
    (array([0.849, 0.346]), array([3., 3.]))
    """
    n = len(X)
    status, coef, summary, workspace, inputs = _fit_sample(
        method, X, y, intercept, weights, freq_weights, np.empty((3, 0)), True
    )
    if not (_are_labels_valid(clusters, n) and _are_labels_valid(second_clusters, n)):
        status = _BAD_ARGUMENT
    first = _read_optional_vector(clusters, np.int64)
    second = _read_optional_vector(second_clusters, np.int64)
    p = len(coef)
    outputs = np.empty((p + 2, p))
    outputs.fill(np.nan)
    stderr, df, covariance = outputs[0], outputs[1], outputs[2:]
    if status <= Status.NOT_CONVERGED:
        kind = _get_covariance_code(cov, clusters is not None)
        lag_count = (-1 if kind == _HAC else 0) if lags is None else lags
        covariance_status = _compute_covariance(
            kind, _get_address(first), _get_address(second), lag_count, stderr.ctypes, df.ctypes,
            covariance.ctypes, workspace.ctypes,
        )  # fmt: skip
        status = covariance_status or status
    _keep_alive(inputs, first, second)
    return InferenceResult(status, coef, summary[_SCALE], stderr, df, covariance)


@njit(nogil=True)
def mcd(method: Floats, X: Floats) -> McdResult:
    """The reweighted minimum covariance determinant, as `fr.covariance.mcd` with `rng=None`.

    Parameters
    ----------
    method : ndarray
        From `pack_mcd(n, k)`, which is called in Python.
    X : ndarray of shape (n, k) or (n,)

    Returns
    -------
    McdResult
        The status is COLLINEAR if the rows that the estimate uses lie on or near a hyperplane, and
        BAD_ARGUMENT if `method` is for another shape.

    Examples
    --------
    >>> from fastrobust.numba import mcd, pack_mcd
    >>> hbk = fr.datasets.load("hbk")
    >>> X = np.column_stack([hbk["x1"], hbk["x2"], hbk["x3"]])
    >>> result = mcd(pack_mcd(75, 3), X)
    >>> int(np.sum(result.distances > result.cutoff))
    14
    """
    x, n, k = _read_array(X, np.float64), len(X), _count_columns(X)
    method_address = _get_method_address(method) if X.ndim <= 2 else np.uintp(0)
    size = _get_mcd_size(method_address)
    workspace, cutoff = np.empty(size), np.full(1, np.nan)
    location, distances = np.full(k, np.nan), np.full(n, np.nan)
    covariance = np.full((k, k), np.nan)
    status = _fit_mcd(
        method_address, x.ctypes, k, 1, n, k, location.ctypes, covariance.ctypes, distances.ctypes,
        cutoff.ctypes, workspace.ctypes, size,
    )  # fmt: skip
    _keep_alive(method)
    return McdResult(status, location, covariance, distances, cutoff[0])


@register_jitable
def _compute_scale(estimator: int, x: Floats) -> float:
    if x.ndim != 1:
        return np.nan
    values, n = _read_array(x, np.float64), len(x)
    size = _get_scale_size(n)
    workspace, result = np.empty(size), np.full(1, np.nan)
    _scale(estimator, values.ctypes, n, result.ctypes, workspace.ctypes, size)
    return result[0]


@njit(nogil=True)
def mad(x: Floats) -> float:
    """The median absolute deviation of a vector, as `fr.stats.mad` computes it by default.

    It is NaN if `x` is empty, not finite or not one-dimensional.

    Parameters
    ----------
    x : ndarray of shape (n,)
        The sample.

    Returns
    -------
    float

    Examples
    --------
    >>> from fastrobust.numba import mad
    >>> x = np.array([1.0, 2.0, 4.0, 7.0, 50.0])
    >>> bool(np.isclose(mad(x), fr.stats.mad(x)))
    True
    """
    return _compute_scale(_MAD, x)


@njit(nogil=True)
def qn(x: Floats) -> float:
    """The Qn scale of a vector, as `fr.stats.qn` computes it by default.

    It is NaN if `x` is empty, not finite or not one-dimensional.

    Parameters
    ----------
    x : ndarray of shape (n,)
        The sample.

    Returns
    -------
    float

    Examples
    --------
    >>> from fastrobust.numba import qn
    >>> x = np.array([1.0, 2.0, 4.0, 7.0, 50.0])
    >>> bool(np.isclose(qn(x), fr.stats.qn(x)))
    True
    """
    return _compute_scale(_QN, x)


@njit(nogil=True)
def sn(x: Floats) -> float:
    """The Sn scale of a vector, as `fr.stats.sn` computes it by default.

    It is NaN if `x` is empty, not finite or not one-dimensional.

    Parameters
    ----------
    x : ndarray of shape (n,)
        The sample.

    Returns
    -------
    float

    Examples
    --------
    >>> from fastrobust.numba import sn
    >>> x = np.array([1.0, 2.0, 4.0, 7.0, 50.0])
    >>> bool(np.isclose(sn(x), fr.stats.sn(x)))
    True
    """
    return _compute_scale(_SN, x)


@njit(nogil=True)
def m_scale(x: Floats) -> float:
    """The bisquare M-scale of a vector, as `fr.stats.m_scale` computes it by default.

    It is NaN if `x` is empty, not finite or not one-dimensional.

    Parameters
    ----------
    x : ndarray of shape (n,)
        The sample.

    Returns
    -------
    float

    Examples
    --------
    >>> from fastrobust.numba import m_scale
    >>> x = np.array([1.0, 2.0, 4.0, 7.0, 50.0])
    >>> bool(np.isclose(m_scale(x), fr.stats.m_scale(x)))
    True
    """
    return _compute_scale(_M_SCALE, x)
