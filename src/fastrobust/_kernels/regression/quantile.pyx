"""Exact quantile regression, at any size.

It minimises sum(count * r * (tau - (r < 0))), and stops at a vertex that is optimal for all rows.

Following Portnoy and Koenker (1997), a fit to a sample determines the sign of most optimal
residuals. Those rows add only a linear term, so the simplex method needs just the band of the rest.
With many columns that band is wide, and a descent on a smoothed loss leaves a narrower one.
"""

from libc.math cimport INFINITY, ceil, floor, sqrt
from libc.string cimport memcpy, memset

from fastrobust._kernels.design.model cimport OK, Data, Design, Fit, Method, Solution, Status
from fastrobust._kernels.design.preconditioner cimport invert_gram_diagonal
from fastrobust._kernels.primitives.loss_functions cimport HUBER, WEIGHT, Loss
from fastrobust._kernels.primitives.matrix cimport (
    Matrix, allocate_matrix, allocate_vector, gather_rows, gather_vector, get_column,
    get_matrix_size, get_response, slice_rows,
)
from fastrobust._kernels.regression.descriptor cimport (
    count_coefficients, estimate_descent_cost, get_standard_conditioning, rejects_never,
)
from fastrobust._kernels.regression.quantile_scores cimport compute_quantile_scores
from fastrobust._kernels.regression.task cimport (
    FitTask, get_matrix, get_residual_unit, report, report_with_median_scale, set_median_scale,
)
from fastrobust._kernels.runtime.random cimport Stream
from fastrobust._kernels.runtime.workspace cimport (
    PADDING_RESERVE, Workspace, allocate, allocate_indices, is_cancelled,
)
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.least_squares cimport (
    compute_leverages, compute_residuals, get_leverage_size,
)
from fastrobust._kernels.solvers.m_estimator cimport get_m_estimator_size, start_from_least_squares
from fastrobust._kernels.solvers.simplex cimport (
    ITERATION_LIMIT, OPTIMAL, UNBOUNDED, Simplex, SimplexStatus, allocate_simplex, compute_gradient,
    get_pivoting_size, get_simplex_size, has_other_optima, pivot_once, refresh_residual_signs,
    run_simplex, start_simplex,
)
from fastrobust._kernels.statistics.sampling cimport draw_subsample, get_sample_size
from fastrobust._kernels.statistics.selection cimport select_magnitude, select_signed

cdef enum:
    SUBSAMPLE_RATIO = 6  # rows of a matrix for each row of its sample
    MAX_UNBANDED_ROWS = 600  # up to which there is no band, and no workspace for one
    START_BLOCK = 2048  # rows that stay in the second-level cache


cdef inline Py_ssize_t get_max_band_size(Py_ssize_t n, Py_ssize_t p) noexcept nogil:
    return min(n // 2, n // 8 + 400 * p)


cdef inline Py_ssize_t get_initial_band_size(Py_ssize_t n, Py_ssize_t p, double tau) noexcept nogil:
    """Enough to span the sample fit's error, in ranks, nearly always."""
    return <Py_ssize_t>(4.6 * sqrt(tau * (1 - tau) * SUBSAMPLE_RATIO * p * n)) + 8 * p


cdef bint should_use_smoothed_start(const Design* design, double tau) noexcept nogil:
    """Whether pivots in a sample's band would cost more than `minimise_smoothed_loss`."""
    cdef Py_ssize_t i, j, n = design.matrix.n_rows, p = design.p
    cdef double length, dense_count = 0
    if p < 32 or n <= MAX_UNBANDED_ROWS or n < 8 * p:
        return False
    # Zeros cost nothing. Nor does a column whose few huge values determine its coefficient.
    for j in range(p):
        length = 1 / design.factor[j * (p + 1) + j]
        for i in range(8 if length * length < 200 * design.matrix.total else 0):
            dense_count += (get_column(&design.matrix, j)[i * (n // 8)] != 0) / 8.0
    return dense_count > p / 3.0 and dense_count * get_initial_band_size(n, p, tau) > 16 * n


cdef void minimise_smoothed_loss(
    const Design* design, double tau, double* coef, Workspace work
) noexcept nogil:
    """Nesterov's descent, on the check loss smoothed over a decreasing number of rows."""
    cdef Matrix matrix = design.matrix
    cdef Py_ssize_t j, k, n = matrix.n_rows, p = design.p
    cdef double* scores = allocate_vector(&work, n)
    cdef double* lookahead = allocate(&work, p)
    cdef double* step = allocate(&work, p)
    cdef double curvature, width = 0, smoothed_count = n / 2.0, min_smoothed_count = 1.5 * p
    matrix.counts, matrix.total = NULL, n
    memcpy(lookahead, coef, p * sizeof(double))
    for k in range(15 + p // 3):
        compute_residuals(&matrix, lookahead, scores)
        width = select_magnitude(&matrix, scores, floor(smoothed_count), width, work).lower
        if not 0 < width < INFINITY or is_cancelled(work):
            break
        simd.affine_clip(scores, 1, n, 0, 1 / width, 1, scores)
        simd.affine_clip(scores, 1, n, 1 - 2 * tau, 1, INFINITY, scores)
        simd.multiply(scores, design.matrix.counts, n)
        simd.multiply_transposed(&matrix, p, scores, step)
        simd.solve_lower(design.factor, p, p + 1, step)
        if smoothed_count == min_smoothed_count and simd.dot(
            step, step, p
        ) < 0.02 * smoothed_count * smoothed_count / n:
            break  # the fitted values are within a small fraction of `width` of the minimiser
        simd.solve_upper(design.factor, p, p + 1, step)
        # The smoothed rows form the Hessian. For random rows this is its largest eigenvalue.
        curvature = (smoothed_count + p + 2 * sqrt(smoothed_count * p)) / (n * width)
        simd.add_scaled(lookahead, 1.3 / curvature, step, p)
        for j in range(p):
            lookahead[j], coef[j] = lookahead[j] + k / (k + 3.0) * (
                lookahead[j] - coef[j]
            ), lookahead[j]
        smoothed_count = max(0.8 * smoothed_count, min_smoothed_count)


cdef void start_with_leverages(
    const Design* design, Simplex* full, double* leverages, Workspace work
) noexcept nogil:
    """`start_simplex`, `compute_gradient` and the leverages, in one pass over memory.

    Exact leverages cost O(n p**2), so a wide dense design gets those of uncorrelated columns.
    """
    cdef Py_ssize_t index, first, p = design.p
    cdef double* inverse_diagonal = NULL
    if should_use_smoothed_start(design, full.tau):
        inverse_diagonal = allocate(&work, p)
        invert_gram_diagonal(design.factor, p, inverse_diagonal)
    cdef Matrix rows
    cdef Simplex block = full[0]
    block.matrix, block.linear_term = &rows, allocate(&work, p)
    memcpy(full.gradient, full.linear_term, p * sizeof(double))
    for index in range((full.matrix.n_rows + START_BLOCK - 1) // START_BLOCK):
        first = index * START_BLOCK
        rows = slice_rows(full.matrix, first, START_BLOCK)
        block.residuals, block.signs = full.residuals + first, full.signs + first
        memcpy(block.linear_term, full.gradient, p * sizeof(double))  # the sum so far
        start_simplex(&block)
        compute_gradient(&block, work)
        if inverse_diagonal == NULL:
            compute_leverages(&rows, p, design.factor, p + 1, leverages + first, work)
        else:
            simd.compute_weighted_row_squares(&rows, p, inverse_diagonal, leverages + first)


cdef Py_ssize_t start_band(
    const Design* design, Simplex* full, Py_ssize_t size, Py_ssize_t* rows, Workspace work
) noexcept nogil:
    """Start at full.coef, and list the rows nearest to it, relative to its standard error there."""
    cdef Matrix matrix = full.matrix[0]
    cdef Py_ssize_t i, n = matrix.n_rows
    cdef double* distances = allocate_vector(&work, n)
    cdef const double* r = full.residuals
    cdef double ratio
    # A sample cannot predict a row of higher leverage, such as one of a rare factor level.
    cdef double max_leverage = max(30.0 * design.p, 0.002 * n) / design.matrix.total
    start_with_leverages(design, full, distances, work)
    for i in range(n):
        ratio = r[i] * r[i] / (distances[i] + 1e-300)
        distances[i] = 0.0 if distances[i] > max_leverage else ratio
    matrix.counts, matrix.total = NULL, n
    return simd.find_band(
        distances, n, -1, select_magnitude(&matrix, distances, size, 0, work).lower, rows
    )


cdef SimplexStatus solve_band(
    Simplex* full, const Py_ssize_t* rows, Py_ssize_t size, Workspace work
) noexcept nogil:
    """Move to the optimum given the signs of the other rows, or else to a ray.

    Rows of the basis must be in the band.
    """
    cdef const Matrix* matrix = full.matrix
    cdef Py_ssize_t i, k, p = matrix.n_columns - 1
    cdef Matrix band = allocate_matrix(&work, size, p + 1)
    gather_rows(matrix, rows, size, &band)
    if matrix.counts != NULL:
        band.counts = gather_vector(&work, matrix.counts, rows, size)
    band.total = matrix.total  # for the tolerances: the linear term sums over all rows
    cdef Simplex reduced = allocate_simplex(
        &work, &band, full.tau, allocate(&work, p), allocate_vector(&work, size)
    )
    memcpy(reduced.coef, full.coef, p * sizeof(double))
    memcpy(reduced.edges, full.edges, p * p * sizeof(double))
    memcpy(reduced.basis, full.basis, p * sizeof(Py_ssize_t))
    for i in range(size):
        reduced.residuals[i], reduced.signs[i] = full.residuals[rows[i]], full.signs[rows[i]]
        for k in range(p if reduced.signs[i] == 0 else 0):
            if full.basis[k] == rows[i]:
                reduced.basis[k] = i
    compute_gradient(&reduced, work)
    for k in range(p):
        reduced.linear_term[k] = full.gradient[k] - reduced.gradient[k]
        reduced.gradient[k] = full.gradient[k]
    cdef SimplexStatus status = run_simplex(&reduced, work)
    if status == ITERATION_LIMIT:
        return status

    memcpy(full.coef, reduced.coef, p * sizeof(double))
    memcpy(full.edges, reduced.edges, p * p * sizeof(double))
    memcpy(full.gradient, reduced.gradient, p * sizeof(double))
    for k in range(p):
        full.basis[k] = -1 if reduced.basis[k] < 0 else rows[reduced.basis[k]]
    for i in range(size):
        full.signs[rows[i]] = reduced.signs[i]
    full.n_pivots += reduced.n_pivots
    return status


cdef bint solve_in_bands(
    const Design* design, Simplex* full, Py_ssize_t target_size, Workspace work
) noexcept nogil:
    """Start at full.coef and solve bands. Return whether the optimum for all rows was reached."""
    cdef Py_ssize_t n = full.matrix.n_rows, p = design.p, max_size = get_max_band_size(n, p)
    cdef Py_ssize_t size, remaining_rays = 1 + p // 16, n_flipped, _
    cdef Py_ssize_t* rows = allocate_indices(&work, 2 * n)
    cdef double* start = allocate(&work, p)
    cdef SimplexStatus status
    memcpy(start, full.coef, p * sizeof(double))
    size = start_band(design, full, min(target_size, max_size), rows, work)
    for _ in range(12 + remaining_rays):
        if size > max_size or is_cancelled(work):
            break
        status = solve_band(full, rows, size, work)
        if status == ITERATION_LIMIT:
            break
        n_flipped = refresh_residual_signs(full, rows + size, work)
        if status == OPTIMAL and n_flipped == 0:
            return True
        remaining_rays -= status == UNBOUNDED
        if n_flipped <= size // 4 and (status == OPTIMAL or remaining_rays >= 0):
            if status == UNBOUNDED:  # a row outside the band, as of a rare level, blocks the ray
                pivot_once(full, work)
            memcpy(rows + size + n_flipped, full.basis, p * sizeof(Py_ssize_t))
            size = merge_new_rows(rows, size, n_flipped + p, full.signs)
            continue
        # Restart with a wider band: from this fit, unless the band was unbounded.
        if status == OPTIMAL:
            memcpy(start, full.coef, p * sizeof(double))
        else:
            memcpy(full.coef, start, p * sizeof(double))
        size = start_band(design, full, min(2 * target_size, max_size), rows, work)
        if status == UNBOUNDED and target_size >= max_size:
            break
        target_size = min(2 * target_size, max_size)
    return False


cdef Py_ssize_t merge_new_rows(
    Py_ssize_t* rows, Py_ssize_t size, Py_ssize_t n_new, double* signs
) noexcept nogil:
    """Drop duplicates and -1 from the rows after the first `size`. Return the new size."""
    cdef Py_ssize_t i, end = 0
    for i in range(size + n_new):
        if rows[i] >= 0 and signs[rows[i]] < 2:
            signs[rows[i]] += 4  # marks it as seen
            rows[end] = rows[i]
            end += 1
    for i in range(end):
        signs[rows[i]] -= 4
    return end


cdef bint solve_from_subsample(
    const Design* design, Simplex* simplex, Workspace work
) noexcept nogil:
    cdef const Matrix* matrix = simplex.matrix
    cdef Py_ssize_t n = matrix.n_rows, p = design.p
    cdef bint is_banded = n > MAX_UNBANDED_ROWS and 2 * get_initial_band_size(n, p, simplex.tau) < n
    cdef Workspace scratch = work
    cdef Matrix sample
    cdef Simplex sample_simplex
    if is_banded:
        sample = draw_subsample(&scratch, matrix, n // SUBSAMPLE_RATIO, n)
        sample_simplex = allocate_simplex(
            &scratch, &sample, simplex.tau, simplex.coef, allocate_vector(&scratch, sample.n_rows)
        )
        solve_from_subsample(design, &sample_simplex, scratch)
        solve_in_bands(design, simplex, get_initial_band_size(n, p, simplex.tau), work)
    else:
        start_simplex(simplex)
        compute_gradient(simplex, work)
    return run_simplex(simplex, work) == OPTIMAL


cdef bint solve_by_descent(const Design* design, Simplex* simplex, Workspace work) noexcept nogil:
    """Return False, with the start restored, if no band from the smoothed fit is optimal."""
    cdef Py_ssize_t p = design.p
    cdef double* start = allocate(&work, p)
    memcpy(start, simplex.coef, p * sizeof(double))
    minimise_smoothed_loss(design, simplex.tau, simplex.coef, work)
    if solve_in_bands(design, simplex, 3 * p, work):
        return run_simplex(simplex, work) == OPTIMAL
    memcpy(simplex.coef, start, p * sizeof(double))
    return False


cdef void add_jitter(double* y, Py_ssize_t n) noexcept nogil:
    cdef Stream state = 1
    cdef Py_ssize_t i
    for i in range(n):
        state = state * 6364136223846793005ULL + 1442695040888963407ULL
        y[i] += 1e-9 / 9007199254740992.0 * <long long>(state >> 11)


cdef bint fit_quantile(
    Design* design, double tau, bint check_uniqueness, Solution* fit, Workspace work
) noexcept nogil:
    """Returns whether the optimum was found not to be unique."""
    cdef Matrix* matrix = &design.matrix
    cdef Py_ssize_t n = matrix.n_rows, p = design.p
    cdef Simplex simplex = allocate_simplex(&work, matrix, tau, fit.coef, fit.residuals)
    cdef Workspace scratch = work
    cdef double* exact_y = allocate(&scratch, n)
    if design.start != NULL:
        memcpy(fit.coef, design.start, p * sizeof(double))
    elif n > 100_000:  # the fits to subsamples supply the start
        memset(fit.coef, 0, p * sizeof(double))
    else:
        start_from_least_squares(design, fit, work)

    # Ties would stall the pivots. So solve with y jittered, and then continue from that vertex,
    # which is nearly always optimal for y itself too.
    memcpy(exact_y, get_response(matrix), n * sizeof(double))
    add_jitter(get_response(matrix), n)
    if not (should_use_smoothed_start(design, tau) and solve_by_descent(design, &simplex, scratch)):
        solve_from_subsample(design, &simplex, scratch)
    memcpy(get_response(matrix), exact_y, n * sizeof(double))
    scratch = work
    refresh_residual_signs(&simplex, allocate_indices(&scratch, n), scratch)
    fit.converged = run_simplex(&simplex, work) == OPTIMAL
    fit.n_iter = simplex.n_pivots
    return check_uniqueness and fit.converged and has_other_optima(&simplex, work)


cdef Py_ssize_t get_solver_size(Py_ssize_t n, Py_ssize_t p) noexcept nogil:
    cdef Py_ssize_t m = n // SUBSAMPLE_RATIO, band = get_max_band_size(n, p)
    if n <= MAX_UNBANDED_ROWS:
        return get_pivoting_size(n, p)
    cdef Py_ssize_t band_size = get_matrix_size(band, p + 3) + get_simplex_size(band, p)
    return PADDING_RESERVE + max(
        get_sample_size(m, p + 1) + m + get_simplex_size(m, p) + get_solver_size(m, p),
        2 * n + p
        + max(
            get_pivoting_size(n, p) + get_leverage_size(p), band_size + get_pivoting_size(band, p)
        ),
    )


cdef Py_ssize_t get_quantile_size(Py_ssize_t n, Py_ssize_t p) noexcept nogil:
    return get_simplex_size(n, p) + n + p + get_solver_size(n, p) + PADDING_RESERVE


cdef void report_with_centred_scale(FitTask* task, Fit* fit) noexcept nogil:
    """Away from the median, the scale and the weights are those of the residuals about theirs."""
    cdef Matrix* matrix = get_matrix(task)
    cdef Py_ssize_t n = matrix.n_rows, p = task.design.p
    cdef Loss loss = Loss(HUBER, 1, 0, 0)
    cdef const double* r = task.solution.residuals
    cdef double centre, scale
    set_median_scale(task, p)
    if task.solution.scale > 0 and not is_cancelled(task.work):
        centre = (
            select_signed(matrix, r, ceil(matrix.total / 2), task.work)
            + select_signed(matrix, r, ceil((matrix.total + 1) / 2), task.work)
        ) / 2
        simd.affine_clip(r, 1, n, centre, 1, 1e300, task.weights)
        scale = 1.4826 * select_magnitude(
            matrix, task.weights, p + ceil((matrix.total - p) / 2), 0, task.work
        ).lower
        if scale > 1e-9 * task.solution.scale:  # else most residuals are tied
            task.solution.scale = scale
        simd.evaluate_loss(&loss, WEIGHT, task.weights, n, task.solution.scale, task.weights)
        simd.multiply(task.weights, matrix.counts, n)
    report(task, fit, NULL)


cdef Status run_quantile(FitTask* task, Fit* fit, Fit* _initial) noexcept nogil:
    cdef Matrix* matrix = get_matrix(task)
    cdef double tau = task.method.tau
    cdef bint non_unique = fit_quantile(
        task.design, tau, fit.check_uniqueness, &task.solution, task.work
    )
    if tau == 0.5:
        report_with_median_scale(task, task.design.p, fit)
    else:
        report_with_centred_scale(task, fit)
    fit.objective = get_residual_unit(task) * simd.sum_check_loss(
        task.solution.residuals, matrix.counts, matrix.n_rows, tau
    )
    fit.non_unique = non_unique
    return OK


cdef Py_ssize_t get_workspace_size(
    const Method* _method, const Data* data, int _workers
) noexcept nogil:
    cdef Py_ssize_t n = data.n_rows, p = count_coefficients(data)
    return max(get_quantile_size(n, p), get_m_estimator_size(n, p))


QUANTILE_ESTIMATOR = Estimator(
    fit=run_quantile, get_workspace_size=get_workspace_size,
    get_conditioning=get_standard_conditioning, estimate_cost=estimate_descent_cost,
    compute_scores=compute_quantile_scores, rejects_rows=rejects_never, prepare_scores=NULL,
)
