"""Modal linear regression: maximise sum(exp(-r**2 / (2 h**2))).

Modal EM is reweighted least squares under Welsch's loss, so this file only selects the bandwidth h
and the start. The stopping rule is that of `solve_equations`.
"""

from libc.math cimport M_PI, fabs, pow, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from fastrobust._kernels.design.model cimport (
    FIXED, LS, M, MM, OK, ROBUST_CONDITIONING, STANDARD_CONDITIONING, TOO_EXTREME, Conditioning,
    Data, Design, Fit, Method, Solution, Status, create_scale,
)
from fastrobust._kernels.inference.scores cimport ScoreInput, Scores, compute_loss_scores
from fastrobust._kernels.primitives.loss_functions cimport BISQUARE, PSI, WEIGHT, WELSCH, Loss
from fastrobust._kernels.primitives.matrix cimport Matrix, allocate_vector
from fastrobust._kernels.regression.descriptor cimport (
    count_coefficients, estimate_descent_cost, estimate_search_cost, rejects_always,
)
from fastrobust._kernels.regression.mm cimport MM_ESTIMATOR
from fastrobust._kernels.regression.s cimport solve_globally
from fastrobust._kernels.regression.task cimport (
    FitTask, create_fixed_scale_equations, get_residual_unit, is_response_clipped, report_loss,
    set_median_scale,
)
from fastrobust._kernels.runtime.workspace cimport (
    PADDING_RESERVE, Workspace, allocate, is_cancelled,
)
from fastrobust._kernels.search.damped_newton cimport compute_objective
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.equations cimport Equations
from fastrobust._kernels.solvers.least_squares cimport estimate_rounding_error, fit_least_squares
from fastrobust._kernels.solvers.m_estimator cimport (
    fit_m, get_convergence_tolerance, get_m_estimator_size, solve_equations,
)
from fastrobust._kernels.statistics.modal_bandwidth cimport (
    get_modal_size, select_efficient_bandwidth,
)
from fastrobust._kernels.statistics.selection cimport compute_median_magnitude

cdef Loss GAUSSIAN_LOSS = Loss(WELSCH, 1, 0, 0)
# The tuning constant of the MM pilot, beyond which a row has zero weight.
cdef double REJECTION_POINT = 4.685


cdef double limit_outlier_influence(
    const Matrix* matrix, const double* r, double scale, double h, Workspace work
) noexcept nogil:
    """Reduce h until the rows that the pilot rejects move the fit by under 0.3 standard errors.

    The variance criterion ignores their leverage, and the bias when their residuals share a sign.
    """
    cdef Py_ssize_t i, n = matrix.n_rows, q = matrix.n_columns
    cdef double* values = allocate_vector(&work, n)
    cdef double* factor = allocate(&work, q * q)
    cdef double* gradient = allocate(&work, q)
    cdef Loss pilot = Loss(BISQUARE, REJECTION_POINT, 0, 0)
    simd.evaluate_loss(&pilot, WEIGHT, r, n, scale, values)
    simd.multiply(values, matrix.counts, n)
    simd.compute_gram(matrix, r, values, factor)
    simd.factor_cholesky(factor, q - 1, q, 1)
    while h > scale:
        simd.evaluate_loss(&GAUSSIAN_LOSS, PSI, r, n, h, values)
        for i in range(n):
            values[i] = values[i] if fabs(r[i]) > REJECTION_POINT * scale else 0.0
        simd.multiply(values, matrix.counts, n)
        simd.multiply_transposed(matrix, q - 1, values, gradient)
        simd.solve_lower(factor, q - 1, q, gradient)
        if h * sqrt(simd.dot(gradient, gradient, q - 1)) < 0.3 * scale:
            break
        h /= 1.1
    return h


cdef double select_mode_bandwidth(
    const Matrix* matrix, const double* r, double pilot, Workspace work
) noexcept nogil:
    """Yao and Li's plug-in rule, from the density and its third derivative at the mode.

    It is infinite for symmetric errors, so it is limited to 0.5 to 1.5 times the `pilot` bandwidth.
    """
    cdef Py_ssize_t i, n = matrix.n_rows
    cdef double* values = allocate(&work, n)
    cdef double v, normaliser = matrix.total * sqrt(2 * M_PI)
    simd.evaluate_loss(&GAUSSIAN_LOSS, WEIGHT, r, n, pilot, values)
    cdef double density = simd.sum_values(values, matrix.counts, n) / normaliser
    for i in range(n):
        v = r[i] / pilot if values[i] > 0 else 0
        values[i] *= v * (v * v - 3)
    cdef double third_derivative = simd.sum_values(values, matrix.counts, n) / normaliser
    cdef double ratio = 3 / (4 * sqrt(M_PI)) * (matrix.n_columns - 1) * density / (
        matrix.total * third_derivative * third_derivative
    )
    return pilot * (max(pow(ratio, 1.0 / 7), 0.5) if ratio < 17 else 1.5)


cdef double find_mode(
    const Design* design, Equations equations, bint selects_bandwidth, uint64_t seed, Solution* fit,
    Workspace work,
) noexcept nogil:
    """The better of a global search and a descent from the pilot `fit`. Return the bandwidth.

    At a narrow bandwidth, the search's subsamples are noisy enough to miss the pilot's optimum.
    """
    cdef const Matrix* matrix = &design.matrix
    cdef Solution local = Solution(
        allocate(&work, design.p), allocate_vector(&work, matrix.n_rows), 0, 0, False
    )
    memcpy(local.coef, fit.coef, design.p * sizeof(double))
    cdef double error_scale = fit.scale
    solve_globally(design, &equations, seed, fit, work)
    if selects_bandwidth:
        equations.scale.constant = select_mode_bandwidth(matrix, fit.residuals, fit.scale, work)
    equations.tolerance *= min(error_scale / equations.scale.constant, 1.0)
    solve_equations(matrix, &equations, NULL, fit, work)
    solve_equations(matrix, &equations, NULL, &local, work)
    if compute_objective(matrix, &equations, &local, work) < compute_objective(
        matrix, &equations, fit, work
    ):
        memcpy(fit.coef, local.coef, design.p * sizeof(double))
        memcpy(fit.residuals, local.residuals, matrix.n_rows * sizeof(double))
        fit.n_iter, fit.converged = local.n_iter, local.converged
    return equations.scale.constant


cdef double fit_modal(
    const Design* design, const Method* method, double bandwidth, uint64_t seed, Solution* fit,
    Workspace work,
) noexcept nogil:
    """Continue from the pilot `fit`. Return the bandwidth, which is selected if it is 0."""
    cdef const Matrix* matrix = &design.matrix
    cdef double scale, h = bandwidth
    if h == 0:
        scale = 1.483 * compute_median_magnitude(matrix, fit.residuals, fit.scale, work)
        if scale <= estimate_rounding_error(matrix, fit.coef):
            return scale
        if method.seeks_mode:
            h = scale * pow(matrix.total, -1.0 / 7)
        else:
            h = select_efficient_bandwidth(matrix, fit.residuals, scale, design.p, work)
            if method.pilot == MM:
                h = limit_outlier_influence(matrix, fit.residuals, scale, h, work)
    # The search screens starts with a bisquare, which resembles this loss at 2.2 times the width.
    cdef Equations equations = Equations(
        GAUSSIAN_LOSS, create_scale(FIXED, h, 2.2), method.max_iter, get_convergence_tolerance(),
        NULL, False,
    )
    fit.n_iter = 0
    if method.seeks_mode:
        return find_mode(design, equations, bandwidth == 0, seed, fit, work)
    # Convergence is judged against the errors, however far the bandwidth exceeds them.
    equations.tolerance *= min(fit.scale / h, 1.0)
    solve_equations(matrix, &equations, NULL, fit, work)
    return h


cdef void run_pilot(FitTask* task) noexcept nogil:
    if task.method.pilot == LS:
        fit_least_squares(task.design, &task.solution, task.work)
    elif task.method.pilot == M:
        fit_m(task.design, task.method, &task.solution, task.work)
    else:
        MM_ESTIMATOR.fit(task, NULL, NULL)


cdef Status run_modal(FitTask* task, Fit* fit, Fit* _initial) noexcept nogil:
    cdef double bandwidth = min(task.method.bandwidth / get_residual_unit(task), 1e130), scale = 0
    if task.method.pilot == LS and is_response_clipped(task):
        return TOO_EXTREME
    run_pilot(task)
    if task.solution.scale > 0 and not is_cancelled(task.work):
        bandwidth = fit_modal(
            task.design, task.method, bandwidth, task.data.seed, &task.solution, task.work
        )
        set_median_scale(task, task.design.p)
        scale = task.solution.scale
    # The weights and the objective are evaluated at the bandwidth, not at the errors' scale.
    cdef Equations equations = create_fixed_scale_equations(task, GAUSSIAN_LOSS)
    task.solution.scale = bandwidth if scale > 0 else 0
    report_loss(task, &equations, fit)
    fit.scale, fit.bandwidth = scale * get_residual_unit(task), bandwidth * get_residual_unit(task)
    return OK


cdef Py_ssize_t get_workspace_size(
    const Method* method, const Data* data, int workers
) noexcept nogil:
    if method.pilot == MM or method.seeks_mode:
        return (
            get_modal_size() + MM_ESTIMATOR.get_workspace_size(method, data, workers)
            + method.seeks_mode * (data.n_rows + count_coefficients(data) + PADDING_RESERVE)
        )
    return get_modal_size() + get_m_estimator_size(data.n_rows, count_coefficients(data))


cdef Conditioning get_pilot_conditioning(const Method* method) noexcept nogil:
    return ROBUST_CONDITIONING if method.pilot == MM else STANDARD_CONDITIONING


cdef double estimate_pilot_cost(const Method* method, double n, double q) noexcept nogil:
    if method.pilot == MM or method.seeks_mode:
        return estimate_search_cost(method, n, q)
    return estimate_descent_cost(method, n, q)


cdef Status compute_scores(
    const Method* _method, const ScoreInput* rows, Scores* scores, Workspace work
) noexcept nogil:
    cdef Loss loss = Loss(WELSCH, min(rows.bandwidth, 1e130), 0, 0)
    compute_loss_scores(&loss, rows, scores, work)
    return OK


MODAL_ESTIMATOR = Estimator(
    fit=run_modal, get_workspace_size=get_workspace_size,
    get_conditioning=get_pilot_conditioning, estimate_cost=estimate_pilot_cost,
    compute_scores=compute_scores, rejects_rows=rejects_always, prepare_scores=NULL,
)
