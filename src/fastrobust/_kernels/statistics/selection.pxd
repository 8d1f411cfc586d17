from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.workspace cimport Workspace

# Two neighbouring order statistics.
cdef struct OrderStatistics:
    double lower
    double upper

cdef OrderStatistics select(double* x, Py_ssize_t n, Py_ssize_t rank) noexcept nogil
cdef double median(double* x, Py_ssize_t n) noexcept nogil
cdef void sort(double* x, Py_ssize_t n) noexcept nogil
cdef Py_ssize_t select_weighted(
    double* x, double* weights, Py_ssize_t* labels, Py_ssize_t n, double target
) noexcept nogil
cdef OrderStatistics select_magnitude(
    const Matrix* matrix, const double* r, double rank, double guess, Workspace work
) noexcept nogil
cdef double select_signed(
    const Matrix* matrix, const double* r, double rank, Workspace work
) noexcept nogil
cdef double compute_median_magnitude(
    const Matrix* matrix, const double* r, double guess, Workspace work
) noexcept nogil
cdef void mark_smallest_rows(
    const Matrix* matrix, const double* r, double h, OrderStatistics cut, double* weights
) noexcept nogil


cdef inline void sort_small(double* x, Py_ssize_t n) noexcept nogil:
    """Insertion sort, without branches."""
    cdef double value, smaller
    cdef Py_ssize_t i, j
    for i in range(1, n):
        value = x[i]
        for j in range(i):
            smaller = min(x[j], value)
            value = max(x[j], value)
            x[j] = smaller
        x[i] = value
