"""M-estimators: the starting points from which irls.pyx solves sum(psi(r / s) * x) = 0."""

from libc.math cimport INFINITY, ceil, fabs
from libc.string cimport memcpy, memset

from fastrobust._kernels.design.loading cimport get_sqrt_weight
from fastrobust._kernels.design.model cimport FIXED, MAD, create_scale
from fastrobust._kernels.primitives.loss_functions cimport HUBER, Loss, get_loss_traits
from fastrobust._kernels.primitives.matrix cimport allocate_vector, get_response
from fastrobust._kernels.runtime.workspace cimport allocate
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.convergence cimport StoppingRule
from fastrobust._kernels.solvers.data_fit cimport DataFit, create_loss_fit
from fastrobust._kernels.solvers.design_operator cimport DesignOperator, create_dense_operator
from fastrobust._kernels.solvers.huber_band cimport can_use_huber_band, solve_huber_band
from fastrobust._kernels.solvers.huber_newton cimport solve_weighted_huber
from fastrobust._kernels.solvers.irls cimport run_irls
from fastrobust._kernels.solvers.least_squares cimport (
    apply_weighted_step, compute_residuals, estimate_rounding_error,
)
from fastrobust._kernels.solvers.step_solver cimport StepSolver, allocate_cholesky_solver
from fastrobust._kernels.statistics.sampling cimport draw_subsample
from fastrobust._kernels.statistics.selection cimport select_magnitude

# A response this many scale units from the centre is winsorised for the least-squares start.
cdef double WINSORISATION_BOUND = 60
# From this many rows for each column, a fit to a subsample is a cheaper start than least squares.
cdef Py_ssize_t SUBSAMPLE_START_ROWS = 2000
# After a step this short, relative to the scale, the solution is near enough to select a band.
cdef double BAND_START_LENGTH = 0.05


cdef inline double iterate_equations(
    const Matrix* matrix, const Equations* equations, const double* gram_factor,
    bint is_preliminary, Solution* fit, Workspace work,
) noexcept nogil:
    cdef DesignOperator design = create_dense_operator(matrix)
    cdef DataFit data_fit = create_loss_fit(matrix, equations)
    cdef StepSolver solver = allocate_cholesky_solver(&work, design.p, gram_factor)
    cdef StoppingRule rule = StoppingRule(
        equations.max_iter, BAND_START_LENGTH if is_preliminary else equations.tolerance
    )
    return run_irls(&design, &data_fit, &solver, rule, is_preliminary, fit, work)


cdef void solve_equations(
    const Matrix* matrix, const Equations* equations, const double* gram_factor, Solution* fit,
    Workspace work,
) noexcept nogil:
    """Iterate from fit.coef, with fit.scale as the initial guess at the scale.

    `gram_factor`, which may be NULL, is the Cholesky factor of X.T @ X.
    """
    iterate_equations(matrix, equations, gram_factor, False, fit, work)


cdef void solve_convex_equations(
    const Design* design, Equations equations, Solution* fit, Workspace work
) noexcept nogil:
    """As `solve_equations`, from a start that a faster solver has refined, where one applies.

    The iterations of those solvers do not count towards `max_iter`.
    """
    cdef int previous_count = fit.n_iter
    cdef double length
    if equations.loss.kind == HUBER:
        solve_weighted_huber(design, &equations, fit, work)
    if can_use_huber_band(design, &equations):
        length = iterate_equations(&design.matrix, &equations, design.factor, True, fit, work)
        if fit.converged and length > 1e-6 * fit.scale > 0:
            solve_huber_band(design, &equations, length, fit, work)
        equations.max_iter -= fit.n_iter - previous_count
    solve_equations(&design.matrix, &equations, design.factor, fit, work)


cdef void approximate_lad(
    const Matrix* matrix, double tolerance, Solution* fit, Workspace work
) noexcept nogil:
    """Approximate the least-absolute-deviations fit, which is robust to extreme responses."""
    cdef Equations equations = Equations(
        Loss(HUBER, 0.25, 0, 0), create_scale(MAD, 1, 0), 40, tolerance, NULL, False
    )
    solve_equations(matrix, &equations, NULL, fit, work)


cdef void start_regression(
    const Matrix* matrix, const double* weights, double* coef, Workspace work
) noexcept nogil:
    """A start for a search: least squares with `weights`, or approximate LAD if they are NULL."""
    cdef Solution fit = Solution(coef, NULL, 0, 0, False)
    memset(coef, 0, (matrix.n_columns - 1) * sizeof(double))
    if weights != NULL:
        apply_weighted_step(matrix, weights, get_response(matrix), coef, work)
    else:
        fit.residuals = allocate_vector(&work, matrix.n_rows)
        approximate_lad(matrix, 2e-3, &fit, work)


cdef void fit_winsorised_response(
    const Design* design, double bound, Solution* fit
) noexcept nogil:
    """Least squares on the response clipped to [-bound, bound]."""
    cdef const Matrix* matrix = &design.matrix
    cdef Py_ssize_t p = design.p, n = matrix.n_rows
    simd.affine_clip(get_response(matrix), 1, n, 0, 1, bound, fit.residuals)
    simd.multiply(fit.residuals, matrix.counts, n)
    simd.multiply_transposed(matrix, p, fit.residuals, fit.coef)
    simd.solve_lower(design.factor, p, p + 1, fit.coef)
    simd.solve_upper(design.factor, p, p + 1, fit.coef)
    fit.scale = 0


cdef bint start_from_least_squares(
    const Design* design, Solution* fit, Workspace work
) noexcept nogil:
    """A start for a convex objective. Return whether any response was winsorised."""
    cdef Py_ssize_t n = design.matrix.n_rows
    fit_winsorised_response(design, WINSORISATION_BOUND, fit)
    return design.y_extent > WINSORISATION_BOUND and (
        simd.count_within(get_response(&design.matrix), NULL, n, WINSORISATION_BOUND) < n
    )


cdef void start_from_subsample(
    const Matrix* matrix, Equations equations, Solution* fit, Workspace work
) noexcept nogil:
    cdef Py_ssize_t q = matrix.n_columns
    cdef Matrix sample = draw_subsample(
        &work, matrix, min(matrix.n_rows // 64, matrix.n_rows // q), 0
    )
    cdef Solution sample_fit = Solution(
        fit.coef, allocate_vector(&work, sample.n_rows), 0, 0, False
    )
    memset(fit.coef, 0, (q - 1) * sizeof(double))
    equations.max_iter, equations.tolerance = 30, 1e-3
    solve_equations(&sample, &equations, NULL, &sample_fit, work)
    fit.scale = sample_fit.scale


cdef bint has_sign_imbalance(const Matrix* matrix, const double* r) noexcept nogil:
    """Whether so many residuals share a sign that the fit may lie between data and outliers."""
    return fabs(simd.sum_signs(r, matrix.counts, matrix.n_rows)) > 0.15 * matrix.total


cdef double compute_response_median(
    const Design* design, double* values, Workspace work
) noexcept nogil:
    """The lower median of the response, without its precision weights. `values` is scratch.

    It is selected from the positive or the negative part, since selection by magnitude vectorises.
    """
    cdef const Matrix* matrix = &design.matrix
    cdef const double* y = get_response(matrix)
    cdef Py_ssize_t i, n = matrix.n_rows
    cdef double sign = 1, rank = ceil(matrix.total / 2), zero_count
    cdef int _
    for _ in range(2):
        for i in range(n):
            values[i] = max(sign * y[i], 0.0)
        for i in range(n if design.sqrt_weights != NULL else 0):
            values[i] /= design.sqrt_weights[i]
        zero_count = simd.count_within(values, matrix.counts, n, 0)
        if zero_count < rank:  # the guess is for a density of about 1 / 4 at the median
            return sign * select_magnitude(
                matrix, values, rank, 4 * (rank - zero_count) / matrix.total, work
            ).lower
        sign, rank = -1, matrix.total + 1 - rank
    return 0


cdef bint has_extreme_response(
    const Design* design, double* deviations, Workspace work
) noexcept nogil:
    """Whether a deviation from the median exceeds WINSORISATION_BOUND times the median nonzero one.

    The design's own centre and unit come from a few rows, so they depend on the row order.
    """
    cdef const Matrix* matrix = &design.matrix
    cdef Py_ssize_t i, n = matrix.n_rows
    cdef double centre = 0
    if design.intercept_index >= 0:
        centre = compute_response_median(design, deviations, work)
    for i in range(n):
        deviations[i] = get_response(matrix)[i] - centre * get_sqrt_weight(design, i)
    cdef double bound = simd.find_max_magnitude(deviations, n) / WINSORISATION_BOUND
    cdef double tie_tolerance = min(1e-12 * fabs(centre), bound)
    cdef double tied_count = simd.count_within(deviations, matrix.counts, n, tie_tolerance)
    return 2 * simd.count_within(deviations, matrix.counts, n, bound) > matrix.total + tied_count


cdef void fit_convex(
    const Design* design, const Equations* equations, Solution* fit, Workspace work
) noexcept nogil:
    """Find the solution that iteration from least squares reaches, from a cheaper start if any.

    A plane through most of the rows is a fixed point, with a scale of zero, even where it repels
    the iteration. So a zero scale is accepted only from the least-squares start.
    """
    cdef const Matrix* matrix = &design.matrix
    if design.start != NULL or matrix.n_rows >= SUBSAMPLE_START_ROWS * matrix.n_columns:
        if design.start == NULL:
            start_from_subsample(matrix, equations[0], fit, work)
        solve_convex_equations(design, equations[0], fit, work)
        if equations.scale.rule == FIXED or (
            fit.scale > 1e4 * estimate_rounding_error(matrix, fit.coef)
        ):
            return
    start_from_least_squares(design, fit, work)
    fit.n_iter = 0
    solve_convex_equations(design, equations[0], fit, work)


cdef void fit_redescending(
    const Design* design, const Equations* equations, Solution* fit, Workspace work
) noexcept nogil:
    """Iterate from least squares, or from approximate LAD where outliers may have biased that.

    The start selects among several solutions, so its choice must not depend on the row order.
    """
    cdef const Matrix* matrix = &design.matrix
    cdef bint starts_from_lad = equations.scale.rule == FIXED or has_extreme_response(
        design, fit.residuals, work
    )
    fit_winsorised_response(design, WINSORISATION_BOUND if starts_from_lad else INFINITY, fit)
    if starts_from_lad:
        approximate_lad(matrix, 2e-3, fit, work)
    fit.n_iter = 0
    solve_equations(matrix, equations, design.factor, fit, work)
    if starts_from_lad or not has_sign_imbalance(matrix, fit.residuals):
        return

    cdef Solution first = fit[0]
    first.coef = allocate(&work, design.p)
    memcpy(first.coef, fit.coef, design.p * sizeof(double))
    approximate_lad(matrix, 2e-3, fit, work)
    solve_equations(matrix, equations, design.factor, fit, work)
    if not fit.scale < 0.5 * first.scale:
        memcpy(fit.coef, first.coef, design.p * sizeof(double))
        fit.scale, fit.n_iter, fit.converged = first.scale, first.n_iter, first.converged
        compute_residuals(matrix, fit.coef, fit.residuals)


cdef void fit_m(
    const Design* design, const Method* method, Solution* fit, Workspace work
) noexcept nogil:
    cdef Equations equations = Equations(
        method.loss, method.scale, method.max_iter, get_convergence_tolerance(), NULL, False
    )
    if method.scale.rule == FIXED:
        equations.scale.constant /= design.unit[design.p] * design.weight_unit
    if design.start != NULL:
        memcpy(fit.coef, design.start, design.p * sizeof(double))
    if get_loss_traits(method.loss.kind).is_convex:
        fit_convex(design, &equations, fit, work)
    elif design.start == NULL:
        fit_redescending(design, &equations, fit, work)
    else:
        solve_equations(&design.matrix, &equations, design.factor, fit, work)
