"""The global minimum of an M-scale, which is the S-estimator, or of a loss at a fixed scale.

The search's first steps are those of reweighted least squares. Damped Newton steps take the best
candidates to convergence. Whatever the loss, a bisquare of similar width screens the starts.
"""

from libc.math cimport sqrt

from fastrobust._kernels.design.model cimport FIXED, OK, Data, Fit, Method, Scale, Status
from fastrobust._kernels.inference.scores cimport ScoreInput, Scores, smooth_slopes
from fastrobust._kernels.primitives.loss_functions cimport DPSI, PSI, WEIGHT
from fastrobust._kernels.primitives.matrix cimport Matrix, allocate_vector
from fastrobust._kernels.regression.descriptor cimport (
    count_coefficients, estimate_search_cost, get_robust_conditioning, rejects_always,
)
from fastrobust._kernels.regression.task cimport (
    FitTask, create_fixed_scale_equations, detect_exact_fit, get_matrix, report,
)
from fastrobust._kernels.search.damped_newton cimport (
    compute_objective, get_damped_newton_size, minimise_objective,
)
from fastrobust._kernels.search.elemental cimport fit_random_rows
from fastrobust._kernels.search.multistart cimport UNTIL_CONVERGED, Candidate, Criterion
from fastrobust._kernels.search.regression_search cimport (
    BoundedLoss, get_regression_search_size, search_regression,
)
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.equations cimport update_scale
from fastrobust._kernels.solvers.least_squares cimport (
    apply_weighted_step, compute_residuals, estimate_rounding_error,
)
from fastrobust._kernels.solvers.m_estimator cimport start_regression


cdef void descend(
    const Criterion* criterion, const Matrix* matrix, Candidate* candidate, int steps,
    Workspace work,
) noexcept nogil:
    cdef Py_ssize_t n = matrix.n_rows
    cdef Equations equations = (<const Equations*>criterion.settings)[0]
    # The objective is flat at its minimum, so this ranks candidates to about six digits.
    equations.tolerance = 1e-3
    cdef Solution fit = Solution(
        candidate.parameters, allocate_vector(&work, n), candidate.scale_hint, 0, False
    )
    cdef double* weights = allocate_vector(&work, n)
    cdef int step
    if steps == UNTIL_CONVERGED:
        minimise_objective(matrix, &equations, &fit, work)
    else:
        for step in range(steps + 1):
            if step:
                simd.evaluate_loss(&equations.loss, WEIGHT, fit.residuals, n, fit.scale, weights)
                simd.multiply(weights, matrix.counts, n)
                apply_weighted_step(matrix, weights, fit.residuals, fit.coef, work)
                fit.n_iter += 1
            compute_residuals(matrix, fit.coef, fit.residuals)
            if step or not steps or not fit.scale:
                fit.scale = update_scale(
                    matrix, &equations.scale, fit.residuals, fit.scale,
                    0.05 if step == steps and step else 0.3, work,
                )
            if fit.scale < 1e-9 and fit.scale <= estimate_rounding_error(matrix, fit.coef):
                break
    candidate.objective = compute_objective(matrix, &equations, &fit, work)
    candidate.scale_hint = fit.scale
    candidate.n_iter += fit.n_iter
    candidate.converged = fit.converged


cdef double screen_start(
    const Criterion* criterion, const Matrix* matrix, const double* coef, double scale,
    Workspace work,
) noexcept nogil:
    cdef double* r = allocate_vector(&work, matrix.n_rows)
    compute_residuals(matrix, coef, r)
    cdef double tuning = (<const Equations*>criterion.settings).scale.tuning
    return simd.sum_bisquare(r, matrix.counts, matrix.n_rows, 1.5 * tuning * scale)


cdef Py_ssize_t get_descent_size(Py_ssize_t n_rows, Py_ssize_t n_columns) noexcept nogil:
    return 2 * n_rows + get_damped_newton_size(n_rows, n_columns)


cdef Criterion create_smooth_criterion(const Equations* equations, Py_ssize_t p) noexcept nogil:
    cdef bint fixed = equations == NULL or equations.scale.rule == FIXED
    return Criterion(
        settings=equations, n_parameters=p, coverage=0.5 if fixed else 1 - equations.scale.constant,
        has_many_local_optima=False, get_workspace_size=get_descent_size,
        start_at_random=fit_random_rows, start_from_rows=start_regression,
        screen_start=screen_start, descend=descend, anneal=NULL, perturb_candidate=NULL,
    )


cdef void solve_globally(
    const Design* design, const Equations* equations, uint64_t seed, Solution* fit, Workspace work
) noexcept nogil:
    cdef Criterion criterion = create_smooth_criterion(equations, design.p)
    cdef BoundedLoss loss = BoundedLoss(simd.sum_bisquare, equations.scale.tuning)
    cdef Candidate best
    best.parameters = fit.coef
    search_regression(&criterion, loss, design, seed, &best, work)
    fit.scale, fit.n_iter = best.scale_hint, best.n_iter
    minimise_objective(&design.matrix, equations, fit, work)


cdef Status run_s(FitTask* task, Fit* fit, Fit* _initial) noexcept nogil:
    """The M-estimator whose loss is that of its own scale. `fit` may be NULL."""
    cdef const Scale* scale = &task.method.scale
    cdef double n = get_matrix(task).total
    cdef Equations equations = create_fixed_scale_equations(task, scale.loss)
    equations.scale = scale[0]
    solve_globally(task.design, &equations, task.data.seed, &task.solution, task.work)
    detect_exact_fit(task, n - scale.constant * (n - task.design.p))
    if fit != NULL:
        report(task, fit, &equations)
        fit.objective = fit.scale
    return OK


cdef Py_ssize_t get_workspace_size(
    const Method* _method, const Data* data, int workers
) noexcept nogil:
    cdef Py_ssize_t p = count_coefficients(data)
    cdef Criterion criterion = create_smooth_criterion(NULL, p)
    return get_regression_search_size(&criterion, data, workers)


cdef Status compute_scores(
    const Method* method, const ScoreInput* rows, Scores* scores, Workspace work
) noexcept nogil:
    """The search selects an optimum of high curvature, so the formula understates the variance.

    The constants, from simulation, give 95% intervals their coverage from n = 30 on.
    """
    cdef Py_ssize_t n = rows.matrix.n_rows
    simd.evaluate_loss(&method.loss, PSI, rows.u, n, 1, scores.psi)
    simd.evaluate_loss(&method.loss, DPSI, rows.u, n, 1, scores.slopes)
    if rows.distances != NULL:
        smooth_slopes(1.3 * method.scale.tuning, 0.5, rows, scores, work)
        scores.inflation += 3.7 * (2 * method.scale.constant) ** 3 * sqrt(
            (rows.matrix.n_columns - 1) / rows.matrix.total
        )
    return OK


S_ESTIMATOR = Estimator(
    fit=run_s, get_workspace_size=get_workspace_size,
    get_conditioning=get_robust_conditioning, estimate_cost=estimate_search_cost,
    compute_scores=compute_scores, rejects_rows=rejects_always, prepare_scores=NULL,
)
