"""The Chebyshev fit, which minimises the largest absolute residual.

It minimises t subject to +-r <= t. With a unit penalty for each violation, that is a quantile
regression at tau = 1 in (coef, t). Each round adds the most violated constraints and solves it
again. It stops when no row violates its constraint by more than rounding error.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport copysign, fabs
from libc.string cimport memcpy

from fastrobust._kernels.primitives.matrix cimport (
    allocate_matrix, allocate_vector, clear_padding, get_column, get_response, set_row_count,
)
from fastrobust._kernels.runtime.workspace cimport allocate, allocate_indices, is_cancelled
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.least_squares cimport compute_residuals, estimate_rounding_error
from fastrobust._kernels.solvers.simplex cimport (
    OPTIMAL, Simplex, allocate_simplex, compute_gradient, run_simplex, start_simplex,
)
from fastrobust._kernels.statistics.selection cimport select_magnitude


cdef double estimate_row_rounding_error(
    const Matrix* matrix, Py_ssize_t row, const double* coef
) noexcept nogil:
    """With heavy-tailed columns, an extreme row's error far exceeds that of a typical row."""
    cdef double magnitude = fabs(get_response(matrix)[row])
    cdef Py_ssize_t j
    for j in range(matrix.n_columns - 1):
        magnitude += fabs(get_column(matrix, j)[row] * coef[j])
    return 64 * DBL_EPSILON * magnitude


cdef void add_constraint(
    Matrix* constraints, const Matrix* matrix, Py_ssize_t row, double sign
) noexcept nogil:
    """Add sign * (y - x @ coef) <= t."""
    cdef Py_ssize_t j, p = matrix.n_columns - 1, index = constraints.n_rows
    for j in range(p):
        get_column(constraints, j)[index] = sign * get_column(matrix, j)[row]
    get_column(constraints, p)[index] = 1
    get_response(constraints)[index] = sign * get_response(matrix)[row]
    constraints.n_rows += 1


cdef void drop_slack_constraints(Matrix* constraints, Simplex* simplex) noexcept nogil:
    cdef Py_ssize_t i, j, k, kept_count = 0
    for i in range(constraints.n_rows):
        if simplex.signs[i] >= 0:
            for j in range(constraints.n_columns):
                get_column(constraints, j)[kept_count] = get_column(constraints, j)[i]
            for k in range(constraints.n_columns - 1):
                if simplex.basis[k] == i:
                    simplex.basis[k] = kept_count
            simplex.signs[kept_count] = simplex.signs[i]
            kept_count += 1
    constraints.n_rows = kept_count


cdef int fit_minimax(
    const Matrix* matrix, const double* included, double* coef, double* r, Workspace work
) noexcept nogil:
    """Move `coef` to the fit. Return the number of rounds, or -1 if the fit was not found.

    `included` marks rows with 1 or 0, and NULL stands for all rows. `r` is scratch.
    """
    cdef Py_ssize_t i, old_count, violation_count, n = matrix.n_rows, p = matrix.n_columns - 1
    cdef Py_ssize_t batch_size = min(2 * p + 2, n), capacity = get_max_constraint_count(p)
    cdef Matrix constraints = allocate_matrix(&work, capacity, p + 2)
    cdef Simplex simplex = allocate_simplex(
        &work, &constraints, 1, allocate(&work, p + 1), allocate_vector(&work, capacity)
    )
    cdef Py_ssize_t* rows = allocate_indices(&work, n)
    cdef Matrix uncounted = matrix[0]
    cdef double cutoff = 0, t = 0
    cdef int round_index
    uncounted.counts, uncounted.total, constraints.n_rows = NULL, n, 0
    memcpy(simplex.coef, coef, p * sizeof(double))
    simplex.linear_term[p] = -0.5
    for round_index in range(200 + 20 * p):
        compute_residuals(matrix, coef, r)
        simd.multiply(r, included, n)
        violation_count = simd.find_band(
            r, n, t + 128 * estimate_rounding_error(matrix, coef), 1e300, rows
        )
        if violation_count == 0:
            return round_index
        if violation_count > batch_size:
            cutoff = select_magnitude(&uncounted, r, n - batch_size + 1, cutoff, work).lower
            violation_count = min(
                simd.find_band(r, n, max(cutoff * (1 - 1e-15), t), 1e300, rows), batch_size
            )
        if constraints.n_rows + violation_count + 1 > capacity:
            drop_slack_constraints(&constraints, &simplex)
        old_count = constraints.n_rows
        for i in range(min(violation_count, capacity - old_count - 1)):
            if round_index == 0 or (
                fabs(r[rows[i]]) > t + estimate_row_rounding_error(matrix, rows[i], coef)
            ):
                add_constraint(&constraints, matrix, rows[i], copysign(1, r[rows[i]]))
        if constraints.n_rows == old_count:
            return round_index
        if round_index == 0:  # both sides of one row bound t from below
            add_constraint(&constraints, matrix, rows[0], -copysign(1, r[rows[0]]))
        set_row_count(&constraints, constraints.n_rows)
        clear_padding(simplex.signs, constraints.n_rows)
        if round_index == 0:
            simplex.coef[p] = cutoff
            start_simplex(&simplex)
        else:
            compute_residuals(&constraints, simplex.coef, simplex.residuals)
            for i in range(old_count, constraints.n_rows):
                simplex.signs[i] = 1
        compute_gradient(&simplex, work)
        simplex.n_pivots = 0
        if run_simplex(&simplex, work) != OPTIMAL or is_cancelled(work):
            break
        if round_index and simplex.n_pivots == 0:  # the violations were rounding errors
            return round_index
        memcpy(coef, simplex.coef, p * sizeof(double))
        t = max(simplex.coef[p], 0.0)
    return -1
