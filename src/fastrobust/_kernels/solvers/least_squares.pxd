from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs

from fastrobust._kernels.design.model cimport Design, Solution
from fastrobust._kernels.primitives.matrix cimport Matrix, get_column, get_matrix_size
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace

cdef void compute_residuals(const Matrix* matrix, const double* coef, double* r) noexcept nogil
cdef void fit_least_squares(const Design* design, Solution* out, Workspace work) noexcept nogil
cdef void solve_normal_equations(
    const Matrix* matrix, double* system, const double* r, double* step, Workspace work
) noexcept nogil
cdef void apply_weighted_step(
    const Matrix* matrix, const double* weights, const double* r, double* coef, Workspace work
) noexcept nogil
cdef double compute_null_vector(
    const Matrix* matrix, const double* factor, Py_ssize_t j, double* direction, double* slopes
) noexcept nogil
cdef bint fit_null_space(
    const Matrix* matrix, const double* factor, const double* r, double* step, Workspace work
) noexcept nogil
cdef void compute_leverages(
    const Matrix* matrix, Py_ssize_t p, const double* factor, Py_ssize_t stride, double* out,
    Workspace work,
) noexcept nogil


cdef inline double estimate_rounding_error(const Matrix* matrix, const double* coef) noexcept nogil:
    """The rounding error of a typical row's residual. No outlier can inflate it."""
    cdef Py_ssize_t j, k, n = matrix.n_rows
    cdef double size, min_size = INFINITY
    for k in range(3):
        size = 1
        for j in range(matrix.n_columns - 1):
            size += min(fabs(get_column(matrix, j)[(n - 1) * k // 2]), 1.0) * fabs(coef[j])
        min_size = min(min_size, size)
    return 8 * DBL_EPSILON * min_size


cdef inline Py_ssize_t get_least_squares_size(Py_ssize_t n, Py_ssize_t p) noexcept nogil:
    return 3 * n + (p + 1) * (p + 5) + PADDING_RESERVE


cdef inline Py_ssize_t get_leverage_size(Py_ssize_t p) noexcept nogil:
    return get_matrix_size(128, p) + PADDING_RESERVE
