"""An MM fit, followed by a bisquare fit whose tuning depends on the residuals' tail weight."""

from libc.math cimport ceil

from fastrobust._kernels.design.model cimport OK, Fit, Method, Status
from fastrobust._kernels.inference.scores cimport ScoreInput, Scores, compute_loss_scores
from fastrobust._kernels.primitives.loss_functions cimport BISQUARE, Loss
from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.regression.descriptor cimport (
    estimate_search_cost, get_robust_conditioning, rejects_always,
)
from fastrobust._kernels.regression.mm cimport MM_ESTIMATOR
from fastrobust._kernels.regression.task cimport (
    FitTask, create_fixed_scale_equations, get_matrix, report_loss,
)
from fastrobust._kernels.runtime.workspace cimport Workspace
from fastrobust._kernels.solvers.equations cimport Equations
from fastrobust._kernels.solvers.m_estimator cimport solve_equations
from fastrobust._kernels.statistics.selection cimport select_magnitude


cdef Status run_adaptive(FitTask* task, Fit* fit, Fit* _initial) noexcept nogil:
    cdef Matrix* matrix = get_matrix(task)
    cdef double* r = task.solution.residuals
    MM_ESTIMATOR.fit(task, NULL, NULL)
    cdef Equations equations = create_fixed_scale_equations(task, task.method.loss)
    cdef double tail_weight = (
        select_magnitude(matrix, r, ceil(0.9 * matrix.total), 0, task.work).lower
        / select_magnitude(matrix, r, ceil(0.5 * matrix.total), 0, task.work).lower
    )
    if task.solution.scale > 0 and not 2.75 < tail_weight <= 4.5:
        # The efficiency is 99% for light tails, and 85% for heavy ones.
        equations.loss.tuning = 7.041392 if tail_weight <= 2.75 else 3.443690
        solve_equations(matrix, &equations, NULL, &task.solution, task.work)
    report_loss(task, &equations, fit)
    fit.bandwidth = equations.loss.tuning * fit.scale
    return OK


cdef Status compute_scores(
    const Method* _method, const ScoreInput* rows, Scores* scores, Workspace work
) noexcept nogil:
    cdef Loss loss = Loss(BISQUARE, rows.bandwidth, 0, 0)
    compute_loss_scores(&loss, rows, scores, work)
    return OK


ADAPTIVE_ESTIMATOR = Estimator(
    fit=run_adaptive, get_workspace_size=MM_ESTIMATOR.get_workspace_size,
    get_conditioning=get_robust_conditioning, estimate_cost=estimate_search_cost,
    compute_scores=compute_scores, rejects_rows=rejects_always, prepare_scores=NULL,
)
