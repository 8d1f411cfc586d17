"""Least trimmed squares: minimise the sum of the h smallest squared residuals.

A descent stops when neither a concentration step nor an exchange of two rows lowers that sum.
"""

from libc.math cimport exp, pow, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from fastrobust._kernels.design.model cimport (
    BAD_COVERAGE, OK, Data, Design, Fit, Method, Solution, Status,
)
from fastrobust._kernels.primitives.matrix cimport Matrix, allocate_vector
from fastrobust._kernels.regression.coverage cimport get_reweighting_cutoff, resolve_coverage
from fastrobust._kernels.regression.descriptor cimport (
    count_coefficients, estimate_search_cost, get_robust_conditioning, rejects_always,
)
from fastrobust._kernels.regression.lts_annealing cimport anneal_lts, get_annealing_size
from fastrobust._kernels.regression.lts_scores cimport compute_reweighted_scores
from fastrobust._kernels.regression.task cimport (
    FitTask, detect_exact_fit, get_matrix, report_squares,
)
from fastrobust._kernels.runtime.random cimport Stream
from fastrobust._kernels.runtime.workspace cimport Workspace, allocate, is_cancelled
from fastrobust._kernels.search.elemental cimport fit_random_rows
from fastrobust._kernels.search.exchange cimport find_exchange, get_exchange_size
from fastrobust._kernels.search.multistart cimport UNTIL_CONVERGED, Candidate, count_covered_rows
from fastrobust._kernels.search.regression_search cimport (
    BoundedLoss, get_regression_search_size, search_regression,
)
from fastrobust._kernels.search.subset cimport (
    Subset, allocate_subset, get_subset_size, propose_subset, sum_trimmed_squares, update_subset,
)
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.least_squares cimport (
    apply_weighted_step, compute_residuals, estimate_rounding_error, solve_normal_equations,
)
from fastrobust._kernels.solvers.m_estimator cimport get_m_estimator_size, start_regression
from fastrobust._kernels.statistics.normal cimport compute_central_variance, solve_untruncated_scale
from fastrobust._kernels.statistics.sampling cimport draw_thinning_weights
from fastrobust._kernels.statistics.selection cimport (
    OrderStatistics, mark_smallest_rows, select_magnitude,
)

# The fraction of the raw scale's selection bias that remains after reweighting, by simulation.
cdef double INHERITED_BIAS = 0.36

# A fit, and its h smallest residuals.
cdef struct TrimmedFit:
    double* coef
    double* residuals
    double h
    OrderStatistics cutoff
    double sum_squares
    Subset* subset  # NULL, or the rows of a descent, to which each update proposes changes


cdef inline TrimmedFit allocate_trimmed_fit(
    Workspace* work, const Criterion* criterion, const Matrix* matrix, Candidate* candidate
) noexcept nogil:
    cdef double h = count_covered_rows(criterion, matrix)
    cdef TrimmedFit fit = TrimmedFit(
        candidate.parameters, allocate_vector(work, matrix.n_rows), h,
        OrderStatistics(candidate.scale_hint, candidate.scale_hint), 0, NULL,
    )
    update_trimmed_fit(matrix, &fit, work[0])
    return fit


cdef void update_trimmed_fit(const Matrix* matrix, TrimmedFit* fit, Workspace work) noexcept nogil:
    compute_residuals(matrix, fit.coef, fit.residuals)
    if fit.subset == NULL:
        fit.cutoff = select_magnitude(matrix, fit.residuals, fit.h, fit.cutoff.lower, work)
    else:
        fit.cutoff = propose_subset(fit.subset, matrix, fit.residuals, fit.cutoff.lower, work)
    fit.sum_squares = sum_trimmed_squares(matrix, fit.residuals, fit.h, fit.cutoff.lower)


cdef void apply_step(
    const Matrix* matrix, TrimmedFit* fit, const double* step, double length, Workspace work
) noexcept nogil:
    """coef += length * step, where `step` leads to the subset's least-squares fit."""
    cdef Py_ssize_t j, q = matrix.n_columns
    for j in range(q - 1):
        fit.coef[j] += length * step[j]
        fit.subset.gram[j * q + q - 1] *= 1 - length
    update_trimmed_fit(matrix, fit, work)


cdef void descend(
    const Criterion* criterion, const Matrix* matrix, Candidate* candidate, int steps,
    Workspace work,
) noexcept nogil:
    """Concentration steps: refit the h rows with the smallest residuals, until they do not change.

    With many rows a step covers only about 1/7 of the distance to the optimum, so steps are
    over-relaxed while that lowers the sum. At convergence, exchanges of two rows are tried.
    """
    cdef Py_ssize_t j, q = matrix.n_columns
    cdef TrimmedFit fit = allocate_trimmed_fit(&work, criterion, matrix, candidate)
    cdef Subset subset
    cdef double* factor
    cdef double* step
    cdef double previous_squares, relaxation = 1, max_relaxation = min(
        sqrt(matrix.total / q) / 4, 6.0
    )
    cdef bint has_changed, is_at_optimum = False
    cdef int _
    if steps:
        subset, fit.subset = allocate_subset(&work, matrix, fit.h), &subset
        factor, step = allocate(&work, q * q), allocate(&work, q)
    for _ in range(steps):
        if is_cancelled(work):
            break
        has_changed = update_subset(&subset, matrix, fit.residuals, fit.cutoff, fit.residuals, work)
        if is_at_optimum and not has_changed:
            candidate.converged = steps == UNTIL_CONVERGED
            if not candidate.converged or not find_exchange(
                matrix, &subset, factor, fit.residuals, fit.cutoff.lower, fit.sum_squares, work
            ):
                break
            update_subset(&subset, matrix, fit.residuals, fit.cutoff, fit.residuals, work)
            candidate.converged, has_changed = False, False

        previous_squares = fit.sum_squares
        memcpy(factor, subset.gram, q * q * sizeof(double))
        solve_normal_equations(matrix, factor, fit.residuals, step, work)
        relaxation = relaxation if has_changed else 1
        apply_step(matrix, &fit, step, relaxation, work)
        if relaxation > 1 and not fit.sum_squares < previous_squares:
            for j in range(q - 1):
                fit.coef[j] += (1 - relaxation) * step[j]
                subset.gram[j * q + q - 1] = 0
            update_trimmed_fit(matrix, &fit, work)
            relaxation, max_relaxation = 1, max_relaxation / 2
        candidate.n_iter += 1
        is_at_optimum = relaxation == 1
        if fit.cutoff.lower <= 1e-9 and fit.cutoff.lower <= estimate_rounding_error(
            matrix, fit.coef
        ) or (
            not fit.sum_squares < previous_squares and (has_changed or steps < UNTIL_CONVERGED)
        ):
            candidate.converged = steps == UNTIL_CONVERGED
            break
        relaxation = 1 if max_relaxation < 2 else min(2 * relaxation, max_relaxation)
    candidate.objective = sqrt(max(fit.sum_squares, 0.0) / fit.h)
    candidate.scale_hint = fit.cutoff.lower


cdef double screen_start(
    const Criterion* criterion, const Matrix* matrix, const double* coef, double cutoff,
    Workspace work,
) noexcept nogil:
    cdef double* r = allocate_vector(&work, matrix.n_rows)
    compute_residuals(matrix, coef, r)
    return simd.sum_capped_squares(r, matrix.counts, matrix.n_rows, 1.5 * cutoff)


cdef void perturb_candidate(
    const Criterion* criterion, const Matrix* matrix, Candidate* candidate, Stream stream,
    Workspace work,
) noexcept nogil:
    """Refit a random subset of the rows with small residuals."""
    cdef TrimmedFit fit = allocate_trimmed_fit(&work, criterion, matrix, candidate)
    cdef double* weights = allocate_vector(&work, matrix.n_rows)
    draw_thinning_weights(matrix, fit.residuals, fit.cutoff.upper, stream, weights)
    apply_weighted_step(matrix, weights, fit.residuals, fit.coef, work)
    candidate.converged = False


cdef Py_ssize_t get_descent_size(Py_ssize_t n_rows, Py_ssize_t n_columns) noexcept nogil:
    return max(
        get_subset_size(n_rows, n_columns) + get_m_estimator_size(n_rows, n_columns)
        + get_exchange_size(n_columns),
        get_annealing_size(n_rows, n_columns),
    )


cdef Criterion create_lts_criterion(double coverage, Py_ssize_t p) noexcept nogil:
    return Criterion(
        settings=NULL, n_parameters=p, coverage=coverage, has_many_local_optima=True,
        get_workspace_size=get_descent_size, start_at_random=fit_random_rows,
        start_from_rows=start_regression, screen_start=screen_start, descend=descend,
        anneal=anneal_lts, perturb_candidate=perturb_candidate,
    )


cdef double estimate_selection_bias(double n, double p, double h) noexcept nogil:
    """The log scale's downward bias from selecting rows, fitted by tools/calibrate_lts.py."""
    return min(1.72 * pow(2 * (1 - h / n), 1.748) * pow(p, 1.156) / pow(n - p, 0.897), 2.0)


cdef void fit_lts(
    const Design* design, double h, uint64_t seed, Solution* fit, double* weights, Workspace work
) noexcept nogil:
    """`weights` receives the number of copies of each row that are kept."""
    cdef const Matrix* matrix = &design.matrix
    cdef Py_ssize_t p = design.p
    cdef Criterion criterion = create_lts_criterion(h / matrix.total, p)
    cdef Candidate best
    best.parameters = fit.coef
    search_regression(
        &criterion, BoundedLoss(simd.sum_capped_squares, 1), design, seed, &best, work
    )
    if is_cancelled(work):
        return

    # Refit the selected rows, to remove the rounding error of the Gram updates.
    cdef TrimmedFit trimmed = TrimmedFit(
        fit.coef, fit.residuals, h, OrderStatistics(best.scale_hint, 0), 0, NULL
    )
    update_trimmed_fit(matrix, &trimmed, work)
    mark_smallest_rows(matrix, fit.residuals, h, trimmed.cutoff, weights)
    apply_weighted_step(matrix, weights, fit.residuals, fit.coef, work)
    update_trimmed_fit(matrix, &trimmed, work)
    fit.scale = sqrt(
        max(trimmed.sum_squares, 0.0) / (h - p) / compute_central_variance(h / matrix.total)
    )
    fit.scale *= exp(estimate_selection_bias(matrix.total, p, h))
    fit.n_iter, fit.converged = best.n_iter, best.converged


cdef void refit_inliers(
    const Matrix* matrix, double h, Solution* fit, double* weights, Workspace work
) noexcept nogil:
    """Least squares on the rows that a high-breakdown fit does not reject."""
    cdef Py_ssize_t n = matrix.n_rows, p = matrix.n_columns - 1
    cdef double window = get_reweighting_cutoff() * fit.scale
    simd.mark_within(fit.residuals, n, window, weights)
    simd.multiply(weights, matrix.counts, n)
    apply_weighted_step(matrix, weights, fit.residuals, fit.coef, work)
    compute_residuals(matrix, fit.coef, fit.residuals)
    cdef double kept_count = simd.sum_values(weights, NULL, n)
    if kept_count > p:
        fit.scale = solve_untruncated_scale(
            sqrt(simd.sum_squares(fit.residuals, weights, n) / (kept_count - p)), window
        ) * exp(INHERITED_BIAS * estimate_selection_bias(matrix.total, p, h))
    fit.n_iter = 1


cdef Status run_lts(FitTask* task, Fit* fit, Fit* initial) noexcept nogil:
    cdef double h = resolve_coverage(task.method, get_matrix(task).total, task.design.p)
    if h == 0:
        return BAD_COVERAGE
    fit_lts(task.design, h, task.data.seed, &task.solution, task.weights, task.work)
    detect_exact_fit(task, h)
    if task.method.reweight and not is_cancelled(task.work):
        if initial != NULL:
            report_squares(task, initial)
        if task.solution.scale > 0:
            refit_inliers(get_matrix(task), h, &task.solution, task.weights, task.work)
    report_squares(task, fit)
    return OK


cdef Py_ssize_t get_workspace_size(
    const Method* _method, const Data* data, int workers
) noexcept nogil:
    cdef Py_ssize_t p = count_coefficients(data)
    cdef Criterion criterion = create_lts_criterion(0, p)
    return get_regression_search_size(&criterion, data, workers)


LTS_ESTIMATOR = Estimator(
    fit=run_lts, get_workspace_size=get_workspace_size,
    get_conditioning=get_robust_conditioning, estimate_cost=estimate_search_cost,
    compute_scores=compute_reweighted_scores, rejects_rows=rejects_always, prepare_scores=NULL,
)
