"""Lp regression for powers above 1: minimise sum(abs(r)**power).

Newton's method alone fails for powers near 1 and for large powers, so it follows a continuation
path from least squares. Below 2 the loss is (r**2 + smoothing**2)**(power / 2), with decreasing
smoothing. Above 2 the power increases in stages. The last stage stops when a Newton step moves the
fitted values by less than about 1e-8 of the residuals' spread.
"""

from libc.math cimport INFINITY, ceil, copysign, fabs, pow, sqrt
from libc.string cimport memcpy

from fastrobust._kernels.design.model cimport (
    OK, TOO_EXTREME, WRONG_MODEL, Data, Design, Fit, Method, Solution, Status,
)
from fastrobust._kernels.inference.scores cimport ScoreInput, Scores
from fastrobust._kernels.primitives.matrix cimport Matrix, allocate_vector
from fastrobust._kernels.regression.descriptor cimport (
    count_coefficients, estimate_iterative_cost, get_standard_conditioning, rejects_never,
)
from fastrobust._kernels.regression.quantile cimport QUANTILE_ESTIMATOR
from fastrobust._kernels.regression.task cimport (
    FitTask, detect_exact_fit, get_matrix, get_residual_unit, is_response_clipped, keep_all_rows,
    report,
)
from fastrobust._kernels.runtime.workspace cimport (
    PADDING_RESERVE, Workspace, allocate, is_cancelled,
)
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.least_squares cimport (
    compute_residuals, estimate_rounding_error, fit_least_squares, get_least_squares_size,
)
from fastrobust._kernels.solvers.minimax cimport fit_minimax, get_minimax_size
from fastrobust._kernels.statistics.selection cimport compute_median_magnitude, select_magnitude

# At larger powers, the fit equals the Chebyshev fit to within the convergence tolerance.
cdef double CHEBYSHEV_POWER_THRESHOLD = 1e9

cdef struct Stage:
    const Matrix* matrix
    double power
    double smoothing
    double unit
    double* slopes
    double* curvatures


cdef inline void compute_derivatives(Stage* stage, const double* r) noexcept nogil:
    """The loss's two derivatives at each row, over a multiple of unit**(power - 2)."""
    cdef Py_ssize_t n = stage.matrix.n_rows
    stage.unit = stage.smoothing if stage.power < 2 else simd.find_max_magnitude(r, n)
    simd.compute_power_derivatives(
        r, n, stage.power, stage.smoothing, stage.unit, stage.slopes, stage.curvatures
    )
    simd.multiply(stage.slopes, stage.matrix.counts, n)
    simd.multiply(stage.curvatures, stage.matrix.counts, n)


cdef double search_line(
    Stage* stage, const double* r, const double* changes, double* trial
) noexcept nogil:
    """A length near the minimum of the loss at r + length * changes. `stage` is updated to it."""
    cdef Py_ssize_t n = stage.matrix.n_rows
    cdef double first_slope = simd.dot(stage.slopes, changes, n), first_unit = stage.unit
    cdef double relative_slope, low = 0, high = INFINITY, length = 1
    cdef int attempt
    for attempt in range(60):
        memcpy(trial, r, n * sizeof(double))
        simd.add_scaled(trial, length, changes, n)
        compute_derivatives(stage, trial)
        relative_slope = simd.dot(stage.slopes, changes, n) / first_slope
        relative_slope *= min(pow(stage.unit / first_unit, stage.power - 2), 1e100)
        if attempt == 59 or -0.2 < relative_slope < 0.3 or (
            relative_slope > 0 and high < 1.2 * length
        ):
            break
        if relative_slope > 0:
            low = length
        else:
            high = length
        length = 2 * low if high == INFINITY else (low + high) / 2 if low else high / 3
    return length


cdef bint minimise_stage(
    Stage* stage, double tolerance, Solution* fit, Workspace work
) noexcept nogil:
    """Newton's method. Return whether a step moved the fitted values by less than `tolerance`."""
    cdef const Matrix* matrix = stage.matrix
    cdef Py_ssize_t n = matrix.n_rows, q = matrix.n_columns, p = q - 1
    cdef double* hessian = allocate(&work, q * q)
    cdef double* step = allocate(&work, p)
    cdef double* changes = allocate_vector(&work, n)
    cdef double* trial = allocate_vector(&work, n)
    cdef double length, step_norm
    cdef int _
    compute_derivatives(stage, fit.residuals)
    for _ in range(100):
        if is_cancelled(work):
            break
        fit.n_iter += 1
        simd.compute_gram(matrix, fit.residuals, stage.curvatures, hessian)
        simd.factor_cholesky(hessian, p, q, 0 if stage.power < 2 else 1)
        simd.multiply_transposed(matrix, p, stage.slopes, step)
        simd.solve_lower(hessian, p, q, step)
        simd.solve_upper(hessian, p, q, step)
        simd.subtract_matvec(matrix, p, step, NULL, changes)
        step_norm = sqrt(simd.dot(changes, changes, n) / n)
        length = 1 if step_norm <= tolerance else search_line(stage, fit.residuals, changes, trial)
        simd.add_scaled(fit.coef, length, step, p)
        simd.add_scaled(fit.residuals, length, changes, n)
        if step_norm * max(length, 1.0) <= tolerance or step_norm * length <= 1e-3 * tolerance:
            return True
    return False


cdef void fit_lp(const Design* design, double power, Solution* fit, Workspace work) noexcept nogil:
    cdef const Matrix* matrix = &design.matrix
    fit_least_squares(design, fit, work)
    cdef double rounding_error = 4 * estimate_rounding_error(matrix, fit.coef)
    cdef double spread = fit.scale, tolerance
    if power == 2 or spread <= rounding_error:
        return
    if power >= CHEBYSHEV_POWER_THRESHOLD:
        fit.n_iter = fit_minimax(matrix, NULL, fit.coef, fit.residuals, work)
        fit.converged, fit.n_iter = fit.n_iter >= 0, max(fit.n_iter, 0)
        compute_residuals(matrix, fit.coef, fit.residuals)
        return

    cdef Stage stage = Stage(
        matrix, min(power, 2.0), spread if power < 2 else 0, 0,
        allocate_vector(&work, matrix.n_rows), allocate_vector(&work, matrix.n_rows),
    )
    cdef bint is_last = False
    while not (is_last or is_cancelled(work)):
        rounding_error = 4 * estimate_rounding_error(matrix, fit.coef)
        if power < 2:
            spread = min(
                spread, 2 * compute_median_magnitude(matrix, fit.residuals, 0, work) + 1e-3 * spread
            )
            tolerance = max(1e-9 * spread, rounding_error)
            stage.smoothing = max(stage.smoothing * (1e-3 if power > 1.45 else 0.05), tolerance)
            is_last = stage.smoothing == tolerance
            tolerance = 10 * stage.smoothing if is_last else stage.smoothing
        else:
            stage.power = min(3 * stage.power, power)
            is_last = stage.power == power
            tolerance = max(
                min(1e-8, 1e-2 / power) if is_last else 0.1 / stage.power, rounding_error
            ) * spread
        fit.converged = minimise_stage(&stage, max(tolerance, rounding_error), fit, work)
        compute_residuals(matrix, fit.coef, fit.residuals)


cdef double compute_lp_norm(
    const Design* design, double power, const double* r, Workspace work
) noexcept nogil:
    cdef Py_ssize_t n = design.matrix.n_rows
    cdef double largest = simd.find_max_magnitude(r, n)
    if largest == 0 or power == INFINITY:
        return largest
    cdef double* powers = allocate(&work, n)
    cdef double* unused = allocate(&work, n)
    simd.compute_power_derivatives(r, n, power + 2, 0, largest, unused, powers)
    return largest * pow(simd.sum_values(powers, design.matrix.counts, n) / (power + 1), 1 / power)


cdef Status run_lp(FitTask* task, Fit* fit, Fit* _initial) noexcept nogil:
    cdef Matrix* matrix = get_matrix(task)
    cdef Solution* solution = &task.solution
    if task.method.power == 1:
        QUANTILE_ESTIMATOR.fit(task, fit, NULL)
        fit.objective *= 2
        return OK
    if is_response_clipped(task):
        return TOO_EXTREME
    fit_lp(task.design, task.method.power, solution, task.work)
    cdef double rms = solution.scale
    detect_exact_fit(task, matrix.total)
    if solution.scale > 0:
        solution.scale = 1.4826 * select_magnitude(
            matrix, solution.residuals, ceil((matrix.total + 1) / 2), 0, task.work
        ).lower
        solution.scale = max(solution.scale, 1e-12 * rms)
    keep_all_rows(task)
    report(task, fit, NULL)
    fit.objective = get_residual_unit(task) * compute_lp_norm(
        task.design, task.method.power, solution.residuals, task.work
    )
    return OK


cdef Py_ssize_t get_workspace_size(
    const Method* method, const Data* data, int workers
) noexcept nogil:
    cdef Py_ssize_t n = data.n_rows, p = count_coefficients(data)
    if method.power == 1:
        return QUANTILE_ESTIMATOR.get_workspace_size(method, data, workers)
    return max(5 * n + get_least_squares_size(0, p) + 2 * PADDING_RESERVE, get_minimax_size(n, p))


cdef inline double raise_with_sign(double v, double exponent) noexcept nogil:
    return copysign(pow(fabs(v), exponent), v)


cdef Status compute_scores(
    const Method* method, const ScoreInput* rows, Scores* scores, Workspace work
) noexcept nogil:
    if method.power == 1:
        return QUANTILE_ESTIMATOR.compute_scores(method, rows, scores, work)
    if method.power > 50:
        return WRONG_MODEL
    cdef Py_ssize_t i, n = rows.matrix.n_rows
    cdef double v, exponent = method.power - 1
    cdef double unit = simd.find_max_magnitude(rows.u, n) + 1e-300
    # Below power 2, psi' has a pole at zero, where the fit puts some rows, so take a secant.
    cdef double step = 2 / unit * pow(rows.matrix.total, -1.0 / 3)
    for i in range(n):
        v = rows.u[i] / unit
        scores.psi[i] = unit * raise_with_sign(v, exponent)
        if exponent >= 1:
            scores.slopes[i] = exponent * pow(fabs(v), exponent - 1)
        else:
            scores.slopes[i] = (
                raise_with_sign(v + step, exponent) - raise_with_sign(v - step, exponent)
            ) / (2 * step)
    return OK


LP_ESTIMATOR = Estimator(
    fit=run_lp, get_workspace_size=get_workspace_size,
    get_conditioning=get_standard_conditioning, estimate_cost=estimate_iterative_cost,
    compute_scores=compute_scores, rejects_rows=rejects_never, prepare_scores=NULL,
)
