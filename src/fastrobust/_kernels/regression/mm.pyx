"""MM-estimators: descend from an S fit under a more efficient loss, at the S fit's scale.

The descent is reweighted least squares. If that is slow, damped Newton steps finish it.
"""

from fastrobust._kernels.design.model cimport OK, Data, Fit, Method, Status
from fastrobust._kernels.regression.descriptor cimport (
    compute_method_loss_scores, estimate_search_cost, get_robust_conditioning, rejects_always,
)
from fastrobust._kernels.regression.s cimport S_ESTIMATOR
from fastrobust._kernels.regression.task cimport (
    create_fixed_scale_equations, get_matrix, report_loss,
)
from fastrobust._kernels.runtime.workspace cimport is_cancelled
from fastrobust._kernels.search.damped_newton cimport minimise_objective
from fastrobust._kernels.solvers.m_estimator cimport solve_equations

# Reweighting that has not converged by then is in a flat or rugged region.
cdef int MAX_REWEIGHTING_STEPS = 14


cdef void descend_from_s(FitTask* task, const Equations* equations) noexcept nogil:
    """Solve `equations` from the S fit in task.solution, unless that fit is exact."""
    cdef bint s_converged = task.solution.converged
    cdef Equations stage = equations[0]
    if task.solution.scale > 0 and not is_cancelled(task.work):
        task.solution.n_iter = 0
        if equations.leverage_weights == NULL:
            stage.max_iter = min(equations.max_iter, MAX_REWEIGHTING_STEPS)
        solve_equations(get_matrix(task), &stage, NULL, &task.solution, task.work)
        stage.max_iter = equations.max_iter - task.solution.n_iter
        if not task.solution.converged and stage.max_iter > 0 and not is_cancelled(task.work):
            minimise_objective(get_matrix(task), &stage, &task.solution, task.work)
        task.solution.converged &= s_converged


cdef Status run_mm(FitTask* task, Fit* fit, Fit* initial) noexcept nogil:
    """`fit` may be NULL, for an estimator that continues from task.solution."""
    S_ESTIMATOR.fit(task, initial, NULL)
    cdef Equations equations = create_fixed_scale_equations(task, task.method.loss)
    descend_from_s(task, &equations)
    if fit != NULL:
        report_loss(task, &equations, fit)
    return OK


cdef Py_ssize_t get_workspace_size(
    const Method* method, const Data* data, int workers
) noexcept nogil:
    return S_ESTIMATOR.get_workspace_size(method, data, workers)


MM_ESTIMATOR = Estimator(
    fit=run_mm, get_workspace_size=get_workspace_size,
    get_conditioning=get_robust_conditioning, estimate_cost=estimate_search_cost,
    compute_scores=compute_method_loss_scores, rejects_rows=rejects_always, prepare_scores=NULL,
)
