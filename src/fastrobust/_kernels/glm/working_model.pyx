"""The data fit of a GLM for the IRLS solver.

It solves sum(w * (psi(r) - E[psi(r)]) * gain * x) = 0, where r is the Pearson residual, after
Cantoni and Ronchetti. With psi(r) = r those are the likelihood equations.
"""

from libc.math cimport fabs, floor, sqrt
from libc.string cimport memcpy

from fastrobust._kernels.glm.huber_moments cimport compute_count_moments, compute_gamma_moments
from fastrobust._kernels.primitives.families cimport (
    BINOMIAL, GAMMA, Family, HuberMoments, needs_positive_predictor,
)
from fastrobust._kernels.primitives.matrix cimport (
    Matrix, allocate_vector, gather_vector, get_frequency, slice_rows,
)
from fastrobust._kernels.runtime.workspace cimport allocate
from fastrobust._kernels.simd cimport glm_loops, loops as simd
from fastrobust._kernels.solvers.convergence cimport StoppingRule
from fastrobust._kernels.solvers.data_fit cimport DataFit
from fastrobust._kernels.solvers.design_operator cimport DesignOperator, create_dense_operator
from fastrobust._kernels.solvers.irls cimport run_irls
from fastrobust._kernels.solvers.step_solver cimport StepSolver, allocate_cholesky_solver

cdef enum:
    GAMMA_CACHE_SIZE = 64


cdef const double* select_rows(
    const Design* design, const double* values, Workspace* work
) noexcept nogil:
    if values == NULL or design.rows == NULL:
        return values
    return gather_vector(work, values, design.rows, design.matrix.n_rows)


cdef GLMModel load_model(
    const Method* method, const Design* design, const Data* data, Workspace* work
) noexcept nogil:
    cdef Py_ssize_t i, n = design.matrix.n_rows
    cdef GLMModel model = GLMModel(
        method=method, design=design, y=select_rows(design, data.y, work),
        precisions=select_rows(design, data.weights, work),
        offset=select_rows(design, data.offset, work), row_weights=allocate_vector(work, n),
        eta=allocate_vector(work, n), coef=allocate(work, design.p), eta_unit=1, gain_unit=1,
        dispersion=1 if method.family == GAMMA else 0, is_binary=method.family == BINOMIAL,
        working_weights=allocate_vector(work, n),
    )
    for i in range(n):
        model.row_weights[i] = 1
    for i in range(0 if model.precisions == NULL else n):
        model.is_binary &= model.precisions[i] == 1
    return model


cdef Design create_link_design(const GLMModel* model, Workspace* work) noexcept nogil:
    """The design, with the units of the linear predictor for those of y."""
    cdef Design design = model.design[0]
    cdef Py_ssize_t p = design.p
    design.centre = <double*>memcpy(allocate(work, p + 1), design.centre, p * sizeof(double))
    design.unit = <double*>memcpy(allocate(work, p + 1), design.unit, p * sizeof(double))
    design.centre[p], design.unit[p] = 0, model.eta_unit
    return design


cdef double average_dispersion_gains(const GLMModel* model, const double* weights) noexcept nogil:
    """The mean under the robust weights, which relates counts' dispersion to the reported scale."""
    cdef GLMBlock block
    cdef double weight, total = 0, weight_sum = 1e-300
    cdef Py_ssize_t i, index, row
    for index in range(count_blocks(model)):
        evaluate_residuals(model, index, &block)
        for i in range(block.n):
            row = index * GLM_BLOCK + i
            weight = weights[row] * get_frequency(&model.design.matrix, row)
            total += weight * get_dispersion_gain(model, row, block.mean[i])
            weight_sum += weight
    return total / weight_sum


cdef void set_block_predictor(GLMModel* model, const double* coef, Py_ssize_t first) noexcept nogil:
    cdef Matrix block = slice_rows(&model.design.matrix, first, GLM_BLOCK)
    cdef const double* sqrt_weights = model.design.sqrt_weights
    cdef double* eta = model.eta + first
    cdef Py_ssize_t i, n = block.n_rows
    simd.subtract_matvec(&block, model.design.p, coef, NULL, eta)
    simd.affine_clip(eta, 1, n, 0, -model.eta_unit, 1e300, eta)
    for i in range(0 if sqrt_weights == NULL else n):
        eta[i] /= sqrt_weights[first + i]
    if model.offset != NULL:
        simd.add_scaled(eta, 1, model.offset + first, n)


cdef void set_predictor(GLMModel* model, const double* coef) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(count_blocks(model)):
        set_block_predictor(model, coef, index * GLM_BLOCK)


cdef void evaluate_residuals(
    const GLMModel* model, Py_ssize_t index, GLMBlock* block
) noexcept nogil:
    """Set all but the moments, for the block of that index."""
    cdef double[GLM_BLOCK] gaps, variance, derivative
    cdef Py_ssize_t i, first = index * GLM_BLOCK
    cdef Py_ssize_t n = min(model.design.matrix.n_rows - first, <Py_ssize_t>GLM_BLOCK)
    cdef const double* y = model.y + first
    cdef const double* mean = block.mean
    cdef Family family = model.method.family
    block.n = n
    glm_loops.invert_link(
        model.method.link, model.eta + first, n, block.mean, block.complement, derivative
    )
    if family == BINOMIAL:
        for i in range(n):
            gaps[i] = y[i] * block.complement[i] - (1 - y[i]) * mean[i]
            variance[i] = mean[i] * block.complement[i]
    else:
        for i in range(n):
            gaps[i] = y[i] - mean[i]
            variance[i] = mean[i] * (1.0 if family == POISSON else model.dispersion * mean[i])
    for i in range(n if family != GAMMA and model.dispersion else 0):
        variance[i] *= 1 + model.dispersion * get_dispersion_gain(model, first + i, mean[i])
    glm_loops.standardise_response(
        gaps, derivative, variance, NULL if model.precisions == NULL else model.precisions + first,
        n, block.residuals, block.gains,
    )


cdef inline void store_moments(GLMBlock* block, Py_ssize_t i, HuberMoments moments) noexcept nogil:
    block.psi_means[i], block.psi_slopes[i] = moments.mean, moments.slope
    block.psi_squares[i] = moments.square


cdef void evaluate_count_moments(
    const GLMModel* model, Py_ssize_t first, GLMBlock* block
) noexcept nogil:
    """A binomial is counted from its rarer outcome. Its overdispersion only scales E[psi], by the
    beta-binomial's skewness."""
    cdef double[GLM_BLOCK] means, ratios
    cdef double excess, c = get_tuning(model)
    cdef bint is_binomial = model.method.family == BINOMIAL
    cdef Py_ssize_t i, n = block.n
    for i in range(n):
        means[i] = get_precision(model, first + i) * block.mean[i]
        ratios[i] = 1 + model.dispersion * means[i]
    for i in range(n if is_binomial else 0):
        ratios[i] = max(block.mean[i], block.complement[i])
        means[i] = min(block.mean[i], block.complement[i]) * max(
            floor(get_precision(model, first + i) + 0.5), 1.0
        )
    compute_count_moments(
        means, ratios, c, n, block.psi_means, block.psi_slopes, block.psi_squares
    )
    for i in range(n if is_binomial else 0):
        excess = model.dispersion * get_dispersion_gain(model, first + i, 0)
        block.psi_means[i] *= (1 if block.mean[i] <= block.complement[i] else -1) * (
            (1 + model.dispersion + 2 * excess) / (1 + model.dispersion) / sqrt(1 + excess)
        )


cdef void evaluate_gamma_moments(
    const GLMModel* model, Py_ssize_t first, GLMBlock* block
) noexcept nogil:
    """Precisions are often small integers, so the moments are cached by their integer part."""
    cdef double[GAMMA_CACHE_SIZE] cached_precisions
    cdef HuberMoments[GAMMA_CACHE_SIZE] cached_moments
    cdef double precision
    cdef Py_ssize_t i, slot
    for slot in range(GAMMA_CACHE_SIZE):
        cached_precisions[slot] = 0
    for i in range(block.n):
        precision = get_precision(model, first + i)
        slot = <Py_ssize_t>min(precision, GAMMA_CACHE_SIZE - 1.0)
        if cached_precisions[slot] != precision:
            cached_precisions[slot] = precision
            cached_moments[slot] = compute_gamma_moments(
                2 * sqrt(model.dispersion / precision), get_tuning(model)
            )
        store_moments(block, i, cached_moments[slot])


cdef void evaluate_block(const GLMModel* model, Py_ssize_t index, GLMBlock* block) noexcept nogil:
    cdef Py_ssize_t i, first = index * GLM_BLOCK
    cdef HuberMoments moments = HuberMoments(mean=0, slope=1, square=1)
    evaluate_residuals(model, index, block)
    if model.method.equations == LIKELIHOOD:
        for i in range(block.n):
            store_moments(block, i, moments)
    elif model.is_binary:
        glm_loops.compute_bernoulli_moments(
            block.mean, block.complement, get_tuning(model), block.n, block.psi_means,
            block.psi_slopes, block.psi_squares,
        )
    elif model.method.family == GAMMA:
        evaluate_gamma_moments(model, first, block)
    else:
        evaluate_count_moments(model, first, block)


cdef double step_block(GLMModel* model, const double* coef, Py_ssize_t first) noexcept nogil:
    """Move a block's predictor to `coef`. Return how many times too long its worst row's step is.

    A predictor that must be positive may fall by 90%. Any other may move by 3 plus its own size.
    """
    cdef double[GLM_BLOCK] previous, changes
    cdef double limit, excess = 1
    cdef bint is_positive = needs_positive_predictor(model.method.link)
    cdef Py_ssize_t i, n = min(model.design.matrix.n_rows - first, <Py_ssize_t>GLM_BLOCK)
    memcpy(previous, model.eta + first, n * sizeof(double))
    set_block_predictor(model, coef, first)
    for i in range(n):
        changes[i] = previous[i] - model.eta[first + i]
    if not is_positive and simd.find_max_magnitude(changes, n) <= 3:
        return 1
    for i in range(n):
        limit = 0.9 * previous[i] if is_positive else 3 + fabs(previous[i])
        changes[i] = changes[i] if is_positive else fabs(changes[i])
        if changes[i] > limit * excess and limit > 0 and model.row_weights[first + i] > 0:
            excess = changes[i] / limit
    return excess


cdef void set_working_rows(GLMModel* model, Py_ssize_t index, double* residuals) noexcept nogil:
    cdef Py_ssize_t first = index * GLM_BLOCK
    cdef double* weights = model.working_weights + first
    cdef double cutoff = 1e150 if model.is_binary else min(2 * get_tuning(model), 1e150)
    cdef GLMBlock block
    evaluate_block(model, index, &block)
    glm_loops.compute_working_rows(
        block.residuals, block.gains, block.psi_means, block.psi_slopes, get_tuning(model), cutoff,
        1 / (model.eta_unit * model.design.weight_unit), block.n, residuals + first, weights,
    )
    simd.affine_clip(
        weights, 1, block.n, 0, 1 / (model.gain_unit * model.gain_unit), 1e100, weights
    )
    simd.multiply(weights, model.row_weights + first, block.n)
    if model.design.matrix.counts != NULL:
        simd.multiply(weights, model.design.matrix.counts + first, block.n)


cdef void update_working_model(
    void* argument, const DesignOperator* _design, Solution* fit
) noexcept nogil:
    """One pass over the rows, and a second if the step must be shortened."""
    cdef GLMModel* model = <GLMModel*>argument
    cdef Py_ssize_t index, j, p = model.design.p
    cdef double excess = 1
    for index in range(count_blocks(model)):
        excess = max(excess, step_block(model, fit.coef, index * GLM_BLOCK))
        if excess == 1:
            set_working_rows(model, index, fit.residuals)
    if excess > 1:
        for j in range(p):
            fit.coef[j] = model.coef[j] + (fit.coef[j] - model.coef[j]) / excess
        for index in range(count_blocks(model)):
            set_block_predictor(model, fit.coef, index * GLM_BLOCK)
            set_working_rows(model, index, fit.residuals)
    memcpy(model.coef, fit.coef, p * sizeof(double))
    fit.scale = 1 / (model.eta_unit * model.design.weight_unit * model.gain_unit)


cdef void solve_glm(
    GLMModel* model, double tolerance, Solution* fit, Workspace work
) noexcept nogil:
    """Iterate from fit.coef, until a step is below `tolerance` standard deviations of a row."""
    cdef DesignOperator design = create_dense_operator(&model.design.matrix)
    cdef DataFit data_fit = DataFit(
        matrix=&model.design.matrix, equations=NULL, update=update_working_model, model=model,
        working_weights=model.working_weights, is_convex=False, estimates_scale=False,
    )
    cdef StepSolver solver = allocate_cholesky_solver(&work, design.p, NULL)
    run_irls(
        &design, &data_fit, &solver, StoppingRule(model.method.max_iter, tolerance), False, fit,
        work,
    )
