from libc.stdint cimport uint64_t

from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.workspace cimport Workspace
from fastrobust._kernels.search.multistart cimport Criterion

cdef Criterion create_ellipsoid_criterion(
    bint by_volume, double coverage, Py_ssize_t q
) noexcept nogil
cdef bint factor_ellipsoid(double* gram, Py_ssize_t q) noexcept nogil
cdef bint fit_ellipsoid(
    const Matrix* matrix, const double* weights, double* factor
) noexcept nogil
cdef void find_distances(
    const Matrix* matrix, const double* factor, double* distances, Workspace work
) noexcept nogil
cdef void find_support(
    const Matrix* matrix, bint by_volume, double h, uint64_t seed, double* support, double* weights,
    Workspace work,
) noexcept nogil
cdef Py_ssize_t get_support_size(
    Py_ssize_t n, Py_ssize_t q, bint counted, int workers
) noexcept nogil
