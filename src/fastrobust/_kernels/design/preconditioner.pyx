"""Decide the rank of a design, and make its columns nearly orthogonal if they are far from it."""

from libc.math cimport INFINITY, copysign, fabs, sqrt
from libc.string cimport memcpy, memset

from fastrobust._kernels.design.model cimport (
    NO_CONDITIONING, ROBUST_CONDITIONING, STANDARD_CONDITIONING,
)
from fastrobust._kernels.primitives.matrix cimport (
    Matrix, allocate_matrix, get_column, set_row_count,
)
from fastrobust._kernels.runtime.random cimport Stream, draw_uniform
from fastrobust._kernels.runtime.workspace cimport allocate, is_cancelled
from fastrobust._kernels.simd cimport loops as simd

# The smallest eigenvalue, for unit-length columns, at which the normal equations stay accurate.
cdef double MIN_EIGENVALUE = 1e-4
# A column is dependent if its residual on the earlier ones is at most this fraction of its norm.
cdef double RANK_TOLERANCE = 1e-13


cdef bint factor_if_well_conditioned(Design* design, Workspace work) noexcept nogil:
    """Replace the Gram matrix in design.factor by its factor."""
    cdef Py_ssize_t j, p = design.p, q = p + 1
    cdef double* lengths = allocate(&work, p)
    cdef double* v = allocate(&work, p)
    cdef double previous_squares = 0
    cdef Stream stream = 0
    cdef int _
    for j in range(p):
        lengths[j], v[j] = sqrt(design.factor[j * q + j]), draw_uniform(&stream) - 0.5
        if not lengths[j] > 0.1:
            return False
    if simd.factor_cholesky(design.factor, p, q, 1):
        return False
    for _ in range(2):  # inverse iteration
        previous_squares = simd.dot(v, v, p)
        simd.multiply(v, lengths, p)
        simd.solve_lower(design.factor, p, q, v)
        simd.solve_upper(design.factor, p, q, v)
        simd.multiply(v, lengths, p)
    return sqrt(previous_squares / simd.dot(v, v, p)) > MIN_EIGENVALUE


cdef void update_qr(double* triangle, Py_ssize_t p, Matrix* block) noexcept nogil:
    """Householder's QR of the triangle stacked on the block, which leaves R in the triangle."""
    cdef Py_ssize_t j, k, n = block.n_rows
    cdef double* v
    cdef double* row
    cdef double squares, length, head, multiplier
    for j in range(p):
        v, row = get_column(block, j), triangle + j * p
        squares = simd.dot(v, v, n)
        if squares > 0:
            length = copysign(sqrt(row[j] * row[j] + squares), row[j])
            head = row[j] + length
            for k in range(j + 1, p):
                multiplier = head * row[k] + simd.dot(v, get_column(block, k), n)
                multiplier /= head * length
                row[k] -= multiplier * head
                simd.add_scaled(get_column(block, k), -multiplier, v, n)
            row[j] = -length


cdef void compute_qr_factor(
    const Matrix* matrix, Py_ssize_t p, double max_row_norm, double* triangle, Workspace work
) noexcept nogil:
    """R from the QR of the predictors, with each row scaled down to a norm of `max_row_norm`."""
    cdef Matrix block = allocate_matrix(&work, 256, p)
    cdef double* row_scales = allocate(&work, 256)
    cdef Py_ssize_t first, i, j, n
    memset(triangle, 0, p * p * sizeof(double))
    for first in range(0, matrix.n_rows, 256):
        if is_cancelled(work):
            return
        n = min(matrix.n_rows - first, 256)
        set_row_count(&block, n)
        for j in range(p):
            memcpy(get_column(&block, j), get_column(matrix, j) + first, n * sizeof(double))
        simd.compute_row_squares(&block, row_scales)
        for i in range(n):
            row_scales[i] = min(max_row_norm / sqrt(row_scales[i]), 1.0)
            if matrix.counts != NULL:
                row_scales[i] *= sqrt(matrix.counts[first + i])
        for j in range(p):
            simd.multiply(get_column(&block, j), row_scales, n)
        update_qr(triangle, p, &block)


cdef inline double compute_column_norm(
    const double* triangle, Py_ssize_t p, Py_ssize_t j
) noexcept nogil:
    cdef double squares = 0
    cdef Py_ssize_t i
    for i in range(j + 1):
        squares += triangle[i * p + j] * triangle[i * p + j]
    return sqrt(squares)


cdef bint find_dependence(
    const Design* design, const double* triangle, double* dependence, Workspace work
) noexcept nogil:
    """Mark the first column that is a combination of earlier ones, and those that make it up."""
    cdef Py_ssize_t i, j, p = design.p
    cdef double* lengths = allocate(&work, p)
    cdef double* noise = allocate(&work, p)
    cdef double error
    for j in range(p):
        lengths[j] = compute_column_norm(triangle, p, j)
        # Centring hides the digits that a column lost to its offset before it came here.
        noise[j] = lengths[j] * (RANK_TOLERANCE + 2e-16 * fabs(design.centre[j] / design.unit[j]))
        memset(dependence, 0, p * sizeof(double))
        error = noise[j]
        for i in range(j - 1, -1, -1):
            dependence[i] = (
                triangle[i * p + j] - simd.dot(triangle + i * p + i, dependence + i, j - i)
            ) / triangle[i * p + i]
            error += fabs(dependence[i]) * (noise[i] - 0.99 * RANK_TOLERANCE * lengths[i])
        if not fabs(triangle[j * p + j]) > error:
            for i in range(j):
                dependence[i] = fabs(dependence[i]) * lengths[i] > 1e-6 * lengths[j]
            dependence[j] = 1
            return True
    return False


cdef bint precondition(
    Design* design, Conditioning conditioning, double* dependence, Workspace work
) noexcept nogil:
    """Given the Gram matrix in design.factor, leave its factor there. False if it is singular."""
    cdef Matrix* matrix = &design.matrix
    cdef Py_ssize_t i, j, p = design.p
    cdef double* triangle = design.preconditioner
    cdef double typical = 1 / sqrt(matrix.total)
    # An extreme row, which a robust method will ignore, can hide the condition of the others.
    cdef bint has_extreme_row = (
        conditioning == ROBUST_CONDITIONING and design.x_extent * typical > 100
    )
    if factor_if_well_conditioned(design, work) and not has_extreme_row:
        design.preconditioner = NULL
        return True

    compute_qr_factor(matrix, p, 10 * sqrt(<double>p), triangle, work)
    if find_dependence(design, triangle, dependence, work):
        return False
    if conditioning == STANDARD_CONDITIONING:
        compute_qr_factor(matrix, p, INFINITY, triangle, work)
    if conditioning == NO_CONDITIONING or (has_extreme_row and is_nearly_diagonal(triangle, p)):
        design.preconditioner = NULL
        return True
    for i in range(p):
        for j in range(i, p):
            triangle[i * p + j] *= typical
        if triangle[i * p + i] == 0:
            memset(dependence, 0, p * sizeof(double))
            return False
        triangle[i * p + i] = 1 / triangle[i * p + i]
    simd.solve_upper_right(matrix, p, triangle, p, matrix)
    simd.compute_gram(matrix, get_column(matrix, 0), matrix.counts, design.factor)
    simd.factor_cholesky(design.factor, p, p + 1, 1)
    return True


cdef bint is_nearly_diagonal(const double* triangle, Py_ssize_t p) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(p):
        if not fabs(triangle[j * p + j]) > max(0.1 * compute_column_norm(triangle, p, j), 0.1):
            return False
    return True
