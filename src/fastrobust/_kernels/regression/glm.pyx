"""Generalised linear models, by maximum likelihood or by robust quasi-likelihood.

The precision weights are a binomial's trials, whose y is a proportion. The dispersion and the
outlier weights alternate with the IRLS solver, whose stopping rule applies.
"""

from libc.math cimport NAN, ceil, copysign, fabs, log, sqrt
from libc.string cimport memcpy, memset

from fastrobust._kernels.covariance.leverage cimport get_leverage_weights_size
from fastrobust._kernels.design.loading cimport convert_to_input_units, get_input_row
from fastrobust._kernels.design.model cimport (
    BAD_RESPONSE, CANCELLED, OK, ROBUST_CONDITIONING, SEPARATED, STANDARD_CONDITIONING, TOO_EXTREME,
    WRONG_MODEL, Conditioning, Data, Design, Fit, Method, Solution, Status,
)
from fastrobust._kernels.glm.resistance cimport (
    compute_deviance, estimate_dispersion, weigh_predictors, weigh_responses,
)
from fastrobust._kernels.glm.working_model cimport (
    GLMBlock, GLMModel, average_dispersion_gains, count_blocks, create_link_design,
    evaluate_residuals, get_precision, get_tuning, load_model, set_predictor, solve_glm,
)
from fastrobust._kernels.primitives.elementary cimport clip
from fastrobust._kernels.primitives.families cimport (
    BINOMIAL, CLOGLOG, GAMMA, IDENTITY, LIKELIHOOD, LOG, LOGIT, POISSON, RESISTANT, SQRT, Family,
    Link, needs_positive_predictor,
)
from fastrobust._kernels.primitives.matrix cimport (
    Matrix, allocate_matrix, allocate_vector, gather_rows, gather_vector, get_column, get_frequency,
    get_matrix_size,
)
from fastrobust._kernels.regression.descriptor cimport (
    count_coefficients, estimate_iterative_cost, rejects_never,
)
from fastrobust._kernels.regression.glm_scores cimport compute_glm_scores, prepare_glm_scores
from fastrobust._kernels.regression.report cimport predict_row
from fastrobust._kernels.regression.task cimport FitTask, get_matrix, is_response_clipped
from fastrobust._kernels.runtime.workspace cimport (
    PADDING_RESERVE, Workspace, allocate, allocate_indices, is_cancelled,
)
from fastrobust._kernels.simd cimport glm_loops, loops as simd
from fastrobust._kernels.simd.glm_loops cimport GLM_BLOCK
from fastrobust._kernels.solvers.least_squares cimport apply_weighted_step
from fastrobust._kernels.solvers.m_estimator cimport get_convergence_tolerance, get_m_estimator_size
from fastrobust._kernels.statistics.sampling cimport draw_stratified_rows
from fastrobust._kernels.statistics.selection cimport median, select_signed

cdef enum:
    RESISTANT_ROUNDS = 4
    MAX_DISPERSION_ROUNDS = 50
    SUBSAMPLE_DIVISOR = 24
    MAX_SUBSAMPLE_ITERATIONS = 10
    MIN_SUBSAMPLE_ROWS_PER_COLUMN = 200


cdef bint is_response_valid(const GLMModel* model) noexcept nogil:
    cdef Py_ssize_t n = model.design.matrix.n_rows
    cdef Family family = model.method.family
    return not simd.count_below(model.y, n, 1e-100 if family == GAMMA else 0) and (
        family != BINOMIAL or simd.find_max_magnitude(model.y, n) <= 1
    )


cdef inline double transform_response(const GLMModel* model, Py_ssize_t i) noexcept nogil:
    """Roughly the link of y, moved off the ends of its range."""
    cdef double precision = get_precision(model, i), mean = model.y[i]
    cdef Link link = model.method.link
    if model.is_binary:
        return (2 * mean - 1) * (2 if link == LOGIT else 1) - 0.4 * (link == CLOGLOG)
    if model.method.family == BINOMIAL:
        mean = (precision * mean + 0.5) / (precision + 1)
        if link == CLOGLOG:
            return log(-log(1 - mean))
        return log(mean / (1 - mean)) * (1 if link == LOGIT else 0.55)
    if model.method.family == POISSON:
        mean += 0.5 / precision
    if link == LOG:
        return log(mean)
    return mean if link == IDENTITY else (sqrt(mean) if link == SQRT else 1 / mean)


cdef void regress_predictor(
    GLMModel* model, double* eta, double* coef, Workspace work
) noexcept nogil:
    """The least-squares coefficients for a linear predictor, which it overwrites."""
    cdef const Matrix* matrix = &model.design.matrix
    cdef Py_ssize_t n = matrix.n_rows
    simd.affine_clip(eta, 1, n, 0, 1 / model.eta_unit, 1e100, eta)
    simd.multiply(eta, model.design.sqrt_weights, n)
    memcpy(model.working_weights, model.row_weights, n * sizeof(double))
    simd.multiply(model.working_weights, matrix.counts, n)
    memset(coef, 0, model.design.p * sizeof(double))
    apply_weighted_step(matrix, model.working_weights, eta, coef, work)


cdef void start_model(GLMModel* model, Solution* fit, Workspace work) noexcept nogil:
    """Regress the link of y, clipped around its median.

    A predictor that must be positive gets there by a step from the constant median.
    """
    cdef const Matrix* matrix = &model.design.matrix
    cdef Py_ssize_t i, n = matrix.n_rows
    cdef double* eta = fit.residuals
    cdef bint is_positive = needs_positive_predictor(model.method.link)
    for i in range(n):
        eta[i] = transform_response(model, i)
    if model.offset != NULL:
        simd.add_scaled(eta, -1, model.offset, n)
    cdef double centre = 0
    if not model.is_binary or model.offset != NULL:
        centre = select_signed(matrix, eta, ceil(matrix.total / 2), work)
    model.eta_unit = fabs(centre) if is_positive and centre else 1
    for i in range(n):
        eta[i] = centre + clip(eta[i] - centre, 10 * model.eta_unit)
    regress_predictor(model, eta, fit.coef, work)
    memcpy(model.coef, fit.coef, model.design.p * sizeof(double))
    if is_positive:
        for i in range(n):
            eta[i] = centre
        regress_predictor(model, eta, model.coef, work)
    set_predictor(model, model.coef)


cdef void set_gain_unit(GLMModel* model) noexcept nogil:
    cdef GLMBlock block
    evaluate_residuals(model, 0, &block)
    simd.affine_clip(block.gains, 1, block.n, 0, copysign(1, block.gains[0]), 1e100, block.gains)
    model.gain_unit = max(median(block.gains, block.n), 1e-100)
    if model.method.family == BINOMIAL:  # most rows may be almost certain
        model.gain_unit = 0.5


cdef bint is_separated(GLMModel* model, Workspace work) noexcept nogil:
    """Whether the rows that are not fitted as certain leave some direction undetermined.

    A row is certain if it expects almost no events, or for a binomial almost no failures. The
    bound is much stricter for a row that has some.
    """
    cdef const Matrix* matrix = &model.design.matrix
    cdef Py_ssize_t i, index, row, n = matrix.n_rows, q = matrix.n_columns
    cdef double* gram = allocate(&work, q * q)
    cdef double* is_uncertain = model.working_weights
    cdef bint is_binomial = model.method.family == BINOMIAL
    cdef double mean, y, rate = simd.sum_values(model.y, model.precisions, n) / n
    cdef GLMBlock block
    if model.method.family == GAMMA:
        return False
    if model.is_binary:
        rate = min(rate, 1 - rate)
    cdef double bound = max(1e-4 * min(rate, 1.0), 1e-6 if rate == 0 else 0.0)
    for index in range(count_blocks(model)):
        evaluate_residuals(model, index, &block)
        for i in range(block.n):
            row = index * GLM_BLOCK + i
            mean, y = block.mean[i], model.y[row]
            if is_binomial and block.complement[i] < mean:
                mean, y = block.complement[i], 1 - y
            is_uncertain[row] = get_precision(model, row) * mean > (1e-10 if y else bound)
    if simd.sum_values(is_uncertain, NULL, matrix.n_rows) == matrix.n_rows:
        return False
    simd.compute_gram(matrix, get_column(matrix, 0), is_uncertain, gram)
    return simd.factor_cholesky(gram, q - 1, q, 1) > 0


cdef inline Py_ssize_t get_subsample_size(Py_ssize_t n, Py_ssize_t p) noexcept nogil:
    """0 if a subsample would be too small to give a useful start."""
    cdef Py_ssize_t size = n // SUBSAMPLE_DIVISOR
    return size if size >= MIN_SUBSAMPLE_ROWS_PER_COLUMN * p else 0


cdef inline double* gather_optional(
    Workspace* work, const double* values, const Py_ssize_t* rows, Py_ssize_t n
) noexcept nogil:
    return NULL if values == NULL else gather_vector(work, values, rows, n)


cdef bint start_from_subsample(GLMModel* model, Solution* fit, Workspace work) noexcept nogil:
    """Start from the fit to a stratified subsample, which saves the steps that need a Hessian.

    Return False if that fit fails, or predicts some other row far outside its own range.
    """
    cdef Py_ssize_t n = model.design.matrix.n_rows, p = model.design.p
    cdef Py_ssize_t size = get_subsample_size(n, p)
    if size == 0 or model.design.matrix.total < n or needs_positive_predictor(model.method.link):
        return False
    cdef Py_ssize_t* rows = allocate_indices(&work, size)
    cdef Design design = model.design[0]
    cdef Method method = model.method[0]
    cdef GLMModel sample = model[0]
    draw_stratified_rows(&model.design.matrix, size, 0, rows)
    design.matrix = allocate_matrix(&work, size, p + 1)
    gather_rows(&model.design.matrix, rows, size, &design.matrix)
    design.sqrt_weights = gather_optional(&work, design.sqrt_weights, rows, size)
    sample.design, sample.method, method.max_iter = &design, &method, MAX_SUBSAMPLE_ITERATIONS
    sample.y = gather_vector(&work, model.y, rows, size)
    sample.row_weights = gather_vector(&work, model.row_weights, rows, size)
    sample.precisions = gather_optional(&work, model.precisions, rows, size)
    sample.offset = gather_optional(&work, model.offset, rows, size)
    cdef Solution start = Solution(fit.coef, allocate_vector(&work, size), 0, 0, False)
    sample.eta, sample.working_weights = allocate_vector(&work, size), allocate_vector(&work, size)
    start_model(&sample, &start, work)
    set_gain_unit(&sample)
    solve_glm(&sample, 0.01, &start, work)
    if not start.converged:
        return False
    set_predictor(model, model.coef)  # which `sample` shares
    return simd.find_max_magnitude(model.eta, n) <= simd.find_max_magnitude(sample.eta, size) + 5


cdef void report_glm(GLMModel* model, FitTask* task, Fit* fit) noexcept nogil:
    """The objective is the deviance, at a dispersion of 1 for the gamma and of 0 for counts."""
    cdef Workspace work = task.work
    cdef Design design = create_link_design(model, &work)
    cdef const Data* data = task.data
    cdef Py_ssize_t i, index, row
    cdef double* means = task.solution.residuals
    cdef double dispersion = model.dispersion, c = get_tuning(model)
    cdef GLMBlock block
    convert_to_input_units(&design, task.solution.coef, fit.coef)
    for index in range(count_blocks(model)):
        evaluate_residuals(model, index, &block)
        for i in range(block.n):
            row = index * GLM_BLOCK + i
            means[row] = block.mean[i]
            task.weights[row] = model.row_weights[row] * c / max(fabs(block.residuals[i]), c)
    fit.scale = sqrt(dispersion)
    if model.method.family != GAMMA:
        fit.scale = sqrt(
            1 + dispersion * average_dispersion_gains(model, task.weights)
        ) if dispersion else 1
    model.dispersion, fit.objective = model.method.family == GAMMA, 0
    for i in range(design.matrix.n_rows):
        fit.objective += get_frequency(&design.matrix, i) * compute_deviance(model, i, means[i])
    fit.n_iter, fit.converged = task.solution.n_iter, task.solution.converged
    fit.bandwidth, fit.exact_fit, fit.non_unique, fit.has_ties = NAN, False, False, False

    i = 0
    for row in range(0 if fit.residuals == NULL else data.n_rows):
        if i < design.matrix.n_rows and get_input_row(&design, i) == row:
            fit.fitted[row], fit.robust_weights[row] = means[i], task.weights[i]
            i += 1
        else:
            block.gains[0] = predict_row(data, fit.coef, row)
            block.gains[0] += 0 if data.offset == NULL else data.offset[row]
            glm_loops.invert_link(
                model.method.link, block.gains, 1, fit.fitted + row, block.complement, block.mean
            )
            fit.robust_weights[row] = 0
        fit.residuals[row] = data.y[row] - fit.fitted[row]


cdef void fit_resistant(
    GLMModel* model, const double* predictor_weights, Solution* fit, Workspace work
) noexcept nogil:
    """A binary response says too little to judge a row by, and cannot be overdispersed."""
    cdef int round_index
    for round_index in range(0 if model.is_binary else RESISTANT_ROUNDS):
        estimate_dispersion(model, 1e-7, work)
        if round_index > 0:
            weigh_responses(model, predictor_weights)
        set_gain_unit(model)
        solve_glm(model, 1e-6, fit, work)
    set_gain_unit(model)
    solve_glm(model, get_convergence_tolerance(), fit, work)


cdef void fit_with_dispersion(GLMModel* model, Solution* fit, Workspace work) noexcept nogil:
    """Alternate until the gamma's dispersion changes by less than 1e-9 of itself."""
    cdef double previous = 0, total = model.design.matrix.total
    cdef int _
    for _ in range(MAX_DISPERSION_ROUNDS):
        estimate_dispersion(model, 1e-10, work)
        if not fabs(model.dispersion - previous) > 1e-9 * previous or is_cancelled(work):
            break
        previous = model.dispersion
        set_gain_unit(model)
        solve_glm(model, 0.1 * get_convergence_tolerance(), fit, work)
    if model.method.equations == LIKELIHOOD:
        model.dispersion *= total / (total - model.design.p)


cdef Status run_glm(FitTask* task, Fit* fit, Fit* _initial) noexcept nogil:
    if task.data.y == NULL:
        return WRONG_MODEL
    cdef GLMModel model = load_model(task.method, task.design, task.data, &task.work)
    cdef Solution* solution = &task.solution
    cdef bint is_resistant = task.method.equations == RESISTANT
    if not is_response_valid(&model):
        return BAD_RESPONSE
    if is_resistant:
        weigh_predictors(task.design, task.weights, task.work)
        memcpy(model.row_weights, task.weights, get_matrix(task).n_rows * sizeof(double))
    elif task.method.equations == LIKELIHOOD and is_response_clipped(task):
        return TOO_EXTREME
    # An estimated dispersion depends on the start, since its rounds are few.
    cdef bint has_dispersion = task.method.family == GAMMA or is_resistant and not model.is_binary
    if has_dispersion or not start_from_subsample(&model, solution, task.work):
        start_model(&model, solution, task.work)
    if is_resistant:
        fit_resistant(&model, task.weights, solution, task.work)
    elif task.method.family == GAMMA:
        fit_with_dispersion(&model, solution, task.work)
    else:
        set_gain_unit(&model)
        solve_glm(&model, get_convergence_tolerance(), solution, task.work)
    if is_cancelled(task.work):
        return CANCELLED
    if is_separated(&model, task.work):
        return SEPARATED
    report_glm(&model, task, fit)
    return OK


cdef Py_ssize_t get_workspace_size(
    const Method* method, const Data* data, int _workers
) noexcept nogil:
    cdef Py_ssize_t n = data.n_rows, p = count_coefficients(data)
    cdef Py_ssize_t size = get_m_estimator_size(n, p)
    cdef Py_ssize_t row_count = get_subsample_size(n, p)
    if row_count and method.family != GAMMA:
        size = max(size, get_matrix_size(row_count, p + 10) + get_m_estimator_size(row_count, p))
    if method.equations == RESISTANT:
        size = max(size, n + get_leverage_weights_size(n, p))
    return size + (6 if data.weights != NULL or data.counts != NULL else 3) * n + PADDING_RESERVE


cdef Conditioning get_conditioning(const Method* method) noexcept nogil:
    return ROBUST_CONDITIONING if method.equations == RESISTANT else STANDARD_CONDITIONING


GLM_ESTIMATOR = Estimator(
    fit=run_glm, get_workspace_size=get_workspace_size, get_conditioning=get_conditioning,
    estimate_cost=estimate_iterative_cost, compute_scores=compute_glm_scores,
    rejects_rows=rejects_never, prepare_scores=prepare_glm_scores,
)
