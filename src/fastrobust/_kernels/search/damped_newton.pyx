"""A local minimum of an S scale, or of a bounded loss at a fixed scale, by damped Newton steps.

Reweighted least squares converges at the rate 1 - H / G, where H = X.T @ diag(psi') @ X and
G = X.T @ W @ X. That is slow where the objective is flat, as with short-tailed errors or widely
spread weights. These steps solve (H + damping * G) @ step = gradient (Levenberg and Marquardt), and
are accepted only if the objective decreases. Between recomputations H follows the gradients by
BFGS updates, which cost less and also average its curvature over a rugged objective. The steps stop
when one changes the fitted values by less than equations.tolerance times the scale.
"""

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy

from fastrobust._kernels.design.model cimport FIXED
from fastrobust._kernels.primitives.loss_functions cimport DPSI, PSI, RHO, WEIGHT
from fastrobust._kernels.primitives.matrix cimport allocate_vector
from fastrobust._kernels.runtime.workspace cimport allocate, is_cancelled
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.equations cimport evaluate, update_scale
from fastrobust._kernels.solvers.least_squares cimport compute_residuals, estimate_rounding_error
from fastrobust._kernels.solvers.m_estimator cimport solve_equations

cdef double INITIAL_DAMPING = 0.05
# A step is far shorter than a reweighting step at this damping, so more is of no use.
cdef double MAX_DAMPING = 100
# An update reduces the curvature along the step to no less than this fraction (Powell, 1978).
cdef double MIN_CURVATURE_RATIO = 0.2

cdef enum:
    MAX_NEWTON_STEPS = 100
    MAX_SECANT_UPDATES = 12

cdef struct QuadraticModel:
    double* hessian  # H, with the stride of a Gram matrix
    double* metric   # G, at the starting point
    double* factor
    double* gradient
    double damping
    int remaining_updates  # until H is recomputed
    bint is_shifted  # by a multiple of G, because the updates need a positive definite H


cdef double compute_objective(
    const Matrix* matrix, const Equations* equations, const Solution* fit, Workspace work
) noexcept nogil:
    """The scale, which is multiplied by the mean loss if it is fixed."""
    if equations.scale.rule != FIXED:
        return fit.scale
    cdef double* losses = allocate_vector(&work, matrix.n_rows)
    evaluate(matrix, equations, RHO, fit, losses)
    return fit.scale * simd.sum_values(losses, NULL, matrix.n_rows) / matrix.total


cdef inline double update_fit(
    const Matrix* matrix, const Equations* equations, Solution* fit, Workspace work
) noexcept nogil:
    """Set the residuals and the scale from fit.coef, and return the objective."""
    compute_residuals(matrix, fit.coef, fit.residuals)
    fit.scale = update_scale(matrix, &equations.scale, fit.residuals, fit.scale, 1e-5, work)
    return compute_objective(matrix, equations, fit, work)


cdef void multiply_symmetric(
    const double* upper, Py_ssize_t p, const double* x, double* out
) noexcept nogil:
    """`upper` is a triangle with the stride of a Gram matrix, p + 1."""
    cdef Py_ssize_t j
    for j in range(p):
        out[j] = simd.dot(upper + j * (p + 2), x + j, p - j)
    for j in range(p - 1):
        simd.add_scaled(out + j + 1, x[j], upper + j * (p + 2) + 1, p - j - 1)


cdef void apply_bfgs_update(
    double* hessian, Py_ssize_t p, const double* step, double* decrease, Workspace work
) noexcept nogil:
    """`decrease`, that of the gradient over `step`, is overwritten."""
    cdef double* predicted = allocate(&work, p)
    cdef Py_ssize_t j
    multiply_symmetric(hessian, p, step, predicted)
    cdef double curvature = simd.dot(decrease, step, p)
    cdef double previous_curvature = simd.dot(predicted, step, p), fraction
    if not previous_curvature > 0:
        return
    if curvature < MIN_CURVATURE_RATIO * previous_curvature:
        fraction = (1 - MIN_CURVATURE_RATIO) / (1 - curvature / previous_curvature)
        for j in range(p):
            decrease[j] = fraction * decrease[j] + (1 - fraction) * predicted[j]
        curvature = MIN_CURVATURE_RATIO * previous_curvature
    for j in range(p):
        simd.add_scaled(hessian + j * (p + 2), decrease[j] / curvature, decrease + j, p - j)
        simd.add_scaled(
            hessian + j * (p + 2), -predicted[j] / previous_curvature, predicted + j, p - j
        )


cdef void update_model(
    QuadraticModel* model, const Matrix* matrix, const Equations* equations, const Solution* fit,
    const double* step, Workspace work,
) noexcept nogil:
    """Move the model to `fit`, which `step` led to."""
    cdef Py_ssize_t p = matrix.n_columns - 1
    cdef double* values = allocate_vector(&work, matrix.n_rows)
    cdef double* decrease = allocate(&work, p)
    memcpy(decrease, model.gradient, p * sizeof(double))
    evaluate(matrix, equations, PSI, fit, values)
    simd.multiply_transposed(matrix, p, values, model.gradient)
    if model.remaining_updates:
        simd.add_scaled(decrease, -1, model.gradient, p)
        apply_bfgs_update(model.hessian, p, step, decrease, work)
        model.remaining_updates -= 1
    else:
        evaluate(matrix, equations, DPSI, fit, values)
        simd.compute_gram(matrix, matrix.values, values, model.hessian)
        model.remaining_updates, model.is_shifted = MAX_SECANT_UPDATES, False


cdef double solve_model(
    QuadraticModel* model, const Matrix* matrix, double* step, Workspace work
) noexcept nogil:
    """Write the step and return its length, both relative to the scale, or return infinity.

    The damping increases until the system is positive definite.
    """
    cdef Py_ssize_t q = matrix.n_columns, p = q - 1
    cdef double* product = allocate(&work, p)
    while True:
        if model.damping > MAX_DAMPING:
            return INFINITY
        memcpy(model.factor, model.hessian, q * q * sizeof(double))
        simd.add_scaled(model.factor, model.damping, model.metric, q * q)
        if simd.factor_cholesky(model.factor, p, q, 1) == 0:
            break
        model.damping = max(2 * model.damping, 0.01)
    memcpy(step, model.gradient, p * sizeof(double))
    simd.solve_lower(model.factor, p, q, step)
    simd.solve_upper(model.factor, p, q, step)
    multiply_symmetric(model.metric, p, step, product)
    return sqrt(max(simd.dot(product, step, p), 0.0) / matrix.total)


cdef bint take_newton_steps(
    const Matrix* matrix, const Equations* equations, Solution* fit, Workspace work
) noexcept nogil:
    """Return whether they converged. They do not handle a singular G or a vanishing scale."""
    cdef Py_ssize_t q = matrix.n_columns, p = q - 1
    cdef QuadraticModel model = QuadraticModel(
        allocate(&work, q * q), allocate(&work, q * q), allocate(&work, q * q), allocate(&work, p),
        INITIAL_DAMPING, 0, False,
    )
    cdef double* step = allocate(&work, p)
    cdef Solution trial = Solution(
        allocate(&work, p), allocate_vector(&work, matrix.n_rows), 0, 0, False
    )
    cdef double trial_objective, objective = update_fit(matrix, equations, fit, work)
    cdef double min_scale = max(0.1 * fit.scale, 1e8 * estimate_rounding_error(matrix, fit.coef))
    cdef double length
    cdef bint is_accepted = True
    cdef int _
    if not fit.scale > min_scale:
        return False
    evaluate(matrix, equations, WEIGHT, fit, trial.residuals)
    simd.compute_gram(matrix, matrix.values, trial.residuals, model.metric)
    for _ in range(min(equations.max_iter - 1, <int>MAX_NEWTON_STEPS)):
        if is_accepted:
            update_model(&model, matrix, equations, fit, step, work)
        length = solve_model(&model, matrix, step, work)
        if not length < INFINITY or fit.scale < min_scale or is_cancelled(work):
            break
        fit.n_iter += 1
        if length <= equations.tolerance and model.damping <= INITIAL_DAMPING:
            if not model.is_shifted:
                return True
            model.remaining_updates, is_accepted = 0, True
            continue
        if is_accepted and model.remaining_updates == MAX_SECANT_UPDATES and (
            model.damping > INITIAL_DAMPING
        ):
            simd.add_scaled(model.hessian, model.damping, model.metric, q * q)
            model.damping, model.is_shifted = 0.01, True
        memcpy(trial.coef, fit.coef, p * sizeof(double))
        simd.add_scaled(trial.coef, fit.scale, step, p)
        trial.scale = fit.scale
        trial_objective = update_fit(matrix, equations, &trial, work)
        # The allowance is the error of the computed scale.
        is_accepted = trial_objective <= objective * (1 + 1e-10)
        if is_accepted:
            memcpy(fit.coef, trial.coef, p * sizeof(double))
            memcpy(fit.residuals, trial.residuals, matrix.n_rows * sizeof(double))
            fit.scale, objective = trial.scale, trial_objective
            model.damping /= 5
        else:
            model.damping = max(4 * model.damping, 0.01)
    return False


cdef void minimise_objective(
    const Matrix* matrix, const Equations* equations, Solution* fit, Workspace work
) noexcept nogil:
    """Descend from fit.coef. Where Newton steps fail, reweighted least squares continues."""
    cdef Equations remaining = equations[0]
    cdef int initial_iteration = fit.n_iter
    fit.converged = take_newton_steps(matrix, equations, fit, work)
    if not fit.converged:
        remaining.max_iter -= fit.n_iter - initial_iteration
        solve_equations(matrix, &remaining, NULL, fit, work)
