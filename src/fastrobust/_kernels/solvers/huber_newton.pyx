"""Huber's equations where the rows of largest weight lie beyond the threshold t.

Reweighting then overstates the curvature, and converges as slowly as it does for least absolute
deviations. This is the primal-dual Newton method of Chan, Golub and Mulet (1999). Each row has a
dual variable d, which is the previous step's prediction of psi / t. Beyond the threshold its weight
is (t / abs(r)) * (1 - d * sign(r)): that of reweighting at d = 0, and Newton's at d = sign(r).

It stops when the weighted root mean square change in the residuals is within the tolerance times
the scale. Steps are not guaranteed to descend, so the caller uses the result only as a start.
"""

from libc.math cimport NAN, copysign, fabs, sqrt
from libc.string cimport memcpy, memset

from fastrobust._kernels.primitives.elementary cimport clip
from fastrobust._kernels.primitives.matrix cimport Matrix, allocate_vector
from fastrobust._kernels.runtime.workspace cimport allocate, is_cancelled
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.design_operator cimport DesignOperator, create_dense_operator
from fastrobust._kernels.solvers.equations cimport update_scale
from fastrobust._kernels.solvers.least_squares cimport compute_residuals, estimate_rounding_error
from fastrobust._kernels.solvers.step_solver cimport (
    StepSolver, allocate_cholesky_solver, solve_step, update_hessian,
)

cdef int MAX_ITERATIONS = 50
# The smallest fraction of its reweighting weight that a row keeps, so that no step is unbounded.
cdef double MIN_WEIGHT_FRACTION = 1e-3


cdef bint is_most_weight_clipped(
    const Design* design, const double* r, double threshold
) noexcept nogil:
    """Whether far less of the weight than of the rows lies within the threshold."""
    cdef Py_ssize_t n = design.matrix.n_rows
    return simd.count_within(r, design.sqrt_weights, n, threshold) * n < (
        0.6 * simd.count_within(r, NULL, n, threshold)
        * simd.sum_values(design.sqrt_weights, NULL, n)
    )


cdef double take_newton_step(
    const Matrix* matrix, double threshold, double* duals, Solution* fit, Workspace work
) noexcept nogil:
    """Update fit.coef, fit.residuals and `duals`.

    Return the step's length, or NaN if the weighted design is singular.
    """
    cdef Py_ssize_t i, n = matrix.n_rows, p = matrix.n_columns - 1
    cdef DesignOperator design = create_dense_operator(matrix)
    cdef StepSolver solver = allocate_cholesky_solver(&work, p, NULL)
    cdef double* origin = <double*>memcpy(allocate(&work, p), fit.coef, p * sizeof(double))
    cdef double* weights = allocate(&work, n)
    cdef double* total_weights = allocate_vector(&work, n)
    cdef double* r = fit.residuals
    cdef double length, magnitude, psi, fraction, inverse = 1 / threshold
    for i in range(n):  # each row's psi is linearised as duals + weights * r
        magnitude, psi = fabs(r[i]), clip(r[i], threshold)
        fraction = max(1 - duals[i] * copysign(1.0, r[i]), MIN_WEIGHT_FRACTION)
        weights[i] = fraction * threshold / magnitude if magnitude > threshold else 1.0
        duals[i] = psi - weights[i] * r[i]
        r[i] = psi / weights[i]
    memcpy(total_weights, weights, n * sizeof(double))
    simd.multiply(total_weights, matrix.counts, n)
    if update_hessian(&solver, &design, r, total_weights):
        return NAN
    length = solve_step(&solver, origin, fit.coef) / sqrt(matrix.total)
    compute_residuals(matrix, fit.coef, r)
    for i in range(n):
        duals[i] = clip((duals[i] + weights[i] * r[i]) * inverse, 1)
    return length


cdef void solve_weighted_huber(
    const Design* design, const Equations* equations, Solution* fit, Workspace work
) noexcept nogil:
    """Move fit.coef to the solution, if reweighting would be slow and this method converges.

    It overwrites fit.residuals.
    """
    cdef const Matrix* matrix = &design.matrix
    cdef Py_ssize_t n = matrix.n_rows, p = design.p
    if design.sqrt_weights == NULL or design.x_extent < 3 * sqrt(matrix.total):
        return  # no rows have much more weight than the typical one
    cdef Solution trial = fit[0]
    cdef double* duals = <double*>memset(allocate(&work, n), 0, n * sizeof(double))
    cdef double length, threshold
    cdef int iteration
    trial.coef = <double*>memcpy(allocate(&work, p), fit.coef, p * sizeof(double))
    compute_residuals(matrix, trial.coef, trial.residuals)
    for iteration in range(MAX_ITERATIONS):
        trial.scale = update_scale(
            matrix, &equations.scale, trial.residuals, trial.scale, 1e-5, work
        )
        threshold = equations.loss.tuning * trial.scale
        if is_cancelled(work) or trial.scale <= 1e4 * estimate_rounding_error(matrix, trial.coef):
            return
        if iteration == 0 and not is_most_weight_clipped(design, trial.residuals, threshold):
            return
        length = take_newton_step(matrix, threshold, duals, &trial, work)
        if length <= equations.tolerance * trial.scale:
            memcpy(fit.coef, trial.coef, p * sizeof(double))
            fit.scale = trial.scale
        if not length > equations.tolerance * trial.scale:
            return
