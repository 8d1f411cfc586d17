"""Koller and Stahel's SMDM: an MM fit, its design-adaptive scale, and an M fit at that scale.

The scale s solves sum(tau**2 * w(u) * (u**2 - kappa)) = 0, where u = r / (tau * s) and w is the
loss's weight function. tau, a function of the row's leverage under the MM fit's weights, is the
ratio of its residual's scale to that of the errors.
"""

from libc.math cimport fabs, sqrt

from fastrobust._kernels.design.model cimport (
    OK, WRONG_MODEL, Data, Fit, Method, ScaleAdaptation, Solution, Status,
)
from fastrobust._kernels.inference.basis cimport Basis, compute_distances, create_basis
from fastrobust._kernels.inference.request cimport MODEL
from fastrobust._kernels.inference.scores cimport ScoreInput, Scores
from fastrobust._kernels.primitives.elementary cimport clip
from fastrobust._kernels.primitives.loss_functions cimport DPSI, PSI, WEIGHT
from fastrobust._kernels.primitives.matrix cimport Matrix, allocate_vector
from fastrobust._kernels.regression.descriptor cimport (
    compute_method_loss_scores, count_coefficients, estimate_search_cost, get_robust_conditioning,
    rejects_always,
)
from fastrobust._kernels.regression.mm cimport MM_ESTIMATOR, descend_from_s
from fastrobust._kernels.regression.task cimport (
    FitTask, create_fixed_scale_equations, get_matrix, report_loss,
)
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace, is_cancelled
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.equations cimport Equations
from fastrobust._kernels.solvers.least_squares cimport get_leverage_size

cdef double SCALE_TOLERANCE = 1e-10
# Tied residuals can make zero the only solution, even if they are a minority. Below this fraction
# of the S scale, the MM fit is kept.
cdef double MIN_SCALE_RATIO = 1e-3


cdef void compute_tau(
    const Matrix* matrix, const double* weights, ScaleAdaptation adaptation, double* tau,
    Workspace work,
) noexcept nogil:
    """`weights` describe one copy of each row. A direction with no weight adds no leverage."""
    cdef Basis basis
    cdef Py_ssize_t i
    cdef double h
    create_basis(&basis, matrix, weights, &work)
    compute_distances(&basis, tau, work)
    for i in range(matrix.n_rows):
        h = min(weights[i] * tau[i], 1.0)
        tau[i] = sqrt(1 - adaptation.variance_slope * h) * (1 - adaptation.shape_slope * h)


cdef void adapt_scale(
    const Matrix* matrix, const Method* method, Solution* fit, Workspace work
) noexcept nogil:
    """Replace the S scale of an MM fit, by fixed-point iteration from it."""
    cdef Py_ssize_t i, n = matrix.n_rows
    cdef double* weights = allocate_vector(&work, n)
    cdef double* tau = allocate_vector(&work, n)
    cdef double* adjusted = allocate_vector(&work, n)
    cdef double previous, scale = fit.scale
    cdef int _
    simd.evaluate_loss(&method.loss, WEIGHT, fit.residuals, n, scale, weights)
    compute_tau(matrix, weights, method.adaptation, tau, work)
    for i in range(n):
        adjusted[i] = clip(fit.residuals[i] / tau[i], 1e150)
    simd.multiply(tau, tau, n)
    simd.multiply(tau, matrix.counts, n)
    for _ in range(method.max_iter):
        simd.evaluate_loss(&method.loss, WEIGHT, adjusted, n, scale, weights)
        simd.multiply(weights, tau, n)
        previous = scale
        scale = sqrt(
            simd.sum_squares(adjusted, weights, n)
            / (method.adaptation.kappa * simd.sum_values(weights, NULL, n))
        )
        if not scale > MIN_SCALE_RATIO * fit.scale or is_cancelled(work):
            return
        if fabs(scale - previous) <= SCALE_TOLERANCE * scale:
            break
    else:
        fit.converged = False
    fit.scale = scale


cdef Status run_design_adaptive(FitTask* task, Fit* fit, Fit* initial) noexcept nogil:
    MM_ESTIMATOR.fit(task, initial, NULL)
    if task.solution.scale > 0 and not is_cancelled(task.work):
        adapt_scale(get_matrix(task), task.method, &task.solution, task.work)
    cdef Equations equations = create_fixed_scale_equations(task, task.method.loss)
    descend_from_s(task, &equations)
    report_loss(task, &equations, fit)
    return OK


cdef Py_ssize_t get_workspace_size(
    const Method* method, const Data* data, int workers
) noexcept nogil:
    cdef Py_ssize_t p = count_coefficients(data)
    return max(
        MM_ESTIMATOR.get_workspace_size(method, data, workers),
        4 * data.n_rows + (p + 1) * (p + 1) + get_leverage_size(p) + PADDING_RESERVE,
    )


cdef Status compute_scores(
    const Method* method, const ScoreInput* rows, Scores* scores, Workspace work
) noexcept nogil:
    """Under equal variances, each residual is divided by its tau. That needs the MM fit."""
    if rows.kind != MODEL:
        return compute_method_loss_scores(method, rows, scores, work)
    if rows.initial_weights == NULL:
        return WRONG_MODEL
    cdef const Matrix* matrix = rows.matrix
    cdef Py_ssize_t i, n = matrix.n_rows
    cdef double* tau = allocate_vector(&work, n)
    compute_tau(matrix, rows.initial_weights, method.adaptation, tau, work)
    for i in range(n):
        scores.psi[i] = rows.u[i] / tau[i]
    simd.evaluate_loss(&method.loss, DPSI, scores.psi, n, 1, scores.slopes)
    simd.evaluate_loss(&method.loss, PSI, scores.psi, n, 1, scores.psi)
    simd.multiply(scores.psi, tau, n)
    scores.known_spread = sqrt(
        simd.sum_squares(scores.psi, matrix.counts, n) / simd.sum_squares(tau, matrix.counts, n)
    )
    return OK


DESIGN_ADAPTIVE_ESTIMATOR = Estimator(
    fit=run_design_adaptive, get_workspace_size=get_workspace_size,
    get_conditioning=get_robust_conditioning, estimate_cost=estimate_search_cost,
    compute_scores=compute_scores, rejects_rows=rejects_always, prepare_scores=NULL,
)
