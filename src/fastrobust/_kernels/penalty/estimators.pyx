"""Penalised M-estimates with an estimated scale, and quantiles, as sequences of fixed problems.

The response is standardised, so absolute thresholds here are relative to its robust scale.
"""

from libc.math cimport INFINITY, exp, fabs, log
from libc.string cimport memcpy

from fastrobust._kernels.penalty.descent cimport minimise_penalised
from fastrobust._kernels.penalty.problem cimport count_parameters, update_residuals
from fastrobust._kernels.primitives.elementary cimport clip
from fastrobust._kernels.primitives.loss_functions cimport HUBER
from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.workspace cimport allocate, is_cancelled
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.equations cimport update_scale

cdef enum:
    MAX_OUTER_ITERATIONS = 100

cdef double MIN_SCALE = 1e-13
# The range of the width of the check loss's quadratic region, and its ratio between iterations.
cdef double MAX_SMOOTHING = 0.3
cdef double MIN_SMOOTHING = 1e-7
cdef double SMOOTHING_RATIO = 0.5


cdef double estimate_residual_scale(
    const PenalisedProblem* problem, const Iterate* iterate, const Scale* scale, Workspace work
) noexcept nogil:
    """The scale allows for the fit's degrees of freedom, up to half of the rows."""
    cdef Matrix matrix = problem.design.matrix
    cdef double df = min(count_parameters(problem, iterate.coef) + 0.5, matrix.total / 2)
    matrix.n_columns = 1 + <Py_ssize_t>df
    return update_scale(&matrix, scale, iterate.residuals, problem.scale, 1e-7, work)


cdef void solve_with_scale(
    PenalisedProblem* problem, Iterate* iterate, const Scale* scale, StoppingRule rule,
    Workspace work,
) noexcept nogil:
    """Find the problem.scale that equals the scale of its own fit's residuals.

    A smaller scale weakens the loss against the penalty, so plain iteration can oscillate. This is
    the secant method on log(scale), inside a bracket, until a step is below 10 tolerances.
    """
    cdef double low = -INFINITY, high = INFINITY, gap, step, previous_gap = 0, previous = 0
    cdef double current = log(max(problem.scale, MIN_SCALE))
    cdef int iteration
    for iteration in range(MAX_OUTER_ITERATIONS):
        problem.scale = exp(current)
        minimise_penalised(problem, iterate, rule, work)
        gap = log(max(estimate_residual_scale(problem, iterate, scale, work), MIN_SCALE)) - current
        if gap > 0:
            low = current
        else:
            high = current
        if not iterate.converged or min(fabs(gap), high - low) <= max(
            10 * rule.tolerance, 0.1 * MIN_SCALE / problem.scale
        ):
            return
        step = gap
        if iteration > 0:
            step *= min(fabs((current - previous) / (gap - previous_gap)), 10.0)
        previous, previous_gap = current, gap
        current = max(current + clip(step, 3), log(MIN_SCALE))
        if not low < current < high or (iteration > 8 and iteration % 2 and high - low < INFINITY):
            current = (low + high) / 2
    iterate.converged = False


cdef void solve_quantile(
    const PenalisedProblem* original, Iterate* iterate, double tau, double* multipliers,
    StoppingRule rule, Workspace work,
) noexcept nogil:
    """Minimise the mean check loss plus the penalty, by the augmented Lagrangian method.

    The check loss is abs(r) / 2 + (tau - 1 / 2) * r. `multipliers`, in [-1/2, 1/2], are the dual
    variables of its first term. Given them, the Lagrangian is a tilted Huber loss of a shifted
    response. Unlike smoothing alone, this converges to the exact optimum at a positive width. It
    stops when each residual is within the tolerance of zero, or its multiplier is sign(r) / 2.
    """
    cdef PenalisedProblem problem = original[0]
    cdef Py_ssize_t i, n = problem.design.matrix.n_rows
    cdef double* response = allocate(&work, n)
    cdef double updated, infeasibility = 1, smoothing = MAX_SMOOTHING
    cdef StoppingRule inner_rule = rule
    cdef int _
    problem.y, problem.tilt = response, tau - 0.5
    problem.loss.kind, problem.loss.tuning = HUBER, 0.5
    for _ in range(MAX_OUTER_ITERATIONS):
        problem.scale = smoothing
        problem.l1, problem.l2 = smoothing * original.l1, smoothing * original.l2
        memcpy(response, original.y, n * sizeof(double))
        simd.add_scaled(response, smoothing, multipliers, n)
        update_residuals(&problem, iterate, work)
        inner_rule.tolerance = max(min(0.1 * infeasibility, 1e-3), rule.tolerance)
        minimise_penalised(&problem, iterate, inner_rule, work)
        infeasibility = 0
        for i in range(n):
            updated = clip(iterate.residuals[i] / smoothing, 0.5)
            infeasibility = max(infeasibility, smoothing * fabs(updated - multipliers[i]))
            multipliers[i] = updated
        if not iterate.converged or is_cancelled(work) or (
            infeasibility <= rule.tolerance and inner_rule.tolerance == rule.tolerance
        ):
            break
        if infeasibility > rule.tolerance:
            smoothing = max(SMOOTHING_RATIO * smoothing, MIN_SMOOTHING)
    else:
        iterate.converged = False
    update_residuals(original, iterate, work)
