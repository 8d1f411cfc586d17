# The design of a penalised fit, which is dense or sparse and is read one column at a time.

from fastrobust._kernels.primitives.matrix cimport Matrix, get_column
from fastrobust._kernels.simd cimport loops as simd, penalty_loops

# If sparse, column j is matrix.values[starts[j]:starts[j + 1]], in the same slice of `rows`.
cdef struct Columns:
    Matrix matrix             # it has no response column
    const Py_ssize_t* starts  # NULL if dense
    const Py_ssize_t* rows


cdef inline Py_ssize_t count_entries(const Columns* design, Py_ssize_t j) noexcept nogil:
    if design.starts == NULL:
        return design.matrix.n_rows
    return design.starts[j + 1] - design.starts[j]


cdef inline double dot_column(const Columns* design, Py_ssize_t j, const double* v) noexcept nogil:
    """X[:, j] @ v"""
    cdef double total = 0
    cdef Py_ssize_t k
    if design.starts == NULL:
        return simd.dot(get_column(&design.matrix, j), v, design.matrix.n_rows)
    for k in range(design.starts[j], design.starts[j + 1]):
        total += design.matrix.values[k] * v[design.rows[k]]
    return total


cdef inline double sum_column_squares(
    const Columns* design, Py_ssize_t j, const double* weights
) noexcept nogil:
    """weights @ X[:, j]**2"""
    cdef double total = 0
    cdef Py_ssize_t k
    if design.starts == NULL:
        return simd.sum_squares(get_column(&design.matrix, j), weights, design.matrix.n_rows)
    for k in range(design.starts[j], design.starts[j + 1]):
        total += weights[design.rows[k]] * design.matrix.values[k] * design.matrix.values[k]
    return total


cdef inline void subtract_weighted_column(
    const Columns* design, Py_ssize_t j, double a, const double* weights, double* out
) noexcept nogil:
    """out -= a * weights * X[:, j]"""
    cdef Py_ssize_t k
    if design.starts == NULL:
        penalty_loops.subtract_weighted(
            out, a, weights, get_column(&design.matrix, j), design.matrix.n_rows
        )
        return
    for k in range(design.starts[j], design.starts[j + 1]):
        out[design.rows[k]] -= a * weights[design.rows[k]] * design.matrix.values[k]


cdef inline void subtract_product(
    const Columns* design, const Py_ssize_t* indices, const double* coef, Py_ssize_t count,
    double* out,
) noexcept nogil:
    """out -= X[:, indices] @ coef"""
    cdef Py_ssize_t a, k
    if design.starts == NULL:
        penalty_loops.subtract_selected(&design.matrix, indices, coef, count, out)
        return
    for a in range(count):
        for k in range(design.starts[indices[a]], design.starts[indices[a] + 1]):
            out[design.rows[k]] -= coef[a] * design.matrix.values[k]


cdef inline void gather_column(
    const Columns* design, Py_ssize_t j, const Py_ssize_t* rows, Py_ssize_t count, double* zeros,
    double* out,
) noexcept nogil:
    """out = X[rows, j]. `zeros` is scratch of one zero for each row, and is left so."""
    cdef const double* values = zeros
    cdef Py_ssize_t k
    if design.starts == NULL:
        values = get_column(&design.matrix, j)
    else:
        for k in range(design.starts[j], design.starts[j + 1]):
            zeros[design.rows[k]] = design.matrix.values[k]
    for k in range(count):
        out[k] = values[rows[k]]
    if design.starts != NULL:
        for k in range(design.starts[j], design.starts[j + 1]):
            zeros[design.rows[k]] = 0
