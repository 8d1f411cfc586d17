"""The vectorised loops that only the penalised fits use."""

from fastrobust._kernels.primitives.matrix cimport get_column


cdef void subtract_weighted(
    double* v, double a, const double* weights, const double* x, Py_ssize_t n
) noexcept nogil:
    """v -= a * weights * x"""
    cdef Py_ssize_t i
    for i in range(n):
        v[i] -= a * (weights[i] * x[i])


cdef inline void subtract_columns(
    const Matrix* matrix, const Py_ssize_t* indices, const double* coef, int width, double* out
) noexcept nogil:
    cdef const double* columns[4]
    cdef double multipliers[4]
    cdef double value
    cdef Py_ssize_t i, k
    for k in range(width):
        columns[k], multipliers[k] = get_column(matrix, indices[k]), coef[k]
    for i in range(matrix.n_rows):
        value = out[i]
        for k in range(width):
            value -= multipliers[k] * columns[k][i]
        out[i] = value


cdef void subtract_selected(
    const Matrix* matrix, const Py_ssize_t* indices, const double* coef, Py_ssize_t count,
    double* out,
) noexcept nogil:
    """out -= matrix[:, indices] @ coef"""
    cdef Py_ssize_t k
    for k in range(0, count - count % 4, 4):
        subtract_columns(matrix, indices + k, coef + k, 4, out)
    for k in range(count - count % 4, count):
        subtract_columns(matrix, indices + k, coef + k, 1, out)
