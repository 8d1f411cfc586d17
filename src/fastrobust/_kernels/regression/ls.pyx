"""Least squares: minimise sum(r**2)."""

from fastrobust._kernels.design.model cimport OK, TOO_EXTREME, Data, Fit, Method, Status
from fastrobust._kernels.inference.scores cimport ScoreInput, Scores
from fastrobust._kernels.regression.descriptor cimport (
    count_coefficients, estimate_descent_cost, get_standard_conditioning, rejects_never,
)
from fastrobust._kernels.regression.task cimport (
    FitTask, detect_exact_fit, get_matrix, is_response_clipped, keep_all_rows, report_squares,
)
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace
from fastrobust._kernels.solvers.least_squares cimport fit_least_squares, get_least_squares_size


cdef Status run_ls(FitTask* task, Fit* fit, Fit* _initial) noexcept nogil:
    if is_response_clipped(task):
        return TOO_EXTREME
    fit_least_squares(task.design, &task.solution, task.work)
    detect_exact_fit(task, get_matrix(task).total)
    keep_all_rows(task)
    report_squares(task, fit)
    return OK


cdef Py_ssize_t get_workspace_size(
    const Method* _method, const Data* data, int _workers
) noexcept nogil:
    return get_least_squares_size(data.n_rows, count_coefficients(data)) + PADDING_RESERVE


cdef Status compute_scores(
    const Method* _method, const ScoreInput* rows, Scores* scores, Workspace _work
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(rows.matrix.n_rows):
        scores.psi[i], scores.slopes[i] = rows.u[i], 1
    return OK


LS_ESTIMATOR = Estimator(
    fit=run_ls, get_workspace_size=get_workspace_size,
    get_conditioning=get_standard_conditioning, estimate_cost=estimate_descent_cost,
    compute_scores=compute_scores, rejects_rows=rejects_never, prepare_scores=NULL,
)
