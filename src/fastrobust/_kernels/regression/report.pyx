"""Recognise an exact fit, and put a solution back into the caller's units."""

from libc.float cimport DBL_EPSILON
from libc.math cimport fabs
from libc.string cimport memcpy

from fastrobust._kernels.design.loading cimport (
    InputColumn, get_clipping_bound, get_input_row, get_predictor, get_sqrt_weight, get_value,
    undo_preconditioner,
)
from fastrobust._kernels.primitives.elementary cimport clip
from fastrobust._kernels.primitives.matrix cimport (
    Matrix, allocate_vector, get_column, get_frequency, get_response,
)
from fastrobust._kernels.runtime.workspace cimport allocate
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.least_squares cimport apply_weighted_step, compute_residuals

# Rounding errors of the fit itself, in units of the last place, that still count as zero.
cdef double MAX_ULPS = 64


cdef double estimate_shared_rounding_error(
    const Design* design, const double* coef, Workspace work
) noexcept nogil:
    """The rounding error of the input data, which centring and preconditioning do not remove."""
    cdef double* unconditioned_coef = allocate(&work, design.p)
    cdef double offsets = fabs(design.centre[design.p] / design.unit[design.p]), cancelled = 0
    cdef Py_ssize_t j
    undo_preconditioner(design, coef, unconditioned_coef)
    for j in range(design.p):
        offsets += fabs(unconditioned_coef[j] * design.centre[j] / design.unit[j])
        if design.preconditioner != NULL:
            cancelled += min(fabs(unconditioned_coef[j]), 1e6)
    return DBL_EPSILON * (MAX_ULPS + 8 * cancelled + offsets)


cdef double mark_rows_on_plane(
    const Design* design, const Solution* solution, double shared_error, double tolerance_factor,
    double* weights,
) noexcept nogil:
    """Mark the rows whose residual is within `tolerance_factor` times its own rounding error."""
    cdef const Matrix* matrix = &design.matrix
    cdef Py_ssize_t i, j, n = matrix.n_rows
    for i in range(n):
        weights[i] = fabs(get_response(matrix)[i])
    for j in range(design.p):
        for i in range(n):
            weights[i] += fabs(get_column(matrix, j)[i] * solution.coef[j])
    for i in range(n):
        weights[i] = get_frequency(matrix, i) * (
            fabs(solution.residuals[i])
            <= tolerance_factor * (
                MAX_ULPS * DBL_EPSILON * weights[i] + shared_error * get_sqrt_weight(design, i)
            )
        )
    return simd.sum_values(weights, NULL, n)


cdef bint refit_exact_plane(
    const Design* design, double min_row_count, Solution* solution, double* weights, Workspace work
) noexcept nogil:
    """If `min_row_count` rows lie on a plane near this fit, refit it and mark them in `weights`."""
    cdef const Matrix* matrix = &design.matrix
    cdef double shared_error = estimate_shared_rounding_error(design, solution.coef, work)
    if solution.scale > 100 * (
        shared_error + MAX_ULPS * DBL_EPSILON * design.y_extent
    ) or (
        simd.count_within(
            solution.residuals, matrix.counts, matrix.n_rows, 1e-3 + 10 * shared_error
        )
        < min_row_count / 2
    ):
        return False

    cdef Solution refit = solution[0]
    cdef double* on_plane = allocate_vector(&work, matrix.n_rows)
    if mark_rows_on_plane(design, solution, shared_error, 100, on_plane) < min_row_count:
        return False
    refit.coef = allocate(&work, design.p)
    memcpy(refit.coef, solution.coef, design.p * sizeof(double))
    apply_weighted_step(matrix, on_plane, refit.residuals, refit.coef, work)
    compute_residuals(matrix, refit.coef, refit.residuals)
    if mark_rows_on_plane(design, &refit, shared_error, 1, on_plane) < min_row_count:
        compute_residuals(matrix, solution.coef, solution.residuals)
        return False
    memcpy(solution.coef, refit.coef, design.p * sizeof(double))
    mark_rows_on_plane(design, solution, shared_error, 10, weights)
    solution.scale, solution.converged = 0, True
    return True


cdef double predict_row(const Data* data, const double* coef, Py_ssize_t i) noexcept nogil:
    cdef double value = 0
    cdef Py_ssize_t j
    for j in range(data.n_predictors + data.intercept):
        value += get_value(get_predictor(data, j), i) * coef[j]
    return value


cdef inline bint is_extreme(double residual) noexcept nogil:
    """True of any row that was clipped, unless its coefficient is negligible."""
    return not fabs(residual) < 1e-60 * get_clipping_bound()


cdef void rescale_clipped_coefficients(
    const Design* design, const Data* data, double* coef
) noexcept nogil:
    """Where the fit passes through a clipped predictor, make it pass through the true one."""
    cdef Py_ssize_t i, j
    cdef InputColumn x
    cdef double max_magnitude, bound
    if data.y == NULL or not is_extreme(design.x_extent):
        return
    for j in range(data.intercept, design.p):
        if not is_extreme(coef[j] * design.unit[j] / design.unit[design.p] * get_clipping_bound()):
            x = get_predictor(data, j)
            max_magnitude = bound = fabs(design.unit[j]) * get_clipping_bound()
            for i in range(design.matrix.n_rows):
                max_magnitude = max(max_magnitude, fabs(get_value(x, get_input_row(design, i))))
            coef[j] *= bound / max_magnitude


cdef void restore_clipped_residuals(
    const Design* design, const Data* data, const double* coef, double* residuals
) noexcept nogil:
    """Give clipped rows their true residuals. `coef` is in the caller's units."""
    cdef Py_ssize_t i, row
    cdef double residual
    if data.y == NULL or not is_extreme(max(design.x_extent, design.y_extent)):
        return
    for i in range(design.matrix.n_rows):
        if is_extreme(residuals[i]):
            row = get_input_row(design, i)
            residual = (data.y[row] - predict_row(data, coef, row)) / design.unit[design.p]
            residuals[i] = clip(residual * get_sqrt_weight(design, i), 1e305)


cdef void report_rows(
    const Design* design, const Data* data, const double* residuals, const double* weights,
    Fit* fit,
) noexcept nogil:
    """Fill in the fitted values, residuals and robust weights, given fit.coef."""
    cdef Py_ssize_t row, i = 0, n = design.matrix.n_rows
    cdef double fitted, residual, weight, unit = design.unit[design.p]
    cdef bint is_loaded
    if design.rows == NULL and design.sqrt_weights == NULL and design.matrix.counts == NULL and (
        max(design.x_extent, design.y_extent) < 1e6
    ):
        for i in range(n):
            fit.residuals[i] = residuals[i] * unit
            fit.fitted[i] = data.y[i] - fit.residuals[i]
        memcpy(fit.robust_weights, weights, n * sizeof(double))
        return
    for row in range(data.n_rows):
        is_loaded = i < n and get_input_row(design, i) == row
        weight = weights[i] / get_frequency(&design.matrix, i) if is_loaded else 0
        residual = residuals[i] / get_sqrt_weight(design, i) if is_loaded else 0
        if is_loaded and fabs(residual) < 1e6:
            residual *= unit
            fitted = data.y[row] - residual
        else:  # beside an extreme y, y - residual would lose the fitted value to rounding
            fitted = predict_row(data, fit.coef, row)
            residual = data.y[row] - fitted
        fit.fitted[row], fit.residuals[row], fit.robust_weights[row] = fitted, residual, weight
        i += is_loaded
