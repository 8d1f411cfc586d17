"""Huber's equations near their solution, reduced to a band of the rows.

A row whose residual stays within the threshold adds a fixed quadratic to the objective, and one
that stays beyond it adds a linear term. Those rows are frozen: one pass sums their terms. The band
holds the rest, which are the rows near the threshold or near the median that sets the scale, and
irls.pyx iterates on it alone, to its usual stopping rule.

The result is exact if no frozen row has crossed the threshold or the median. The caller does not
assume so: it uses the result as a start.
"""

from libc.math cimport INFINITY, fabs, floor, sqrt
from libc.string cimport memcpy, memset

from fastrobust._kernels.design.preconditioner cimport invert_gram_diagonal
from fastrobust._kernels.primitives.loss_functions cimport WEIGHT
from fastrobust._kernels.primitives.matrix cimport (
    Matrix, allocate_matrix, allocate_vector, clear_padding, gather_rows, gather_vector, get_column,
    set_row_count, slice_rows,
)
from fastrobust._kernels.runtime.workspace cimport (
    PADDING_RESERVE, allocate, allocate_indices, is_cancelled,
)
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.simd.loops cimport HuberBand
from fastrobust._kernels.solvers.convergence cimport StoppingRule
from fastrobust._kernels.solvers.data_fit cimport DataFit, create_loss_fit
from fastrobust._kernels.solvers.design_operator cimport DesignOperator, OperatorTable
from fastrobust._kernels.solvers.equations cimport evaluate
from fastrobust._kernels.solvers.irls cimport run_irls
from fastrobust._kernels.solvers.least_squares cimport compute_residuals, estimate_rounding_error
from fastrobust._kernels.solvers.step_solver cimport (
    StepSolver, allocate_cholesky_solver, compute_step_norm,
)
from fastrobust._kernels.statistics.selection cimport OrderStatistics, select_magnitude

cdef struct ReducedProblem:
    const Equations* equations
    Matrix band
    double* weights   # of the band's rows
    double* origin    # the coefficients at which the rows were frozen
    double* shift     # scratch: coef - origin
    double* hessian   # X.T @ X of the frozen rows within the threshold; symmetric, stride p + 1
    double* inner_gradient  # their X.T @ r at the origin
    double* sign_sums       # X.T @ sign(r) of the frozen rows beyond the threshold
    double* gradient        # of all frozen rows, at the current iterate
    double median_rank      # among the band's absolute residuals
    bint is_total_even
    Workspace work


cdef void expand_factor(const double* factor, Py_ssize_t p, double* gram) noexcept nogil:
    """The upper triangle of U.T @ U. Both have stride p + 1."""
    cdef Py_ssize_t j, k, q = p + 1
    cdef const double* row
    cdef double diagonal
    memset(gram, 0, q * q * sizeof(double))
    for k in range(p):
        row = factor + k * q
        diagonal = 1 / row[k]  # the factor holds the reciprocals of its diagonal
        gram[k * q + k] += diagonal * diagonal
        simd.add_scaled(gram + k * q + k + 1, diagonal, row + k + 1, p - k - 1)
        for j in range(k + 1, p):
            simd.add_scaled(gram + j * q + j, row[j], row + j, p - j)


cdef void freeze_outer_rows(
    ReducedProblem* problem, const Matrix* block, const double* classes, Workspace work
) noexcept nogil:
    """Move the rows beyond the threshold from `hessian` to `sign_sums`."""
    cdef Py_ssize_t j, q = block.n_columns
    cdef Py_ssize_t* rows = allocate_indices(&work, block.n_rows)
    cdef Py_ssize_t count = simd.find_band(classes, block.n_rows, 0, 1, rows)
    cdef double* gram = allocate(&work, q * q)
    cdef Matrix outer = allocate_matrix(&work, count, q)
    outer.n_columns = q - 1
    gather_rows(block, rows, count, &outer)
    outer.n_columns = q
    simd.compute_gram(
        &outer, gather_vector(&work, classes, rows, count),
        NULL if block.counts == NULL else gather_vector(&work, block.counts, rows, count), gram,
    )
    simd.add_scaled(problem.hessian, -1, gram, q * q)
    for j in range(q - 1):
        problem.sign_sums[j] += gram[j * q + q - 1]


cdef bint append_band_rows(
    Matrix* band, Py_ssize_t capacity, const Matrix* block, const double* classes, Workspace work
) noexcept nogil:
    """Return False if they exceed the capacity."""
    cdef Py_ssize_t* rows = allocate_indices(&work, block.n_rows)
    cdef Py_ssize_t i, j, count = simd.find_band(classes, block.n_rows, 1, 2, rows)
    if band.n_rows + count > capacity:
        return False
    for j in range(block.n_columns):
        for i in range(count):
            get_column(band, j)[band.n_rows + i] = get_column(block, j)[rows[i]]
    for i in range(0 if block.counts == NULL else count):
        band.counts[band.n_rows + i] = block.counts[rows[i]]
    band.n_rows += count
    return True


cdef bint screen_rows(
    ReducedProblem* problem, const Design* design, HuberBand limits, Workspace work
) noexcept nogil:
    """Fill in the band, whose row count is its capacity on entry, and sum the frozen rows.

    `median_rank` is reduced by the count of all rows up to the median. Return False if the band
    is too small.
    """
    cdef const Matrix* matrix = &design.matrix
    cdef Py_ssize_t index, j, p = design.p, capacity = problem.band.n_rows
    cdef double* r = allocate_vector(&work, SCREENING_BLOCK)
    cdef double* classes = allocate_vector(&work, SCREENING_BLOCK)
    cdef double* leverages = allocate_vector(&work, SCREENING_BLOCK)
    cdef double* inverse_diagonal = allocate(&work, p)
    cdef double* products = allocate(&work, p)
    cdef Matrix block
    expand_factor(design.factor, p, problem.hessian)
    invert_gram_diagonal(design.factor, p, inverse_diagonal)
    for j in range(p):
        problem.inner_gradient[j] = problem.sign_sums[j] = 0
    problem.band.n_rows = 0
    for index in range((matrix.n_rows + SCREENING_BLOCK - 1) // SCREENING_BLOCK):
        block = slice_rows(matrix, index * SCREENING_BLOCK, SCREENING_BLOCK)
        compute_residuals(&block, problem.origin, r)
        problem.median_rank -= simd.count_within(r, block.counts, block.n_rows, limits.median)
        simd.compute_weighted_row_squares(&block, p, inverse_diagonal, leverages)
        simd.classify_residuals(r, leverages, block.n_rows, limits, classes)
        if is_cancelled(work) or not append_band_rows(
            &problem.band, capacity, &block, classes, work
        ):
            return False
        freeze_outer_rows(problem, &block, classes, work)
        simd.multiply(r, block.counts, block.n_rows)
        simd.multiply_transposed(&block, p, r, products)
        simd.add_scaled(problem.inner_gradient, 1, products, p)
    return True


cdef void finish_band(
    ReducedProblem* problem, double median, double* r, Workspace work
) noexcept nogil:
    """Pad the band, and exclude its rows from the frozen sums. `r` is scratch."""
    cdef Matrix* band = &problem.band
    cdef Py_ssize_t j, k, n = band.n_rows, q = band.n_columns
    cdef double* gram = allocate(&work, q * q)
    set_row_count(band, n)
    if band.counts != NULL:
        clear_padding(band.counts, n)
        band.total = simd.sum_values(band.counts, NULL, n)
    compute_residuals(band, problem.origin, r)
    problem.median_rank += simd.count_within(r, band.counts, n, median)
    simd.compute_gram(band, r, band.counts, gram)
    for j in range(q - 1):
        for k in range(j, q - 1):
            problem.hessian[j * q + k] -= gram[j * q + k]
            problem.hessian[k * q + j] = problem.hessian[j * q + k]


cdef double compute_band_scale(const ReducedProblem* problem, const Solution* fit) noexcept nogil:
    """The scale of all the rows, or 0 if their median is outside the band."""
    cdef double constant = problem.equations.scale.constant
    if problem.equations.scale.rule == FIXED:
        return constant
    if not 1 <= problem.median_rank <= problem.band.total - 1:
        return 0
    cdef OrderStatistics middle = select_magnitude(
        &problem.band, fit.residuals, problem.median_rank, fit.scale / constant, problem.work
    )
    return constant * ((middle.lower + middle.upper) / 2 if problem.is_total_even else middle.lower)


cdef void update_model(void* model, const DesignOperator* design, Solution* fit) noexcept nogil:
    cdef ReducedProblem* problem = <ReducedProblem*>model
    cdef Py_ssize_t j, p = design.p
    compute_residuals(&problem.band, fit.coef, fit.residuals)
    fit.scale = compute_band_scale(problem, fit)
    evaluate(&problem.band, problem.equations, WEIGHT, fit, problem.weights)
    for j in range(p):
        problem.shift[j] = fit.coef[j] - problem.origin[j]
    for j in range(p):
        problem.gradient[j] = (
            problem.inner_gradient[j] - simd.dot(problem.hessian + j * (p + 1), problem.shift, p)
            + problem.equations.loss.tuning * fit.scale * problem.sign_sums[j]
        )


cdef void add_frozen_gradient(void* state, const double* v, double* out) noexcept nogil:
    cdef const ReducedProblem* problem = <ReducedProblem*>state
    simd.multiply_transposed(&problem.band, problem.band.n_columns - 1, v, out)
    simd.add_scaled(out, 1, problem.gradient, problem.band.n_columns - 1)


cdef void add_frozen_gram(
    void* state, const double* r, const double* weights, double* out
) noexcept nogil:
    cdef const ReducedProblem* problem = <ReducedProblem*>state
    cdef Py_ssize_t j, q = problem.band.n_columns
    simd.compute_gram(&problem.band, r, weights, out)
    for j in range(q - 1):
        simd.add_scaled(out + j * q + j, 1, problem.hessian + j * q + j, q - 1 - j)
        out[j * q + q - 1] += problem.gradient[j]


cdef double estimate_band_rounding_error(void* state, const double* coef) noexcept nogil:
    return estimate_rounding_error(&(<ReducedProblem*>state).band, coef)


# `update_model` computes the residuals, so the solver never calls `subtract_product`.
cdef OperatorTable BAND_OPERATIONS = OperatorTable(
    subtract_product=NULL, multiply_transposed=add_frozen_gradient, compute_gram=add_frozen_gram,
    estimate_rounding_error=estimate_band_rounding_error,
)


cdef ReducedProblem allocate_problem(
    Workspace* work, const Matrix* matrix, Py_ssize_t capacity
) noexcept nogil:
    cdef Py_ssize_t q = matrix.n_columns
    cdef ReducedProblem problem
    problem.band = allocate_matrix(work, capacity, q)
    if matrix.counts != NULL:
        problem.band.counts = allocate_vector(work, capacity)
    problem.origin, problem.shift = allocate(work, q), allocate(work, q)
    problem.hessian, problem.gradient = allocate(work, q * q), allocate(work, q)
    problem.inner_gradient, problem.sign_sums = allocate(work, q), allocate(work, q)
    problem.median_rank = floor((matrix.total + 1) / 2)
    problem.is_total_even = 2 * problem.median_rank <= matrix.total
    return problem


cdef void solve_huber_band(
    const Design* design, const Equations* equations, double half_width, Solution* fit,
    Workspace work,
) noexcept nogil:
    """Move fit.coef and fit.scale to the solution, if it is about `half_width` away at most.

    Otherwise they are left as they are. It overwrites fit.residuals.
    """
    cdef const Matrix* matrix = &design.matrix
    cdef Py_ssize_t p = design.p, n = matrix.n_rows
    cdef double base = half_width * half_width / 2
    cdef HuberBand limits = HuberBand(
        threshold=equations.loss.tuning * fit.scale, base=base, gain=base * matrix.total / p,
        median=fit.scale / equations.scale.constant if equations.scale.rule == MAD else INFINITY,
    )
    # For normal errors, the band has about 1.7 * half_width / scale of the rows.
    cdef ReducedProblem problem = allocate_problem(
        &work, matrix, <Py_ssize_t>(n * min(4 * half_width / fit.scale + 0.01, 2.8 / (p + 8)))
    )
    problem.equations = equations
    memcpy(problem.origin, fit.coef, p * sizeof(double))
    if not screen_rows(&problem, design, limits, work) or problem.band.n_rows == 0:
        return
    finish_band(&problem, limits.median, fit.residuals, work)

    problem.weights = allocate_vector(&work, problem.band.n_rows)
    cdef Solution reduced = Solution(allocate(&work, p), fit.residuals, fit.scale, 0, False)
    cdef DesignOperator products = DesignOperator(
        matrix=&problem.band, table=&BAND_OPERATIONS, state=&problem, n_rows=problem.band.n_rows,
        p=p, total=matrix.total,
    )
    cdef DataFit data_fit = create_loss_fit(&problem.band, equations)
    data_fit.update, data_fit.model = update_model, &problem
    data_fit.working_weights = problem.weights
    cdef StepSolver solver = allocate_cholesky_solver(&work, p, NULL)
    memcpy(reduced.coef, fit.coef, p * sizeof(double))
    problem.work = work
    allocate(&work, 3 * problem.band.n_rows + PADDING_RESERVE)  # for the selection of the median
    run_irls(
        &products, &data_fit, &solver,
        StoppingRule(equations.max_iter, equations.tolerance / 4), False, &reduced, work,
    )
    solver.factor = design.factor
    if reduced.converged and fabs(reduced.scale - fit.scale) <= 2 * half_width and (
        compute_step_norm(&solver, problem.shift) <= 2 * half_width * sqrt(matrix.total)
    ):
        memcpy(fit.coef, reduced.coef, p * sizeof(double))
        fit.scale = reduced.scale
