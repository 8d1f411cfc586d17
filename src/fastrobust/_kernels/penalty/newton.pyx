"""Newton's step on the nonzero coefficients, within their orthant, where the penalty is smooth.

Coordinate descent finds the signs quickly, but converges slowly on correlated columns. The step
solves (X.T @ D @ X + diagonal) @ step = gradient, with D = psi', by conjugate gradients or by
Cholesky's method, whichever is cheaper. If that matrix is indefinite, D = max(psi', 0).
"""

from libc.math cimport INFINITY, copysign, fabs
from libc.string cimport memcpy, memset

from fastrobust._kernels.penalty.columns cimport (
    Columns, count_entries, dot_column, gather_column, subtract_product,
)
from fastrobust._kernels.penalty.problem cimport compute_scores, get_l1_weight, get_l2_weight
from fastrobust._kernels.primitives.loss_functions cimport DPSI, RHO, get_loss_traits
from fastrobust._kernels.primitives.matrix cimport (
    Matrix, allocate_matrix, allocate_vector, gather_vector, get_column, get_matrix_size,
    get_response,
)
from fastrobust._kernels.runtime.workspace cimport (
    PADDING_RESERVE, allocate, allocate_indices, is_cancelled,
)
from fastrobust._kernels.simd cimport loops as simd

cdef enum:
    MAX_CHOLESKY_COLUMNS = 2048
    MAX_DENSIFIED_SIZE = 16777216  # doubles, for the dense copy of a sparse design's support
    MIN_CG_ITERATIONS = 8          # Cholesky's method is used at once if it costs fewer
    MAX_CG_ITERATIONS = 1000
    MAX_LINE_EVALUATIONS = 40

cdef double MIN_DAMPING = 4e-12  # just above the pivot at which Cholesky drops a column

cdef enum SolveStatus:
    SOLVED
    UNFINISHED
    INDEFINITE

cdef struct NewtonSystem:
    Py_ssize_t size
    Py_ssize_t* indices
    double* gradient        # downhill
    double* diagonal        # the ridge and the damping
    double* preconditioner  # approximates the inverse of the whole diagonal
    double* row_curvatures  # D
    double* step

# The objective along coef + t * direction, for t in [0, 1].
cdef struct Segment:
    const double* residuals
    double* direction
    double* residual_change
    double* scratch
    double initial_slope
    double penalty_slope
    double penalty_curvature


cdef NewtonSystem build_system(
    const PenalisedProblem* problem, const WorkingSet* working_set, const Iterate* iterate,
    Workspace* work,
) noexcept nogil:
    cdef const Matrix* matrix = &problem.design.matrix
    cdef Py_ssize_t a, j, k = 0, n = matrix.n_rows, capacity = working_set.size
    cdef NewtonSystem system = NewtonSystem(
        0, allocate_indices(work, capacity), allocate(work, capacity), allocate(work, capacity),
        allocate(work, capacity), allocate_vector(work, n), allocate(work, capacity),
    )
    cdef double* row_values = system.row_curvatures
    cdef double ridge, coef, curvature
    compute_scores(problem, iterate.residuals, row_values)
    for a in range(capacity):
        j = working_set.indices[a]
        coef = iterate.coef[j]
        if coef == 0:
            continue
        ridge, curvature = get_l2_weight(problem, j), working_set.curvatures[j]
        if curvature + ridge > 0:
            system.indices[k] = j
            system.gradient[k] = (
                dot_column(&problem.design, j, row_values)
                - copysign(get_l1_weight(problem, j), coef) - ridge * coef
            )
            system.diagonal[k] = ridge + max(iterate.damping, MIN_DAMPING) * curvature
            system.preconditioner[k] = 1 / (ridge + curvature)
            k += 1
    system.size = k
    simd.evaluate_loss(&problem.loss, DPSI, iterate.residuals, n, problem.scale, row_values)
    simd.multiply(row_values, matrix.counts, n)
    return system


cdef SolveStatus solve_by_conjugate_gradients(
    const Columns* design, NewtonSystem* system, double forcing, int max_iter, Workspace work
) noexcept nogil:
    """Iterate until the system's residual has fallen by the factor `forcing`."""
    cdef Py_ssize_t a, k = system.size, n = design.matrix.n_rows
    cdef double* remainder = allocate(&work, k)
    cdef double* direction = allocate(&work, k)
    cdef double* product = allocate(&work, k)
    cdef double* row_values = allocate(&work, n)
    cdef double squares, length, previous_squares = INFINITY, target = 0
    cdef int iteration
    memcpy(remainder, system.gradient, k * sizeof(double))
    memset(direction, 0, k * sizeof(double))
    memset(system.step, 0, k * sizeof(double))
    for iteration in range(max_iter):
        squares = simd.sum_squares(remainder, system.preconditioner, k)
        if iteration == 0:
            target = forcing * forcing * squares
        if squares <= target or is_cancelled(work):
            return SOLVED
        for a in range(k):
            direction[a] = (
                system.preconditioner[a] * remainder[a] + squares / previous_squares * direction[a]
            )
        memset(row_values, 0, n * sizeof(double))
        subtract_product(design, system.indices, direction, k, row_values)
        simd.multiply(row_values, system.row_curvatures, n)
        for a in range(k - 1, -1, -1):  # the last columns are still in the cache
            product[a] = system.diagonal[a] * direction[a] - dot_column(
                design, system.indices[a], row_values
            )
        length = squares / simd.dot(direction, product, k)
        if not 0 < length < INFINITY:
            return INDEFINITE
        simd.add_scaled(system.step, length, direction, k)
        simd.add_scaled(remainder, -length, product, k)
        previous_squares = squares
    return UNFINISHED


cdef SolveStatus solve_by_cholesky(
    const Columns* design, NewtonSystem* system, const Py_ssize_t* rows, Py_ssize_t row_count,
    Workspace work,
) noexcept nogil:
    """`rows` are those of nonzero curvature."""
    cdef Py_ssize_t a, k = system.size
    cdef double* weights = gather_vector(&work, system.row_curvatures, rows, row_count)
    cdef double* zeros = allocate(&work, design.matrix.n_rows)
    cdef double* factor = allocate(&work, k * k)
    cdef Matrix support = allocate_matrix(&work, row_count, k)
    if design.starts != NULL:
        memset(zeros, 0, design.matrix.n_rows * sizeof(double))
    for a in range(k):
        gather_column(design, system.indices[a], rows, row_count, zeros, get_column(&support, a))
    simd.compute_gram(&support, get_response(&support), weights, factor)
    for a in range(k):
        factor[a * k + a] += system.diagonal[a]
    cdef bint is_definite = simd.factor_cholesky(factor, k, k, 0) == 0
    memcpy(system.step, system.gradient, k * sizeof(double))
    simd.solve_lower(factor, k, k, system.step)
    simd.solve_upper(factor, k, k, system.step)
    return SOLVED if is_definite else INDEFINITE


cdef SolveStatus solve_system(
    const Columns* design, NewtonSystem* system, Iterate* iterate, double forcing, Workspace work
) noexcept nogil:
    """Run conjugate gradients until they have cost as much as Cholesky's method would."""
    cdef Py_ssize_t a, k = system.size, n = design.matrix.n_rows, entry_count = n
    cdef Py_ssize_t* rows = allocate_indices(&work, n + 16)
    cdef Py_ssize_t row_count = simd.find_outside(system.row_curvatures, n, 0, 0, rows)
    if k > MAX_CHOLESKY_COLUMNS or (
        design.starts != NULL and get_matrix_size(row_count, k) > MAX_DENSIFIED_SIZE
    ):
        return solve_by_conjugate_gradients(design, system, forcing, MAX_CG_ITERATIONS, work)
    for a in range(k):
        entry_count += count_entries(design, system.indices[a]) * (
            1 if design.starts == NULL else 6
        )
    cdef double budget = (row_count * (2 + k / 12.0) + k * k / 12.0) * k / entry_count
    cdef SolveStatus status
    if not iterate.prefers_cholesky and budget > MIN_CG_ITERATIONS:
        status = solve_by_conjugate_gradients(
            design, system, forcing, <int>min(budget, <double>MAX_CG_ITERATIONS), work
        )
        if status != UNFINISHED:
            return status
        iterate.prefers_cholesky = True
    return solve_by_cholesky(design, system, rows, row_count, work)


cdef void project_step(
    const PenalisedProblem* problem, const NewtonSystem* system, const double* coef, double length,
    Segment* segment,
) noexcept nogil:
    """Set the segment to length * step, with each coefficient stopped at zero."""
    cdef Py_ssize_t a, j
    cdef double change, l1, l2
    segment.penalty_slope = segment.penalty_curvature = 0
    for a in range(system.size):
        j, change = system.indices[a], length * system.step[a]
        l1, l2 = get_l1_weight(problem, j), get_l2_weight(problem, j)
        if l1 > 0 and change / coef[j] < -1 + 1e-12:
            change = -coef[j]
        segment.direction[a] = change
        segment.penalty_slope += (copysign(l1, coef[j]) + l2 * coef[j]) * change
        segment.penalty_curvature += l2 * change * change
    segment.initial_slope = -simd.dot(system.gradient, segment.direction, system.size)
    memset(segment.residual_change, 0, problem.design.matrix.n_rows * sizeof(double))
    subtract_product(
        &problem.design, system.indices, segment.direction, system.size, segment.residual_change
    )


cdef inline double* move_residuals(const Segment* segment, Py_ssize_t n, double t) noexcept nogil:
    memcpy(segment.scratch, segment.residuals, n * sizeof(double))
    simd.add_scaled(segment.scratch, t, segment.residual_change, n)
    return segment.scratch


cdef double compute_slope(
    const PenalisedProblem* problem, const Segment* segment, double t
) noexcept nogil:
    cdef Py_ssize_t n = problem.design.matrix.n_rows
    compute_scores(problem, move_residuals(segment, n, t), segment.scratch)
    return (
        simd.dot(segment.scratch, segment.residual_change, n) + segment.penalty_slope
        + t * segment.penalty_curvature
    )


cdef double sum_loss(
    const PenalisedProblem* problem, const Segment* segment, double t
) noexcept nogil:
    cdef Py_ssize_t n = problem.design.matrix.n_rows
    cdef double* values = move_residuals(segment, n, t)
    simd.evaluate_loss(&problem.loss, RHO, values, n, problem.scale, values)
    return problem.scale * problem.scale * simd.sum_values(values, problem.design.matrix.counts, n)


cdef bint is_descent(
    const PenalisedProblem* problem, const Segment* segment, double t
) noexcept nogil:
    """Whether the objective is lower at t than at 0.

    A convex loss is judged by its slopes, since one huge residual would absorb any difference.
    """
    if not segment.initial_slope < 0:
        return False
    if get_loss_traits(problem.loss.kind).is_convex:
        return compute_slope(problem, segment, t / 2) + compute_slope(problem, segment, t) < 0
    return (
        sum_loss(problem, segment, t) + t * (
            segment.penalty_slope + t * segment.penalty_curvature / 2
        )
        <= (1 + 1e-14) * sum_loss(problem, segment, 0)
    )


cdef double search_segment(const PenalisedProblem* problem, const Segment* segment) noexcept nogil:
    """Approach the minimum: by the Illinois method if the loss is convex, and else by halving."""
    cdef double low = 0, high = 1, t = 1, slope, low_slope = segment.initial_slope, high_slope
    cdef int _, side = 0
    if is_descent(problem, segment, 1):
        return 1
    if not low_slope < 0:
        return 0
    if not get_loss_traits(problem.loss.kind).is_convex:
        for _ in range(MAX_LINE_EVALUATIONS):
            t /= 2
            if is_descent(problem, segment, t):
                return t
        return 0
    high_slope = compute_slope(problem, segment, 1)
    if not 0 < high_slope < INFINITY:
        return 0
    for _ in range(MAX_LINE_EVALUATIONS):
        t = low + (high - low) * low_slope / (low_slope - high_slope)
        slope = compute_slope(problem, segment, t)
        if 0.05 * segment.initial_slope <= slope <= -1e-6 * segment.initial_slope:
            return t
        if slope < 0:
            low, low_slope, high_slope, side = t, slope, high_slope / (2 if side < 0 else 1), -1
        else:
            high, high_slope, low_slope, side = t, slope, low_slope / (2 if side > 0 else 1), 1
    return low


cdef bint take_newton_step(
    const PenalisedProblem* problem, const WorkingSet* working_set, Iterate* iterate,
    double forcing, Workspace work,
) noexcept nogil:
    """Update coef and the residuals. Return whether the step was taken, but cut short."""
    cdef NewtonSystem system = build_system(problem, working_set, iterate, &work)
    cdef Py_ssize_t a, j, n = problem.design.matrix.n_rows
    cdef double length = 1, first_zero = 1, t = 1
    cdef Segment segment
    if system.size == 0:
        return False
    if solve_system(&problem.design, &system, iterate, forcing, work) == INDEFINITE and (
        simd.count_below(system.row_curvatures, n, 0)
    ):
        for a in range(n):
            system.row_curvatures[a] = max(system.row_curvatures[a], 0.0)
        solve_system(&problem.design, &system, iterate, forcing, work)
    segment.residuals, segment.direction = iterate.residuals, allocate(&work, system.size)
    segment.residual_change, segment.scratch = allocate(&work, n), allocate(&work, n)
    for a in range(system.size):
        j = system.indices[a]
        if get_l1_weight(problem, j) > 0 and system.step[a] / iterate.coef[j] < -1:
            first_zero = min(first_zero, fabs(iterate.coef[j] / system.step[a]))
    while length > max(first_zero, 1e-4):  # a projected step can zero many coefficients at once
        project_step(problem, &system, iterate.coef, length, &segment)
        if is_descent(problem, &segment, 1):
            break
        length /= 4
    else:
        length = first_zero
        project_step(problem, &system, iterate.coef, length, &segment)
        t = search_segment(problem, &segment)
    if t > 0:
        for a in range(system.size):
            iterate.coef[system.indices[a]] += t * segment.direction[a]
        simd.add_scaled(iterate.residuals, t, segment.residual_change, n)
    if t * length > 0.7:
        iterate.damping /= 8
    elif t < 0.3:
        iterate.damping = min(max(4 * iterate.damping, 1e-4), 1.0)
    return 0 < t * length < 1


cdef Py_ssize_t get_newton_size(Py_ssize_t n, Py_ssize_t p, bint is_sparse) noexcept nogil:
    cdef Py_ssize_t k = min(p, <Py_ssize_t>MAX_CHOLESKY_COLUMNS)
    cdef Py_ssize_t support_size = get_matrix_size(n, k)
    if is_sparse:
        support_size = min(support_size, <Py_ssize_t>MAX_DENSIFIED_SIZE)
    return 4 * n + 8 * p + k * k + support_size + PADDING_RESERVE
