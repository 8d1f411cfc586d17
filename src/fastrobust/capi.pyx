"""Entry points for other compiled code. capi.pxd declares them, and _capi/ defines them."""

from cpython.pycapsule cimport PyCapsule_GetName
from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from fastrobust._kernels.bindings.methods cimport MethodConfig
from fastrobust._kernels.covariance.moments cimport StridedMatrix
from fastrobust._kernels.covariance.reweighting cimport (
    Ellipsoid, McdConstants, estimate_mcd, get_mcd_size,
)
from fastrobust._kernels.design cimport model
from fastrobust._kernels.design.loading cimport get_design_size, get_input_row, load_predictors
from fastrobust._kernels.design.model cimport Design
from fastrobust._kernels.inference cimport request as requests
from fastrobust._kernels.inference.request cimport (
    Clustering, CovarianceKind, CovarianceRequest, CovarianceResult, FitState, is_clustered,
)
from fastrobust._kernels.primitives.loss_functions cimport BISQUARE, Loss
from fastrobust._kernels.regression cimport linear, standard_errors as inference
from fastrobust._kernels.runtime.workspace cimport (
    PADDING_RESERVE, Workspace, allocate, allocate_indices, create_workspace,
)
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.univariate cimport (
    Statistic, StatisticKind, evaluate, get_statistic_size,
)

import json
import re
import sys
import sysconfig
from pathlib import Path

import numpy as np

from fastrobust._utils.arrays import MAX_ROWS
from fastrobust._utils.options import check_count
from fastrobust.covariance.ellipsoids import _choose_subset_size
from fastrobust.covariance.moments import CUTOFF_PROBABILITY, compute_consistency_factor, get_cutoff
from fastrobust.covariance.small_sample import get_small_sample_factors
from fastrobust.losses import get_resistant_bisquare
from fastrobust.regression.methods.configuration import build_method
from fastrobust.regression.methods.registry import as_method

# They mark memory that this version of the library has written.
cdef double MAGIC_NUMBER = 7.25e77 * ABI_VERSION
cdef double MCD_MAGIC_NUMBER = 2 * MAGIC_NUMBER
cdef double ERROR_MAGIC_NUMBER = 3 * MAGIC_NUMBER

include "_capi/methods.pxi"
include "_capi/regression.pxi"
include "_capi/inference.pxi"
include "_capi/dispersion.pxi"

# The constants of capi.pxd, for fastrobust.numba.
COVARIANCE_CODES = {
    "hc2": COV_HC2, "hc3": COV_HC3, "cr2": COV_CR2, "hac": COV_HAC, "model": COV_MODEL,
    "huber": COV_HUBER, "plain": COV_PLAIN, "sandwich": COV_SANDWICH, "cluster": COV_CLUSTER,
}
SCALE_CODES = {"mad": MAD, "qn": QN, "sn": SN, "m_scale": M_SCALE}
SUMMARY_INDICES = {"scale": SCALE, "objective": OBJECTIVE, "n_iter": N_ITER, "exact_fit": EXACT_FIT}
METHOD_LENGTH = METHOD_SIZE


cdef int abi_version() noexcept nogil:
    return ABI_VERSION


def get_signature(name):
    """The C types of the result and of the parameters of a function in capi.pxd."""
    signature = decode_string(PyCapsule_GetName(sys.modules[__name__].__pyx_capi__[name]))
    return [c_type.strip() for c_type in re.findall(r"[^(),]+", signature)]


def get_compiler_flags(*, shared=False):
    """The flags with which GCC or Clang builds code that includes <fastrobust/fastrobust.h>.

    Parameters
    ----------
    shared : bool
        If False, build an executable, which links to this Python's shared libpython. If True,
        build a shared library for a Python process to load, which needs no libpython.

    Returns
    -------
    list of str
        They belong after the source files.

    Raises
    ------
    FileNotFoundError
        If `shared` is False and this Python has no shared libpython.

    Examples
    --------
    >>> "-shared" in fr.capi.get_compiler_flags(shared=True)
    True
    """
    from fastrobust import get_include

    flags = [f"-I{get_include()}", f"-I{sysconfig.get_path('include')}", "-pthread"]
    if shared:
        undefined_symbols = ["-Wl,-undefined,dynamic_lookup"] if sys.platform == "darwin" else []
        return [*flags, "-shared", "-fPIC", *undefined_symbols]
    directory = Path(sysconfig.get_config_var("LIBDIR"))
    name = f"python{sysconfig.get_config_var('LDVERSION')}"
    if not any((directory / f"lib{name}.{suffix}").exists() for suffix in ("so", "dylib")):
        raise FileNotFoundError(
            f"An executable must link to a shared lib{name}, and {directory} has none. Install it, "
            "or pass shared=True to build a library that Python loads."
        )
    return [*flags, f"-L{directory}", f"-Wl,-rpath,{directory}", f"-l{name}"]
