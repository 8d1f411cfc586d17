# The size h of the subset that LTS and LMS fit, and the rows that reweighting retains.

from libc.math cimport floor

from fastrobust._kernels.design.model cimport LTS, Method


cdef inline double resolve_coverage(const Method* method, double n, Py_ssize_t p) noexcept nogil:
    """h, or 0 if it is out of range."""
    cdef double default_h = floor((n + 1) / 2)
    if method.estimator == LTS:
        default_h = floor(n / 2) + (p + 1) // 2
    default_h = max(default_h, p + 1.0)
    cdef double h = method.h if method.h else default_h
    if method.fraction:
        h = max(floor(method.fraction * n + 1e-9), default_h)
    return h if p < h <= n and 2 * h >= n else 0


cdef inline double get_reweighting_cutoff() noexcept nogil:
    """In scales. It retains 97.5% of normal errors."""
    return 2.241402727604947
