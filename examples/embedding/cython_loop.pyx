"""A simulation loop in another project's Cython code. Build it with `cythonize -i`."""

from fastrobust cimport capi

import numpy as np

from fastrobust.capi import pack

if capi.abi_version() != capi.ABI_VERSION:
    raise ImportError("This module was built against another version of fastrobust.")


def slopes(method, const double[::1] x, const double[:, ::1] errors):
    """The fitted slope of y = x + errors[b], for each b. NaN where a fit fails."""
    cdef const double[::1] packed = pack(method)
    cdef Py_ssize_t b, i, n = len(x)
    cdef Py_ssize_t size = capi.workspace_size(&packed[0], n, 1, True, NULL, NULL)
    cdef double[::1] workspace = np.empty(size), y = np.empty(n)
    cdef double[::1] estimates = np.full(len(errors), np.nan)
    cdef double coef[2]
    if capi.load_design(&packed[0], &x[0], 1, 0, n, 1, True, NULL, NULL, &workspace[0], size):
        raise ValueError("x cannot be used as a design.")
    with nogil:
        for b in range(errors.shape[0]):
            for i in range(n):
                y[i] = x[i] + errors[b, i]
            if capi.fit_response(&y[0], coef, NULL, NULL, &workspace[0]) == capi.OK:
                estimates[b] = coef[1]
    return np.asarray(estimates)
