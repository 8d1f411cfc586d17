"""GM-estimators: Huber fits with leverage weights, at the scale of an S fit."""

from libc.math cimport fabs

from fastrobust._kernels.covariance.leverage cimport (
    compute_leverage_weights, get_leverage_weights_size,
)
from fastrobust._kernels.design.model cimport OK, Data, Fit, Method, Status
from fastrobust._kernels.inference.scores cimport ScoreInput, Scores, bound_slopes
from fastrobust._kernels.primitives.loss_functions cimport BISQUARE, WEIGHT, Loss
from fastrobust._kernels.primitives.matrix cimport allocate_vector
from fastrobust._kernels.regression.descriptor cimport (
    count_coefficients, estimate_search_cost, get_robust_conditioning, rejects_always,
)
from fastrobust._kernels.regression.mm cimport descend_from_s
from fastrobust._kernels.regression.s cimport S_ESTIMATOR
from fastrobust._kernels.regression.task cimport (
    FitTask, create_fixed_scale_equations, get_matrix, report_loss,
)
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace, is_cancelled
from fastrobust._kernels.solvers.equations cimport Equations, evaluate

# Rows count towards the predictors' scatter with their weight at the S fit under this loss.
cdef Loss SCATTER_LOSS = Loss(BISQUARE, 4.685, 0, 0)


cdef Status run_gm(FitTask* task, Fit* fit, Fit* initial) noexcept nogil:
    cdef double* leverage_weights
    S_ESTIMATOR.fit(task, initial, NULL)
    cdef Equations equations = create_fixed_scale_equations(task, task.method.loss)
    cdef Equations scatter_equations = create_fixed_scale_equations(task, SCATTER_LOSS)
    if task.solution.scale > 0 and not is_cancelled(task.work):
        leverage_weights = allocate_vector(&task.work, get_matrix(task).n_rows)
        evaluate(get_matrix(task), &scatter_equations, WEIGHT, &task.solution, task.weights)
        compute_leverage_weights(task.design, task.weights, leverage_weights, task.work)
        equations.leverage_weights, equations.schweppe = leverage_weights, task.method.schweppe
    descend_from_s(task, &equations)
    report_loss(task, &equations, fit)
    return OK


cdef Py_ssize_t get_workspace_size(
    const Method* method, const Data* data, int workers
) noexcept nogil:
    cdef Py_ssize_t n = data.n_rows, p = count_coefficients(data)
    return n + PADDING_RESERVE + max(
        S_ESTIMATOR.get_workspace_size(method, data, workers),
        get_leverage_weights_size(n, p),
    )


cdef Status compute_scores(
    const Method* method, const ScoreInput* rows, Scores* scores, Workspace _work
) noexcept nogil:
    cdef Py_ssize_t i
    cdef bint is_inside, is_normal
    for i in range(rows.matrix.n_rows):
        is_inside = (
            rows.weights[i] >= 1 - 1e-12 if method.schweppe
            else fabs(rows.u[i]) <= method.loss.tuning
        )
        scores.slopes[i] = rows.weights[i] * is_inside
        # A smaller weight is that of a ratio u / w that overflowed, where psi is negligible.
        is_normal = rows.weights[i] > 1e-307 * method.loss.tuning
        scores.psi[i] = is_normal * rows.weights[i] * rows.u[i]
    scores.depends_on_x = True
    if rows.distances != NULL:
        bound_slopes(rows, scores)
    return OK


GM_ESTIMATOR = Estimator(
    fit=run_gm, get_workspace_size=get_workspace_size,
    get_conditioning=get_robust_conditioning, estimate_cost=estimate_search_cost,
    compute_scores=compute_scores, rejects_rows=rejects_always, prepare_scores=NULL,
)
