"""Least-squares steps, which every estimator is built from.

A step is solved for from the residuals, not from y, so each corrects the previous one's rounding.
`fit_least_squares` minimises sum(count * r**2), and stops at a step below 1e-10 of the largest.
"""

from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from fastrobust._kernels.primitives.matrix cimport (
    allocate_matrix, allocate_vector, get_response, slice_rows,
)
from fastrobust._kernels.runtime.workspace cimport allocate, pad_length
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.selection cimport select

cdef enum:
    PASS_BLOCK = 2048  # rows that stay in the second-level cache between two products


cdef void compute_residuals(const Matrix* matrix, const double* coef, double* r) noexcept nogil:
    simd.subtract_matvec(matrix, matrix.n_columns - 1, coef, get_response(matrix), r)


cdef double compute_residual_gradient(
    const Matrix* matrix, const double* coef, double* r, double* gradient, Workspace work
) noexcept nogil:
    """Write r and X.T @ (count * r) in one pass, and return sum(count * r**2).

    A NULL `coef` stands for zeros, and leaves r as it is.
    """
    cdef Py_ssize_t index, first, p = matrix.n_columns - 1
    cdef double* products = allocate(&work, p)
    cdef double* weighted = allocate(&work, pad_length(min(matrix.n_rows, <Py_ssize_t>PASS_BLOCK)))
    cdef const double* residuals
    cdef double squares = 0
    cdef Matrix block
    memset(gradient, 0, p * sizeof(double))
    for index in range((matrix.n_rows + PASS_BLOCK - 1) // PASS_BLOCK):
        first = index * PASS_BLOCK
        block = slice_rows(matrix, first, PASS_BLOCK)
        residuals = get_response(&block)
        if coef != NULL:
            compute_residuals(&block, coef, r + first)
            residuals = r + first
        squares += simd.sum_squares(residuals, block.counts, block.n_rows)
        if block.counts != NULL:
            residuals = <double*>memcpy(
                weighted, residuals, pad_length(block.n_rows) * sizeof(double)
            )
            simd.multiply(weighted, block.counts, block.n_rows)
        simd.multiply_transposed(&block, p, residuals, products)
        simd.add_scaled(gradient, 1, products, p)
    return squares


cdef void fit_least_squares(const Design* design, Solution* out, Workspace work) noexcept nogil:
    cdef const Matrix* matrix = &design.matrix
    cdef Py_ssize_t p = design.p
    cdef double* step = allocate(&work, p)
    cdef double squares, step_squares, max_step_squares = 0
    cdef int k
    memset(out.coef, 0, p * sizeof(double))
    for k in range(6):  # two passes, unless the factor has low precision
        squares = compute_residual_gradient(
            matrix, out.coef if k else NULL, out.residuals, step, work
        )
        simd.solve_lower(design.factor, p, p + 1, step)
        step_squares = simd.dot(step, step, p)
        simd.solve_upper(design.factor, p, p + 1, step)
        simd.add_scaled(out.coef, 1, step, p)
        max_step_squares = max(max_step_squares, step_squares)
        if k and not step_squares > 1e-20 * max_step_squares:
            break
    if not step_squares <= 1e-28 * squares:  # else the step is within the residuals' rounding error
        compute_residuals(matrix, out.coef, out.residuals)
        squares = simd.sum_squares(out.residuals, matrix.counts, matrix.n_rows)
    out.scale, out.n_iter, out.converged = sqrt(squares / (matrix.total - p)), 0, True


cdef double compute_null_vector(
    const Matrix* matrix, const double* factor, Py_ssize_t j, double* direction, double* slopes
) noexcept nogil:
    """Write the null vector for column `j` to `direction`, and -X @ direction to `slopes`.

    Return the tolerance below which a slope is zero.
    """
    cdef Py_ssize_t i
    for i in range(j):
        direction[i] = factor[i * matrix.n_columns + j]
    simd.solve_upper(factor, j, matrix.n_columns, direction)
    direction[j] = -1
    simd.subtract_matvec(matrix, j + 1, direction, NULL, slopes)
    return 1e-6 * sqrt(simd.dot(direction, direction, j + 1))


cdef bint fit_null_space(
    const Matrix* matrix, const double* factor, const double* r, double* step, Workspace work
) noexcept nogil:
    """Extend the step along each null vector of the weighted Gram matrix.

    This is how a factor level gets fitted when none of its rows has weight: the fit moves to
    the median of those rows, and no weighted row's residual changes. Return whether it moved.
    """
    cdef Py_ssize_t i, j, found_count, n = matrix.n_rows, p = matrix.n_columns - 1, q = p + 1
    cdef double* direction = allocate(&work, p)
    cdef double* slopes = allocate_vector(&work, n)
    cdef double* new_residuals = allocate_vector(&work, n)
    cdef double slope_tolerance
    cdef bint has_moved = False
    for j in range(p):
        if factor[j * q + j] != 0:
            continue
        slope_tolerance = compute_null_vector(matrix, factor, j, direction, slopes)
        if simd.count_within(slopes, NULL, n, slope_tolerance) == n:
            continue
        simd.subtract_matvec(matrix, p, step, r, new_residuals)
        found_count = 0
        for i in range(n):
            if fabs(slopes[i]) > slope_tolerance:
                slopes[found_count] = new_residuals[i] / slopes[i]
                found_count += 1
        if found_count:
            simd.add_scaled(
                step, -select(slopes, found_count, (found_count + 1) // 2).lower, direction, j + 1
            )
            has_moved = True
    return has_moved


cdef void solve_normal_equations(
    const Matrix* matrix, double* system, const double* r, double* step, Workspace work
) noexcept nogil:
    """The step from `system`, a weighted Gram matrix of [X, r], which becomes its factor."""
    cdef Py_ssize_t p = matrix.n_columns - 1
    cdef Py_ssize_t nullity = simd.factor_cholesky(system, p, p + 1, 1)
    simd.read_solution(system, p, step)
    if nullity:
        fit_null_space(matrix, system, r, step, work)


cdef void apply_weighted_step(
    const Matrix* matrix, const double* weights, const double* r, double* coef, Workspace work
) noexcept nogil:
    """Move `coef`, whose residuals are r, to the weighted least-squares fit."""
    cdef Py_ssize_t j, q = matrix.n_columns
    cdef double* system = allocate(&work, q * q)
    cdef double* step = allocate(&work, q)
    simd.compute_gram(matrix, r, weights, system)
    solve_normal_equations(matrix, system, r, step, work)
    for j in range(q - 1):
        coef[j] += step[j]


cdef void compute_leverages(
    const Matrix* matrix, Py_ssize_t p, const double* factor, Py_ssize_t stride, double* out,
    Workspace work,
) noexcept nogil:
    """The squared length of each row of matrix[:, :p] @ inv(U), into a padded vector."""
    cdef Matrix block, whitened = allocate_matrix(&work, min(matrix.n_rows, 128), p)
    cdef Py_ssize_t first
    for first in range(0, matrix.n_rows, 128):
        block = slice_rows(matrix, first, 128)
        whitened.n_rows = block.n_rows
        simd.solve_upper_right(&block, p, factor, stride, &whitened)
        simd.compute_row_squares(&whitened, out + first)
