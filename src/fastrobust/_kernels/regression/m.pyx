"""M-estimators: solve sum(psi(r / s) * x) = 0 jointly with a rule for the scale s."""

from libc.math cimport floor

from fastrobust._kernels.design.model cimport FIXED, OK, Data, Fit, Method, Status
from fastrobust._kernels.regression.descriptor cimport (
    compute_method_loss_scores, count_coefficients, estimate_descent_cost,
    get_standard_conditioning, rejects_if_redescending,
)
from fastrobust._kernels.regression.task cimport (
    FitTask, create_fixed_scale_equations, detect_exact_fit, get_matrix, report_loss,
)
from fastrobust._kernels.solvers.equations cimport Equations
from fastrobust._kernels.solvers.m_estimator cimport fit_m, get_m_estimator_size


cdef Status run_m(FitTask* task, Fit* fit, Fit* _initial) noexcept nogil:
    fit_m(task.design, task.method, &task.solution, task.work)
    if task.method.scale.rule != FIXED:
        detect_exact_fit(task, floor(get_matrix(task).total / 2) + 1)
    cdef Equations equations = create_fixed_scale_equations(task, task.method.loss)
    report_loss(task, &equations, fit)
    return OK


cdef Py_ssize_t get_workspace_size(
    const Method* _method, const Data* data, int _workers
) noexcept nogil:
    return get_m_estimator_size(data.n_rows, count_coefficients(data))


M_ESTIMATOR = Estimator(
    fit=run_m, get_workspace_size=get_workspace_size, get_conditioning=get_standard_conditioning,
    estimate_cost=estimate_descent_cost, compute_scores=compute_method_loss_scores,
    rejects_rows=rejects_if_redescending, prepare_scores=NULL,
)
