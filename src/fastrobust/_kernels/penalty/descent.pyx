"""Coordinate descent on a working set, for the objective in problem.pxd.

Each iteration is one sweep over a quadratic majoriser of the loss, and one Newton step on the
nonzero coefficients. Both descend. The working set has converged when no coordinate step changes
the fitted values by more than the tolerance, relative to the mean absolute score. The
optimality conditions of all other columns are then verified, and those that fail join the set.
"""

from libc.math cimport NAN, copysign, fabs, isnan, sqrt

from fastrobust._kernels.penalty.columns cimport (
    dot_column, subtract_weighted_column, sum_column_squares,
)
from fastrobust._kernels.penalty.newton cimport get_newton_size, take_newton_step
from fastrobust._kernels.penalty.problem cimport (
    WorkingSet, compute_scores, get_l1_weight, get_l2_weight, update_residuals,
)
from fastrobust._kernels.primitives.loss_functions cimport WEIGHT
from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.workspace cimport (
    PADDING_RESERVE, allocate, allocate_indices, is_cancelled,
)
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.selection cimport select

cdef enum:
    MIN_ADMITTED = 12  # a round admits this many columns, or as many as are nonzero
    MAX_BLOCKED_STEPS = 8

# Rounding error must not activate a column that ties with an active one, such as its copy.
cdef double MAX_ACTIVITY = 1 + 1e-10
cdef double WARM_SCREENING_BOUND = 0.9
cdef double ROUGH_TOLERANCE = 1e-2  # while columns are waiting to be admitted
cdef double ROUNDING_ERROR = 1e-15

cdef struct Sweep:
    double excess  # the largest coordinate step, over the tolerance
    bint changed_signs


cdef Sweep sweep_coordinates(
    const PenalisedProblem* problem, WorkingSet* working_set, Iterate* iterate, double tolerance,
    Workspace work,
) noexcept nogil:
    """Minimise the majoriser along each coordinate in turn. The residuals become stale."""
    cdef const Matrix* matrix = &problem.design.matrix
    cdef Py_ssize_t a, j, n = matrix.n_rows
    cdef double* weights = allocate(&work, n)
    cdef double* scores = allocate(&work, n)
    cdef double old, new, gradient, l1, curvature, total_curvature, largest = 0, coef_size = 0
    cdef bint changed_signs = False
    simd.evaluate_loss(&problem.loss, WEIGHT, iterate.residuals, n, problem.scale, weights)
    simd.multiply(weights, matrix.counts, n)
    compute_scores(problem, iterate.residuals, scores)
    cdef double score_size = 2 * simd.sum_check_loss(scores, NULL, n, 0.5) / sqrt(matrix.total)
    for a in range(working_set.size):
        j = working_set.indices[a]
        old, l1 = iterate.coef[j], get_l1_weight(problem, j)
        gradient = dot_column(&problem.design, j, scores)
        if old == 0 and fabs(gradient) <= MAX_ACTIVITY * l1:
            continue
        curvature = working_set.curvatures[j] = sum_column_squares(&problem.design, j, weights)
        total_curvature = curvature + get_l2_weight(problem, j)
        gradient += curvature * old
        if total_curvature == 0:
            new = 0 if l1 > 0 else old
        elif fabs(gradient) <= MAX_ACTIVITY * l1:
            new = 0
        else:
            new = (gradient - copysign(l1, gradient)) / total_curvature
        coef_size += fabs(new) * sqrt(curvature)
        if new != old:
            subtract_weighted_column(&problem.design, j, new - old, weights, scores)
            iterate.coef[j] = new
            largest = max(largest, fabs(new - old) * sqrt(total_curvature))
            changed_signs |= l1 > 0 and not new * old > 0
    return Sweep(
        largest / max(tolerance * score_size, ROUNDING_ERROR * coef_size, 1e-300), changed_signs
    )


cdef bint solve_working_set(
    const PenalisedProblem* problem, WorkingSet* working_set, Iterate* iterate, double tolerance,
    int last_iteration, Workspace work,
) noexcept nogil:
    """Return whether it converged before iterate.n_iter reached `last_iteration`."""
    cdef Sweep sweep
    cdef double forcing
    cdef int _
    while iterate.n_iter < last_iteration and not is_cancelled(work):
        sweep = sweep_coordinates(problem, working_set, iterate, tolerance, work)
        update_residuals(problem, iterate, work)
        if sweep.excess <= 1:
            return True
        iterate.n_iter += 1
        forcing = 0.1 if sweep.changed_signs else min(max(0.3 / sweep.excess, 1e-3), 0.1)
        for _ in range(MAX_BLOCKED_STEPS):
            if not take_newton_step(problem, working_set, iterate, forcing, work):
                break
    return False


cdef void update_activities(
    const PenalisedProblem* problem, Iterate* iterate, Workspace work
) noexcept nogil:
    cdef double* scores = allocate(&work, problem.design.matrix.n_rows)
    cdef double l1
    cdef Py_ssize_t j
    compute_scores(problem, iterate.residuals, scores)
    for j in range(problem.design.matrix.n_columns):
        l1 = get_l1_weight(problem, j)
        if iterate.coef[j] or l1 == 0:
            iterate.activities[j] = 1
        else:
            iterate.activities[j] = fabs(dot_column(&problem.design, j, scores)) / l1


cdef bint has_new_violations(
    const WorkingSet* working_set, const Iterate* iterate, Py_ssize_t p
) noexcept nogil:
    """Whether a column outside the working set, which is sorted, fails its optimality condition."""
    cdef Py_ssize_t j, a = 0
    for j in range(p):
        if a < working_set.size and working_set.indices[a] == j:
            a += 1
        elif iterate.activities[j] > MAX_ACTIVITY:
            return True
    return False


cdef bint select_working_set(
    const PenalisedProblem* problem, const Iterate* iterate, WorkingSet* working_set, Workspace work
) noexcept nogil:
    """Take the support and the most active other columns. Return whether violators were left."""
    cdef Py_ssize_t j, support_size = 0, count = 0, p = problem.design.matrix.n_columns
    cdef double* candidates = allocate(&work, p)
    cdef double bound = iterate.screening_bound
    for j in range(p):
        if iterate.coef[j]:
            support_size += 1
        elif iterate.activities[j] >= bound:
            candidates[count] = iterate.activities[j]
            count += 1
    cdef Py_ssize_t limit = max(support_size, <Py_ssize_t>MIN_ADMITTED)
    if count > limit:
        bound = select(candidates, count, count - limit + 1).lower
    working_set.size = 0
    for j in range(p):
        if iterate.coef[j] or iterate.activities[j] >= bound or get_l1_weight(problem, j) == 0:
            working_set.indices[working_set.size] = j
            working_set.size += 1
    return bound > MAX_ACTIVITY and working_set.size < p


cdef void minimise_penalised(
    const PenalisedProblem* problem, Iterate* iterate, StoppingRule rule, Workspace work
) noexcept nogil:
    """Descend from iterate.coef. The residuals must be current on entry, and are so on exit."""
    cdef Py_ssize_t p = problem.design.matrix.n_columns
    cdef WorkingSet working_set = WorkingSet(allocate_indices(&work, p), 0, allocate(&work, p))
    cdef int first_iteration, last_iteration = iterate.n_iter + min(rule.max_iter, 1000000)
    cdef bint is_rough, is_stalled = False
    if isnan(iterate.screening_bound):
        update_activities(problem, iterate, work)
        iterate.screening_bound = WARM_SCREENING_BOUND
    iterate.converged = False
    while not iterate.converged:
        is_rough = select_working_set(problem, iterate, &working_set, work)
        if is_stalled:  # the most active columns cannot move, so the others must be tried
            is_rough, working_set.size = False, p
            fill_range(working_set.indices, p)
        first_iteration = iterate.n_iter
        if not solve_working_set(
            problem, &working_set, iterate,
            max(ROUGH_TOLERANCE if is_rough else 0, rule.tolerance), last_iteration, work,
        ):
            iterate.screening_bound = NAN
            return
        update_activities(problem, iterate, work)
        iterate.screening_bound = WARM_SCREENING_BOUND
        iterate.converged = not (is_rough or has_new_violations(&working_set, iterate, p))
        is_stalled = iterate.n_iter == first_iteration


cdef inline void fill_range(Py_ssize_t* indices, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        indices[j] = j


cdef Py_ssize_t get_descent_size(Py_ssize_t n, Py_ssize_t p, bint is_sparse) noexcept nogil:
    return 2 * p + get_newton_size(n, p, is_sparse) + PADDING_RESERVE
