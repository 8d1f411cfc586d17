"""Correlations of two variables whose extreme values are clipped separately."""

from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.string cimport memcpy

from fastrobust._kernels.primitives.elementary cimport clip
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, allocate
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.selection cimport median, select
from fastrobust._kernels.statistics.univariate cimport Bounds, get_tie_tolerance, partition_tails


cdef bint compute_winsorized_scores(
    double* x, Py_ssize_t n, double trim, double* scratch
) noexcept nogil:
    """Overwrite x with its centred Winsorized values, in arbitrary units. False if all are tied."""
    memcpy(scratch, x, n * sizeof(double))
    cdef Bounds bounds = partition_tails(scratch, n, trim)
    cdef double centre = bounds.lower / 2 + bounds.upper / 2
    cdef double radius = bounds.upper / 2 - bounds.lower / 2
    if not radius > get_tie_tolerance() * fabs(centre):
        return False
    simd.affine_clip(x, 1, n, centre, 1 / radius, 1, x)
    simd.affine_clip(x, 1, n, simd.sum_values(x, NULL, n) / n, 1, INFINITY, x)
    return True


cdef bint compute_bend_scores(double* x, Py_ssize_t n, double beta, double* scratch) noexcept nogil:
    """Overwrite x with clip((x - location) / omega, -1, 1). False if omega is zero.

    omega is the floor((1 - beta) n)-th smallest absolute deviation from the median, and the
    location is one Newton step of Huber's estimator from the median, with its kink at omega.
    """
    cdef Py_ssize_t i
    memcpy(scratch, x, n * sizeof(double))
    cdef double centre = median(scratch, n)
    for i in range(n):
        scratch[i] = fabs(x[i] - centre)
    cdef double omega = select(scratch, n, max(<Py_ssize_t>((1 - beta) * n), 1)).lower
    cdef double tolerance = get_tie_tolerance() * (fabs(centre) + omega)
    if not omega > tolerance:
        return False
    cdef double n_inside = simd.count_within(scratch, NULL, n, omega + tolerance)
    simd.affine_clip(x, 1, n, centre, 1 / omega, 1, scratch)
    cdef double shift = omega * simd.sum_values(scratch, NULL, n) / n_inside
    simd.affine_clip(x, 1, n, centre + shift, 1 / omega, 1, x)
    return True


cdef double compute_correlation(
    CorrelationKind kind, double fraction, double* x, double* y, Py_ssize_t n, Workspace work
) noexcept nogil:
    """The correlation, or NaN if a variable has no spread. It overwrites x and y."""
    cdef double* scratch = allocate(&work, n)
    compute_scores = compute_bend_scores if kind == PERCENTAGE_BEND else compute_winsorized_scores
    if not (compute_scores(x, n, fraction, scratch) and compute_scores(y, n, fraction, scratch)):
        return NAN
    return clip(simd.dot(x, y, n) / sqrt(simd.dot(x, x, n) * simd.dot(y, y, n)), 1.0)


cdef Py_ssize_t get_correlation_size(Py_ssize_t n) noexcept nogil:
    return n + PADDING_RESERVE
