"""Sparse LTS and elastic-net S: minimise scale(residuals)**2 / 2 plus the penalty.

The shared search derives its starts from the columns of its matrix, which it cannot do for more
columns than rows. So it is given a few features of each row instead. The first feature is the
row's index over n, by which the criterion finds the design's rows in any subsample.
"""

from libc.math cimport INFINITY, NAN, exp, floor, sqrt
from libc.string cimport memcpy, memset

from fastrobust._kernels.penalty.descent cimport get_descent_size, minimise_penalised
from fastrobust._kernels.penalty.problem cimport (
    compute_penalty, count_parameters, set_squared_loss, update_residuals,
)
from fastrobust._kernels.primitives.loss_functions cimport BISQUARE
from fastrobust._kernels.primitives.matrix cimport (
    allocate_matrix, allocate_vector, gather_rows, gather_vector, get_matrix_size,
)
from fastrobust._kernels.runtime.random cimport Stream, draw_below, draw_uniform
from fastrobust._kernels.runtime.workspace cimport (
    PADDING_RESERVE, allocate, allocate_indices, is_cancelled,
)
from fastrobust._kernels.search.multistart cimport (
    UNTIL_CONVERGED, Candidate, Criterion, get_search_size, run_search,
)
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.scale cimport BISQUARE_RHO, solve_m_scale
from fastrobust._kernels.statistics.selection cimport (
    OrderStatistics, mark_smallest_rows, select_magnitude,
)

cdef enum:
    MIN_START_ROWS = 3
    MAX_START_ROWS = 16
    MAX_HALVINGS = 6
    START_ITERATIONS = 3
    MAX_SEARCH_STEPS = 50
    MAX_EXPANDED_ROWS = 8192  # bounds the sample into which the search expands frequencies

cdef double SEARCH_TOLERANCE = 1e-3
cdef double MIN_SCALE = 1e-14

cdef struct Relaxation:
    double factor
    double* previous_step

cdef struct SearchSettings:
    const PenalisedProblem* problem
    const ScaleObjective* objective
    const Matrix* features

# The search does not pass the criterion to the functions that make starts, so they find the
# settings here. That is why the search must stay on one thread.
cdef extern from *:
    """
    #if defined(_MSC_VER)
    static __declspec(thread) const void* current_settings;
    #else
    static _Thread_local const void* current_settings;
    #endif
    """
    const void* current_settings


cdef double linearise_objective(
    const PenalisedProblem* original, const ScaleObjective* objective, const double* residuals,
    double guess, double* weights, PenalisedProblem* local, Workspace work,
) noexcept nogil:
    """Return the scale, and set `local` to a problem with the same gradient at these residuals."""
    cdef const Matrix* matrix = &original.design.matrix
    cdef Py_ssize_t n = matrix.n_rows
    cdef double h, scale, multiplier
    cdef OrderStatistics cut
    local[0] = original[0]
    if objective.is_trimmed:
        h = floor(objective.coverage * matrix.total + 0.5)
        cut = select_magnitude(matrix, residuals, h, 2 * guess, work)
        mark_smallest_rows(matrix, residuals, h, cut, weights)
        set_squared_loss(local)
        local.design.matrix.counts, local.design.matrix.total = weights, h
        return sqrt(simd.sum_squares(residuals, weights, n) / h)
    scale = solve_m_scale(
        matrix, residuals, BISQUARE_RHO, objective.tuning, (1 - objective.coverage) * matrix.total,
        guess, 1e-7,
    )
    local.loss.kind, local.loss.tuning, local.scale = BISQUARE, objective.tuning, scale
    if scale > 0:  # mean(u * psi(u))
        multiplier = objective.tuning * objective.tuning / (6 * matrix.total) * (
            simd.sum_bisquare_slope(residuals, matrix.counts, n, objective.tuning * scale)
        )
        local.l1, local.l2 = multiplier * original.l1, multiplier * original.l2
    return scale


cdef void relax_step(
    Relaxation* relaxation, const double* origin, double* coef, Py_ssize_t p
) noexcept nogil:
    """Rescale the step from `origin` to `coef` by Aitken's rule. A zero in `coef` stays zero."""
    cdef double step, change, overlap = 0, squares = 0
    cdef Py_ssize_t j
    for j in range(p):
        step = coef[j] - origin[j]
        change = step - relaxation.previous_step[j]
        overlap += relaxation.previous_step[j] * change
        squares += change * change
        relaxation.previous_step[j] = step
    relaxation.factor = 1 if not overlap < 0 else min(
        max(-relaxation.factor * overlap / squares, 0.1), 4.0
    )
    for j in range(p):
        if coef[j]:
            coef[j] = origin[j] + relaxation.factor * relaxation.previous_step[j]


cdef double descend_scale(
    const PenalisedProblem* original, const ScaleObjective* objective, Iterate* iterate,
    StoppingRule rule, double* scale, Workspace work,
) noexcept nogil:
    """Descend until a step does not move, and return the objective. `scale` holds a guess.

    A step on the trimmed objective always descends. One on the S objective ignores the change in
    the scale, so it is rescaled, and then halved while it ascends.
    """
    cdef Py_ssize_t j, p = original.design.matrix.n_columns
    cdef double* weights = allocate_vector(&work, original.design.matrix.n_rows)
    cdef double* origin = allocate(&work, p)
    cdef Relaxation relaxation = Relaxation(1, allocate(&work, p))
    cdef StoppingRule step_rule = StoppingRule(2 if objective.is_trimmed else 1, rule.tolerance)
    cdef PenalisedProblem local
    cdef double value, previous_value = INFINITY
    cdef int step = 0, halving_count = 0, first_iteration
    memset(relaxation.previous_step, 0, p * sizeof(double))
    iterate.converged = False
    while True:
        update_residuals(original, iterate, work)
        scale[0] = linearise_objective(
            original, objective, iterate.residuals, scale[0], weights, &local, work
        )
        value = scale[0] * scale[0] / 2 + compute_penalty(original, iterate.coef)
        iterate.converged |= scale[0] < MIN_SCALE and not objective.is_trimmed
        if iterate.converged or is_cancelled(work):
            return value
        if value > (1 + 1e-12) * previous_value and halving_count < MAX_HALVINGS:
            for j in range(p):
                iterate.coef[j] = (iterate.coef[j] + origin[j]) / 2
            relaxation.factor, halving_count = relaxation.factor / 2, halving_count + 1
            continue
        if step == rule.max_iter:
            return value
        memcpy(origin, iterate.coef, p * sizeof(double))
        first_iteration, iterate.screening_bound = iterate.n_iter, NAN
        minimise_penalised(&local, iterate, step_rule, work)
        iterate.converged &= iterate.n_iter == first_iteration
        if not (objective.is_trimmed or iterate.converged):
            relax_step(&relaxation, origin, iterate.coef, p)
            previous_value, halving_count = value, 0
        step += 1


cdef inline Iterate allocate_iterate(
    Workspace* work, const PenalisedProblem* problem, double* coef
) noexcept nogil:
    cdef const Matrix* matrix = &problem.design.matrix
    return Iterate(
        coef=coef, residuals=allocate_vector(work, matrix.n_rows),
        activities=allocate(work, matrix.n_columns), screening_bound=NAN, damping=0,
        prefers_cholesky=False, n_iter=0, converged=False,
    )


cdef inline Py_ssize_t get_design_row(
    const SearchSettings* settings, const Matrix* sample, Py_ssize_t i
) noexcept nogil:
    return <Py_ssize_t>(sample.values[i] * settings.features.n_rows + 0.5)


cdef PenalisedProblem gather_problem(
    const PenalisedProblem* original, const Py_ssize_t* rows, Py_ssize_t count, Workspace* work
) noexcept nogil:
    cdef PenalisedProblem problem = original[0]
    problem.design.matrix = allocate_matrix(work, count, original.design.matrix.n_columns)
    gather_rows(&original.design.matrix, rows, count, &problem.design.matrix)
    problem.y = gather_vector(work, original.y, rows, count)
    return problem


cdef PenalisedProblem restrict_problem(
    const SearchSettings* settings, const Matrix* sample, Workspace* work
) noexcept nogil:
    """The problem on the sample's rows. Its gradient is noisier, so its L1 penalty is larger."""
    if sample.values == settings.features.values:
        return settings.problem[0]
    cdef Py_ssize_t i
    cdef Py_ssize_t* rows = allocate_indices(work, sample.n_rows)
    for i in range(sample.n_rows):
        rows[i] = get_design_row(settings, sample, i)
    cdef PenalisedProblem problem = gather_problem(settings.problem, rows, sample.n_rows, work)
    problem.design.matrix.counts, problem.design.matrix.total = sample.counts, sample.total
    if problem.design.matrix.n_columns > sample.n_rows // 4:
        problem.l1 *= sqrt(max(<double>settings.features.n_rows / sample.n_rows, 1.0))
    return problem


cdef void fit_start(PenalisedProblem* problem, double* coef, Workspace work) noexcept nogil:
    """A few iterations of penalised least squares, from `coef`."""
    cdef Iterate iterate = allocate_iterate(&work, problem, coef)
    set_squared_loss(problem)
    update_residuals(problem, &iterate, work)
    minimise_penalised(problem, &iterate, StoppingRule(START_ITERATIONS, SEARCH_TOLERANCE), work)


cdef void start_at_random(
    const Matrix* sample, Stream stream, double* coef, Workspace work
) noexcept nogil:
    cdef const SearchSettings* settings = <const SearchSettings*>current_settings
    cdef Py_ssize_t p = settings.problem.design.matrix.n_columns
    cdef Py_ssize_t rows[MAX_START_ROWS]
    cdef Py_ssize_t i, count = MIN_START_ROWS + draw_below(
        &stream, min(p, <Py_ssize_t>(MAX_START_ROWS - MIN_START_ROWS + 1))
    )
    for i in range(count):
        rows[i] = get_design_row(settings, sample, draw_below(&stream, sample.n_rows))
    cdef PenalisedProblem problem = gather_problem(settings.problem, rows, count, &work)
    memset(coef, 0, p * sizeof(double))
    fit_start(&problem, coef, work)


cdef void start_from_rows(
    const Matrix* sample, const double* weights, double* coef, Workspace work
) noexcept nogil:
    """With no weights, start at zero, where the response is centred."""
    cdef const SearchSettings* settings = <const SearchSettings*>current_settings
    memset(coef, 0, settings.problem.design.matrix.n_columns * sizeof(double))
    if weights == NULL:
        return
    cdef PenalisedProblem problem = restrict_problem(settings, sample, &work)
    problem.design.matrix.counts = <double*>weights
    problem.design.matrix.total = max(simd.sum_values(weights, NULL, sample.n_rows), 1.0)
    fit_start(&problem, coef, work)


cdef void descend_candidate(
    const Criterion* criterion, const Matrix* sample, Candidate* candidate, int steps,
    Workspace work,
) noexcept nogil:
    cdef const SearchSettings* settings = <const SearchSettings*>criterion.settings
    cdef PenalisedProblem problem = restrict_problem(settings, sample, &work)
    cdef Iterate iterate = allocate_iterate(&work, &problem, candidate.parameters)
    candidate.objective = sqrt(2 * descend_scale(
        &problem, settings.objective, &iterate,
        StoppingRule(min(steps, <int>MAX_SEARCH_STEPS), SEARCH_TOLERANCE), &candidate.scale_hint,
        work,
    ))
    if settings.objective.df_cost > 0:
        candidate.objective = candidate.scale_hint * exp(
            settings.objective.df_cost * count_parameters(&problem, iterate.coef) / sample.total
        )
    candidate.converged = iterate.converged or steps == UNTIL_CONVERGED


cdef double screen_start(
    const Criterion* criterion, const Matrix* sample, const double* coef, double scale_hint,
    Workspace work,
) noexcept nogil:
    cdef Candidate candidate = Candidate(<double*>coef, 0, scale_hint, 0, False)
    descend_candidate(criterion, sample, &candidate, 0, work)
    return candidate.objective


cdef void perturb_candidate(
    const Criterion* criterion, const Matrix* sample, Candidate* candidate, Stream stream,
    Workspace work,
) noexcept nogil:
    """Refit a random 70% of the rows that are within a few scales of the fit."""
    cdef PenalisedProblem problem = restrict_problem(
        <const SearchSettings*>criterion.settings, sample, &work
    )
    cdef Iterate iterate = allocate_iterate(&work, &problem, candidate.parameters)
    cdef double* weights = iterate.residuals
    cdef Py_ssize_t i, n = sample.n_rows
    update_residuals(&problem, &iterate, work)
    simd.mark_within(iterate.residuals, n, 6 * candidate.scale_hint, weights)
    for i in range(n):
        weights[i] *= draw_uniform(&stream) < 0.7
    simd.multiply(weights, sample.counts, n)
    problem.design.matrix.counts = weights
    problem.design.matrix.total = max(simd.sum_values(weights, NULL, n), 1.0)
    fit_start(&problem, candidate.parameters, work)
    candidate.converged = False


cdef Py_ssize_t get_shared_size(Py_ssize_t n_rows, Py_ssize_t n_columns) noexcept nogil:
    """What the search's own code may need. The criterion's part depends on the design's width."""
    return 4 * n_rows


cdef Criterion create_criterion(const SearchSettings* settings) noexcept nogil:
    cdef Criterion criterion
    memset(&criterion, 0, sizeof(Criterion))
    criterion.settings, criterion.n_parameters = settings, settings.problem.design.matrix.n_columns
    criterion.get_workspace_size = get_shared_size
    criterion.start_at_random, criterion.start_from_rows = start_at_random, start_from_rows
    criterion.screen_start, criterion.descend = screen_start, descend_candidate
    criterion.perturb_candidate = perturb_candidate
    return criterion


cdef void search_penalised(
    const PenalisedProblem* problem, const ScaleObjective* objective, const Matrix* features,
    uint64_t seed, double* coef, Workspace work,
) noexcept nogil:
    """Write a point in the best basin found. It requires a dense design, and one worker."""
    global current_settings
    cdef SearchSettings settings = SearchSettings(problem, objective, features)
    cdef Criterion criterion = create_criterion(&settings)
    cdef Candidate best = Candidate(coef, 0, 0, 0, False)
    criterion.coverage, criterion.has_many_local_optima = objective.coverage, objective.is_trimmed
    current_settings = &settings
    run_search(&criterion, features, seed, &best, work)


cdef Py_ssize_t get_penalised_search_size(
    const PenalisedProblem* problem, const Matrix* features
) noexcept nogil:
    cdef SearchSettings settings = SearchSettings(problem, NULL, features)
    cdef Criterion criterion = create_criterion(&settings)
    cdef Py_ssize_t p = criterion.n_parameters, n = max(
        features.n_rows, <Py_ssize_t>min(features.total, <double>MAX_EXPANDED_ROWS),
        <Py_ssize_t>MAX_START_ROWS,
    )
    return (
        get_search_size(&criterion, features.n_rows, features.n_columns, features.counts != NULL, 1)
        + get_matrix_size(n, p) + 5 * n + 4 * p + get_descent_size(n, p, False) + PADDING_RESERVE
    )
