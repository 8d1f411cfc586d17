"""Least median of squares: minimise the h-th smallest abs(r), the half-width of a strip.

A descent stops when no Chebyshev refit of the h rows, with one edge row excluded, is narrower.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from fastrobust._kernels.design.model cimport (
    BAD_COVERAGE, OK, Data, Design, Fit, Method, Solution, Status,
)
from fastrobust._kernels.primitives.matrix cimport Matrix, allocate_vector, get_column, get_response
from fastrobust._kernels.regression.coverage cimport resolve_coverage
from fastrobust._kernels.regression.descriptor cimport (
    count_coefficients, estimate_search_cost, get_robust_conditioning, rejects_never,
)
from fastrobust._kernels.regression.lts cimport create_lts_criterion
from fastrobust._kernels.regression.task cimport (
    FitTask, detect_exact_fit, get_matrix, get_residual_unit, report,
)
from fastrobust._kernels.runtime.workspace cimport (
    Workspace, allocate, allocate_indices, is_cancelled,
)
from fastrobust._kernels.search.multistart cimport (
    UNTIL_CONVERGED, Candidate, Criterion, count_covered_rows,
)
from fastrobust._kernels.search.regression_search cimport (
    BoundedLoss, get_regression_search_size, search_regression,
)
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.least_squares cimport compute_residuals
from fastrobust._kernels.solvers.minimax cimport fit_minimax, get_minimax_size
from fastrobust._kernels.statistics.normal cimport solve_central_bound
from fastrobust._kernels.statistics.selection cimport (
    OrderStatistics, mark_smallest_rows, select_magnitude,
)

# With one predictor and at most this many rows, the search is exhaustive.
cdef Py_ssize_t MAX_EXHAUSTIVE_ROWS = 150


cdef inline OrderStatistics compute_half_width(
    const Matrix* matrix, double h, const double* coef, double* r, double cutoff_hint,
    Workspace work,
) noexcept nogil:
    compute_residuals(matrix, coef, r)
    return select_magnitude(matrix, r, h, cutoff_hint, work)


cdef double refit_minimax(
    const Matrix* matrix, double h, double* coef, double* r, Py_ssize_t excluded_row, Workspace work
) noexcept nogil:
    """Refit the h nearest rows, except `excluded_row` (or -1), by minimax. Return the half-width.

    `r` must hold the residuals of `coef`, and is updated.
    """
    cdef Py_ssize_t n = matrix.n_rows
    cdef double* included = allocate_vector(&work, n)
    if excluded_row >= 0:
        r[excluded_row] = 1e300
    cdef OrderStatistics cutoff = select_magnitude(matrix, r, h - (excluded_row >= 0), 0, work)
    mark_smallest_rows(matrix, r, h - (excluded_row >= 0), cutoff, included)
    simd.affine_clip(included, 1, n, 0, 1, 1, included)
    fit_minimax(matrix, included, coef, r, work)
    return compute_half_width(matrix, h, coef, r, cutoff.lower, work).lower


cdef void descend(
    const Criterion* criterion, const Matrix* matrix, Candidate* candidate, int steps,
    Workspace work,
) noexcept nogil:
    """The first steps are those of LTS. The last ones exclude each row on the strip's edge."""
    cdef Py_ssize_t i, edge_count, n = matrix.n_rows, p = matrix.n_columns - 1
    cdef double trial_width, h = count_covered_rows(criterion, matrix)
    cdef double* coef = candidate.parameters
    cdef double* trial = allocate(&work, p)
    cdef double* r = allocate_vector(&work, n)
    cdef Py_ssize_t* edge_rows = allocate_indices(&work, n)
    cdef Candidate trimmed = Candidate(trial, 0, candidate.scale_hint, 0, False)
    cdef double width = compute_half_width(matrix, h, coef, r, candidate.scale_hint, work).lower
    cdef int _
    if steps < UNTIL_CONVERGED or n > 1000:
        memcpy(trial, coef, p * sizeof(double))
        create_lts_criterion(0, p).descend(criterion, matrix, &trimmed, steps, work)
        if trimmed.scale_hint < width:
            width = trimmed.scale_hint
            memcpy(coef, trial, p * sizeof(double))
    if steps == UNTIL_CONVERGED:
        compute_residuals(matrix, coef, r)
        width = refit_minimax(matrix, h, coef, r, -1, work)
        for _ in range(20 if n <= 1000 else 0):
            candidate.n_iter += 1
            edge_count = simd.find_band(r, n, width * (1 - 1e-7), width * (1 + 1e-7), edge_rows)
            for i in range(min(edge_count, 4 if p > 3 else p + 1)):
                memcpy(trial, coef, p * sizeof(double))
                compute_residuals(matrix, trial, r)
                refit_minimax(matrix, h, trial, r, edge_rows[i], work)
                trial_width = refit_minimax(matrix, h, trial, r, -1, work)
                if trial_width < width * (1 - 1e-9):
                    width = trial_width
                    memcpy(coef, trial, p * sizeof(double))
                    break
            else:
                break
        candidate.converged = True
    candidate.objective = candidate.scale_hint = width


cdef double count_outside(
    const double* r, const double* counts, Py_ssize_t n, double half_width
) noexcept nogil:
    return simd.count_within(r, counts, n, INFINITY) - simd.count_within(r, counts, n, half_width)


cdef Py_ssize_t get_descent_size(Py_ssize_t n, Py_ssize_t q) noexcept nogil:
    return 3 * n + q + max(
        get_minimax_size(n, q), create_lts_criterion(0, q).get_workspace_size(n, q)
    )


cdef Criterion create_lms_criterion(double coverage, Py_ssize_t p) noexcept nogil:
    cdef Criterion criterion = create_lts_criterion(coverage, p)
    criterion.descend, criterion.get_workspace_size = descend, get_descent_size
    criterion.anneal = NULL
    return criterion


cdef double search_all_slopes(
    const Matrix* matrix, double h, double width, double* coef, double* r, Workspace work
) noexcept nogil:
    """For a line: one edge of the narrowest strip passes through two rows, so try all pairs.

    The matrix's columns are 1, x and y.
    """
    cdef Py_ssize_t a, b, n = matrix.n_rows
    cdef const double* x = get_column(matrix, 1)
    cdef const double* y = get_response(matrix)
    cdef double line[2]
    cdef double half
    cdef int _, side
    for a in range(n):
        for b in range(a):
            for side in range(-1, 2 if x[a] != x[b] else -1, 2):
                half = width * (1 - 1e-9)
                for _ in range(20):
                    line[1] = (y[a] - y[b]) / (x[a] - x[b])
                    line[0] = y[a] - line[1] * x[a] + side * half
                    compute_residuals(matrix, line, r)
                    if simd.count_within(r, matrix.counts, n, half * (1 + 1e-12)) < h:
                        break
                    half = refit_minimax(matrix, h, line, r, -1, work)
                    if not half < width:
                        break
                    width, coef[0], coef[1], half = half, line[0], line[1], half * (1 - 1e-9)
    return width


cdef double fit_lms(
    const Design* design, double h, uint64_t seed, Solution* fit, double* weights, Workspace work
) noexcept nogil:
    """Return the strip's half-width. `weights` receives the copies of each row inside it."""
    cdef const Matrix* matrix = &design.matrix
    cdef Criterion criterion = create_lms_criterion(h / matrix.total, design.p)
    cdef Candidate best
    best.parameters = fit.coef
    search_regression(&criterion, BoundedLoss(count_outside, 1), design, seed, &best, work)
    if is_cancelled(work):
        return 0
    if (
        design.p == 2 and design.intercept_index == 0 and design.sqrt_weights == NULL
        and design.preconditioner == NULL and matrix.n_rows <= MAX_EXHAUSTIVE_ROWS
    ):
        search_all_slopes(matrix, h, best.objective, fit.coef, fit.residuals, work)
    cdef OrderStatistics cutoff = compute_half_width(
        matrix, h, fit.coef, fit.residuals, best.scale_hint, work
    )
    mark_smallest_rows(matrix, fit.residuals, h, cutoff, weights)
    # The small-sample factor is that of Rousseeuw and Leroy (1987).
    fit.scale = cutoff.lower / solve_central_bound(min(h, matrix.total - 0.5) / matrix.total)
    fit.scale *= 1 + 5 / (matrix.total - design.p)
    fit.n_iter, fit.converged = best.n_iter, True
    return cutoff.lower


cdef Status run_lms(FitTask* task, Fit* fit, Fit* _initial) noexcept nogil:
    cdef double h = resolve_coverage(task.method, get_matrix(task).total, task.design.p)
    if h == 0:
        return BAD_COVERAGE
    cdef double radius = get_residual_unit(task) * fit_lms(
        task.design, h, task.data.seed, &task.solution, task.weights, task.work
    )
    detect_exact_fit(task, h)
    report(task, fit, NULL)
    fit.objective = 0 if fit.exact_fit else radius * radius
    return OK


cdef Py_ssize_t get_workspace_size(
    const Method* _method, const Data* data, int workers
) noexcept nogil:
    cdef Py_ssize_t p = count_coefficients(data)
    cdef Criterion criterion = create_lms_criterion(0, p)
    return get_regression_search_size(&criterion, data, workers)


LMS_ESTIMATOR = Estimator(
    fit=run_lms, get_workspace_size=get_workspace_size,
    get_conditioning=get_robust_conditioning, estimate_cost=estimate_search_cost,
    compute_scores=NULL, rejects_rows=rejects_never, prepare_scores=NULL,
)
