from libc.stdint cimport uint64_t
from libc.string cimport memset

from fastrobust._kernels.design.model cimport Design
from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.workspace cimport Workspace

cdef enum:
    WITNESS_COUNT = 8

# A direction d in coefficient space for which X @ d is zero, or relatively small, on most rows.
cdef struct Direction:
    const double* coef
    double threshold  # the support is the rows with abs(X @ d) above this
    Py_ssize_t support_size
    Py_ssize_t witnesses[WITNESS_COUNT]  # rows that are evenly spaced over the support

cdef struct DirectionSet:
    Direction* members
    Py_ssize_t size

cdef DirectionSet find_sparse_directions(
    Workspace* work, const Design* design, uint64_t seed
) noexcept nogil
cdef Py_ssize_t find_support_rows(
    const Matrix* matrix, const double* direction, double threshold, double* values,
    Py_ssize_t* rows,
) noexcept nogil
cdef double get_zero_tolerance(const double* direction, Py_ssize_t p) noexcept nogil
cdef Py_ssize_t get_direction_set_size(Py_ssize_t p) noexcept nogil
cdef Py_ssize_t get_direction_scratch_size(Py_ssize_t n, Py_ssize_t p) noexcept nogil


cdef inline void get_input_axis(
    const Design* design, Py_ssize_t j, double* direction
) noexcept nogil:
    """Write the direction d for which X @ d is column j as it was before preconditioning."""
    cdef Py_ssize_t k, p = design.p
    memset(direction, 0, p * sizeof(double))
    direction[j] = 1
    if design.preconditioner != NULL:
        direction[j] /= design.preconditioner[j * p + j]
        for k in range(j):
            direction[k] = design.preconditioner[k * p + j]
