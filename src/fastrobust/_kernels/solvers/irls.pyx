"""Iteratively reweighted least squares, accelerated: it solves X.T @ W @ r = 0.

The iteration reaches the problem only through three parts: the design operator (products with X),
the data fit (r and W) and the step solver. A plain step is inv(H) @ X.T @ W @ r. It descends when
H = X.T @ W @ X, and also when H = X.T @ X. Forming H costs O(n p**2) and the rest only O(n p), so H
is reused for as long as each step halves the next one.

It stops by the rule in convergence.pxd, or when the estimated scale is zero to rounding.
"""

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset

from fastrobust._kernels.primitives.matrix cimport allocate_vector
from fastrobust._kernels.runtime.workspace cimport allocate, is_cancelled
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.anderson cimport (
    Accelerator, allocate_accelerator, extrapolate_step, record_iterate, reject_extrapolation,
    restart_acceleration,
)
from fastrobust._kernels.solvers.convergence cimport has_converged
from fastrobust._kernels.solvers.data_fit cimport (
    compute_weighted_residuals, compute_working_weights, estimate_newton_multiplier,
    update_working_residuals,
)
from fastrobust._kernels.solvers.design_operator cimport (
    estimate_design_rounding_error, fit_design_null_space,
)
from fastrobust._kernels.solvers.step_solver cimport (
    compute_step_norm, has_hessian, has_weighted_hessian, solve_step, update_gradient,
    update_hessian,
)

# A nonconvex fit has several solutions. Until a step is this short, relative to the scale, plain
# reweighting determines which one is reached.
cdef double ACCELERATION_THRESHOLD = 0.02

cdef enum:
    MAX_RESTARTS = 8  # after which a singular Hessian's null space is left as it is
    STALL_ITERATION = 30  # after which steps are checked for loss to rounding

cdef struct IterationState:
    int iteration
    bint needs_hessian
    double previous_length  # of the previous plain step
    double length_unit      # converts an H-norm to a root mean square
    double* row_values      # scratch, padded
    double* step            # scratch
    double* next_coef       # the result of the plain step


cdef inline IterationState allocate_state(
    Workspace* work, const DesignOperator* design, bint needs_hessian
) noexcept nogil:
    cdef IterationState state
    state.iteration, state.needs_hessian = 0, needs_hessian
    state.previous_length, state.length_unit = INFINITY, sqrt(design.total)
    state.row_values = allocate_vector(work, design.n_rows)
    state.step = allocate(work, design.p)
    state.next_coef = allocate(work, design.p)
    return state


cdef inline bint update_quadratic_model(
    const DesignOperator* design, const DataFit* data_fit, StepSolver* solver,
    const IterationState* state, const Solution* fit,
) noexcept nogil:
    """Update the gradient, and the Hessian if needed. Return whether a new Hessian is singular."""
    if state.needs_hessian:
        compute_working_weights(data_fit, fit, state.row_values)
        return update_hessian(solver, design, fit.residuals, state.row_values)
    cdef double multiplier = compute_weighted_residuals(data_fit, fit, state.row_values)
    update_gradient(solver, design, state.row_values, multiplier)
    return False


cdef inline bint step_in_null_space(
    const DesignOperator* design, const StepSolver* solver, const IterationState* state,
    Solution* fit, Workspace work,
) noexcept nogil:
    """Fit the directions that only rows of zero weight determine. Return whether coef changed."""
    memset(state.step, 0, design.p * sizeof(double))
    if not fit_design_null_space(design, solver.factor, fit.residuals, state.step, work):
        return False
    simd.add_scaled(fit.coef, 1, state.step, design.p)
    return True


cdef inline double compute_rounded_length(
    const StepSolver* solver, const IterationState* state, const double* coef
) noexcept nogil:
    """The plain step's length after rounding, which can absorb a huge coefficient's change."""
    cdef Py_ssize_t j
    for j in range(solver.p):
        state.step[j] = state.next_coef[j] - coef[j]
    return compute_step_norm(solver, state.step) / state.length_unit


cdef inline double propose_accelerated_step(
    const DataFit* data_fit, const StepSolver* solver, Accelerator* accelerator,
    const IterationState* state, const Solution* fit,
) noexcept nogil:
    """Write state.step and return its length, or return 0 if there is no such descent step."""
    cdef bint has_history = accelerator.history_length > 0
    if not (has_history if has_weighted_hessian(solver) else data_fit.is_convex):
        return 0
    extrapolate_step(accelerator, solver, fit.coef, state.step)
    if not has_history:
        simd.affine_clip(
            state.step, 1, solver.p, 0, estimate_newton_multiplier(data_fit, fit), INFINITY,
            state.step,
        )
    cdef double length = compute_step_norm(solver, state.step) / state.length_unit
    return length if simd.dot(
        state.step, solver.gradient, solver.p
    ) > 0 and length < INFINITY else 0


cdef double run_irls(
    const DesignOperator* design, const DataFit* data_fit, StepSolver* solver, StoppingRule rule,
    bint takes_last_step, Solution* fit, Workspace work,
) noexcept nogil:
    """Iterate from fit.coef, with fit.scale as the initial guess at the scale.

    Returns the length of the last step. If that step meets the stopping rule, it is taken only with
    `takes_last_step`, which leaves fit.residuals and fit.scale one step out of date.
    """
    cdef IterationState state = allocate_state(
        &work, design, not (has_hessian(solver) and data_fit.is_convex)
    )
    cdef Accelerator accelerator = allocate_accelerator(&work, design.p)
    cdef double rounding_error, length = 0, accelerated_length = 0, local_radius, max_length
    while True:
        update_working_residuals(data_fit, design, fit, work)
        rounding_error = estimate_design_rounding_error(design, fit.coef)
        fit.converged = data_fit.estimates_scale and fit.scale <= rounding_error
        if fit.converged or state.iteration == rule.max_iter or is_cancelled(work):
            break
        state.iteration += 1

        if (
            update_quadratic_model(design, data_fit, solver, &state, fit)
            and accelerator.restart_count < MAX_RESTARTS
            and step_in_null_space(design, solver, &state, fit, work)
        ):
            restart_acceleration(&accelerator)
            continue
        length = solve_step(solver, fit.coef, state.next_coef) / state.length_unit
        if accelerator.is_extrapolated and not length < state.previous_length:
            reject_extrapolation(&accelerator, fit.coef)
            state.needs_hessian = True
            continue
        local_radius = INFINITY if data_fit.is_convex else ACCELERATION_THRESHOLD * fit.scale
        state.needs_hessian = length > min(0.5 * state.previous_length, local_radius)
        state.previous_length = length
        if state.iteration > STALL_ITERATION:
            length = min(length, compute_rounded_length(solver, &state, fit.coef))

        accelerator.plain_step_count -= 1
        accelerated_length = 0
        if accelerator.plain_step_count < 0 and state.iteration < rule.max_iter and (
            length < local_radius
        ):
            accelerated_length = propose_accelerated_step(
                data_fit, solver, &accelerator, &state, fit
            )
        fit.converged = has_converged(rule, fit.scale, rounding_error, length, accelerated_length)
        if fit.converged and not takes_last_step:
            break

        record_iterate(&accelerator, fit.coef, solver.gradient, state.next_coef)
        accelerator.is_extrapolated = accelerated_length > 0
        if accelerator.is_extrapolated:  # within a trust region
            max_length = min(100 * length, 5 * local_radius)
            simd.add_scaled(
                fit.coef, min(max_length / accelerated_length, 1.0), state.step, design.p
            )
        else:
            memcpy(fit.coef, state.next_coef, design.p * sizeof(double))
        if fit.converged:
            break
    fit.n_iter += state.iteration
    return max(length, accelerated_length)
