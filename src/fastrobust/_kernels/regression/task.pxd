# One fit in progress, and the ways in which it is reported.

from libc.math cimport NAN, ceil

from fastrobust._kernels.design.loading cimport convert_to_input_units, get_clipping_bound
from fastrobust._kernels.design.model cimport (
    FIXED, Data, Design, Fit, Method, Solution, create_scale,
)
from fastrobust._kernels.primitives.loss_functions cimport HUBER, RHO, WEIGHT, Loss
from fastrobust._kernels.primitives.matrix cimport Matrix, get_frequency
from fastrobust._kernels.regression.report cimport (
    refit_exact_plane, report_rows, rescale_clipped_coefficients, restore_clipped_residuals,
)
from fastrobust._kernels.runtime.workspace cimport Workspace, is_cancelled
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.equations cimport Equations, evaluate
from fastrobust._kernels.solvers.m_estimator cimport get_convergence_tolerance
from fastrobust._kernels.statistics.selection cimport select_magnitude

cdef struct FitTask:
    const Method* method
    Design* design
    const Data* data
    Solution solution
    double* weights  # robust weights, times the counts
    Workspace work


cdef inline Matrix* get_matrix(const FitTask* task) noexcept nogil:
    return &task.design.matrix


cdef inline bint is_response_clipped(const FitTask* task) noexcept nogil:
    """An estimator with an unbounded psi cannot be computed from a clipped response."""
    return task.design.y_extent > get_clipping_bound() / 2


cdef inline double get_residual_unit(const FitTask* task) noexcept nogil:
    return task.design.unit[task.design.p] * task.design.weight_unit


cdef inline Equations create_fixed_scale_equations(const FitTask* task, Loss loss) noexcept nogil:
    return Equations(
        loss, create_scale(FIXED, task.solution.scale, 0), task.method.max_iter,
        get_convergence_tolerance(), NULL, False,
    )


cdef inline void detect_exact_fit(FitTask* task, double min_row_count) noexcept nogil:
    if not is_cancelled(task.work):
        refit_exact_plane(task.design, min_row_count, &task.solution, task.weights, task.work)


cdef inline void report(FitTask* task, Fit* fit, const Equations* equations) noexcept nogil:
    """Fill in all of the fit but its objective. Equations, if any, give the robust weights."""
    cdef Solution* solution = &task.solution
    fit.scale, fit.exact_fit = solution.scale * get_residual_unit(task), solution.scale == 0
    fit.n_iter, fit.converged = solution.n_iter, solution.converged
    fit.bandwidth = NAN
    fit.has_ties, fit.non_unique, fit.objective = task.design.has_ties, False, 0
    if is_cancelled(task.work):
        return
    convert_to_input_units(task.design, solution.coef, fit.coef)
    rescale_clipped_coefficients(task.design, task.data, fit.coef)
    restore_clipped_residuals(task.design, task.data, fit.coef, solution.residuals)
    if fit.residuals != NULL:
        if equations != NULL and not fit.exact_fit:
            evaluate(&task.design.matrix, equations, WEIGHT, solution, task.weights)
        report_rows(task.design, task.data, solution.residuals, task.weights, fit)


cdef inline void report_squares(FitTask* task, Fit* fit) noexcept nogil:
    """Report a fit whose objective is the weighted sum of squares."""
    report(task, fit, NULL)
    if not fit.exact_fit:
        fit.objective = get_residual_unit(task) * get_residual_unit(task) * simd.sum_squares(
            task.solution.residuals, task.weights, task.design.matrix.n_rows
        )


cdef inline void report_loss(FitTask* task, const Equations* equations, Fit* fit) noexcept nogil:
    """Report a fit whose objective is the sum of a loss."""
    report(task, fit, equations)
    if not fit.exact_fit:
        evaluate(&task.design.matrix, equations, RHO, &task.solution, task.weights)
        fit.objective = simd.sum_values(task.weights, NULL, task.design.matrix.n_rows)


cdef inline void keep_all_rows(FitTask* task) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(get_matrix(task).n_rows):
        task.weights[i] = get_frequency(get_matrix(task), i)


cdef inline void set_median_scale(FitTask* task, Py_ssize_t interpolated_count) noexcept nogil:
    """The MAD scale, skipping the `interpolated_count` residuals that the fit sets to zero."""
    cdef double rank = interpolated_count + ceil((get_matrix(task).total - interpolated_count) / 2)
    task.solution.scale = 1.4826 * select_magnitude(
        get_matrix(task), task.solution.residuals, rank, 0, task.work
    ).lower
    detect_exact_fit(task, rank)


cdef inline void report_with_median_scale(
    FitTask* task, Py_ssize_t interpolated_count, Fit* fit
) noexcept nogil:
    set_median_scale(task, interpolated_count)
    cdef Equations equations = create_fixed_scale_equations(task, Loss(HUBER, 1, 0, 0))
    report(task, fit, &equations)
