from fastrobust._kernels.primitives.matrix cimport Matrix, get_matrix_size
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace
from fastrobust._kernels.solvers.simplex cimport get_pivoting_size, get_simplex_size

cdef int fit_minimax(
    const Matrix* matrix, const double* included, double* coef, double* r, Workspace work
) noexcept nogil


cdef inline Py_ssize_t get_max_constraint_count(Py_ssize_t p) noexcept nogil:
    return 24 * (p + 2)


cdef inline Py_ssize_t get_minimax_size(Py_ssize_t n, Py_ssize_t p) noexcept nogil:
    cdef Py_ssize_t m = get_max_constraint_count(p)
    return (
        2 * n + get_matrix_size(m, p + 3) + get_simplex_size(m, p + 1)
        + get_pivoting_size(m, p + 1) + 2 * PADDING_RESERVE
    )
