"""The weights that make a GLM resist outliers, and its robust dispersion."""

from libc.math cimport exp, fabs, log, log1p, sqrt

from fastrobust._kernels.covariance.leverage cimport compute_leverage_weights
from fastrobust._kernels.glm.working_model cimport (
    GLMBlock, count_blocks, evaluate_block, evaluate_residuals, get_dispersion_gain, get_precision,
    get_tuning,
)
from fastrobust._kernels.primitives.elementary cimport clip
from fastrobust._kernels.primitives.families cimport BINOMIAL, GAMMA
from fastrobust._kernels.primitives.matrix cimport Matrix, allocate_vector, get_frequency
from fastrobust._kernels.runtime.workspace cimport is_cancelled
from fastrobust._kernels.simd.glm_loops cimport GLM_BLOCK


cdef inline double taper(double value, double start, double end) noexcept nogil:
    """1 up to `start`, and 0 from `end` on."""
    cdef double fraction = min(max((value - start) / (end - start), 0.0), 1.0)
    return (1 - fraction * fraction) * (1 - fraction * fraction)


cdef void weigh_predictors(const Design* design, double* weights, Workspace work) noexcept nogil:
    """Weights that fall to zero beyond about the 99.8% point of the robust distances.

    They depend on X alone, so they leave the estimating equations unbiased. The scatter is
    estimated twice, the second time without the far rows, which may have inflated it.
    """
    cdef const Matrix* matrix = &design.matrix
    cdef Py_ssize_t i, k, n = matrix.n_rows
    cdef double* row_weights = allocate_vector(&work, n)
    cdef double start
    cdef int stage
    for i in range(n):
        weights[i] = 1
    for stage in range(2):
        for i in range(n):
            row_weights[i] = weights[i] * get_frequency(matrix, i)
        k = compute_leverage_weights(design, row_weights, weights, work)
        start = (1 + 1.7 / sqrt(max(k, 1))) * (1 if stage else 0.6)
        for i in range(n):  # 1 / weight is the squared distance over its 95% point
            weights[i] = taper(1 / weights[i], max(start, 1.0), 1.5 * start)


cdef inline double multiply_log_ratio(double a, double b) noexcept nogil:
    return a * (log(a) - log(b)) if a > 0 else 0


cdef double compute_deviance(const GLMModel* model, Py_ssize_t i, double mean) noexcept nogil:
    """Row i's deviance at model.dispersion: the square of a roughly normal residual."""
    cdef double y = model.y[i], precision = get_precision(model, i), half, size
    if model.method.family == GAMMA:
        half = (y / mean - 1 - log(y / mean)) / model.dispersion
    elif model.method.family == BINOMIAL:
        half = multiply_log_ratio(y, mean) + multiply_log_ratio(1 - y, max(1 - mean, 1e-100))
        half /= 1 + model.dispersion * get_dispersion_gain(model, i, mean)
    elif model.dispersion > 1e-12:
        size = 1 / (model.dispersion * precision)
        half = multiply_log_ratio(y, mean) - (y + size) * (log1p(y / size) - log1p(mean / size))
    else:
        half = multiply_log_ratio(y, mean) - y + mean
    return max(2 * precision * half, 0.0)


cdef void weigh_responses(GLMModel* model, const double* predictor_weights) noexcept nogil:
    """Reject rows whose deviance residual is extreme, and readmit far rows that fit well."""
    cdef GLMBlock block
    cdef double size
    cdef Py_ssize_t i, index, row
    for index in range(count_blocks(model)):
        evaluate_residuals(model, index, &block)
        for i in range(block.n):
            row = index * GLM_BLOCK + i
            size = sqrt(compute_deviance(model, row, block.mean[i]))
            model.row_weights[row] = max(
                predictor_weights[row] * taper(size, 3, 5), taper(size, 2, 3.5)
            )


cdef double compute_dispersion_excess(GLMModel* model, double log_dispersion) noexcept nogil:
    """Set the dispersion, and return log(sum(psi**2) / sum(E[psi**2])) under the row weights."""
    cdef GLMBlock block
    cdef double psi, weight, observed = 1e-300, expected = 1e-300
    cdef Py_ssize_t i, index, row
    model.dispersion = exp(log_dispersion)
    for index in range(count_blocks(model)):
        evaluate_block(model, index, &block)
        for i in range(block.n):
            row = index * GLM_BLOCK + i
            psi = clip(block.residuals[i], get_tuning(model))
            weight = model.row_weights[row] * get_frequency(&model.design.matrix, row)
            observed += weight * psi * psi
            expected += weight * block.psi_squares[i]
    return log(observed) - log(expected)


cdef void estimate_dispersion(GLMModel* model, double tolerance, Workspace work) noexcept nogil:
    """Huber's proposal 2 at the current means, by Anderson and Björck's method on its logarithm.

    It stops when the two sides differ by the relative `tolerance`. Counts that vary no more than
    their family does get 0.
    """
    cdef bint is_gamma = model.method.family == GAMMA
    cdef double lowest = -60 if is_gamma else -30
    cdef double highest = 0 if model.method.family == BINOMIAL else (60 if is_gamma else 5)
    cdef double b = log(model.dispersion) if model.dispersion else -3
    if not is_gamma and compute_dispersion_excess(model, lowest) <= 0:
        model.dispersion = 0
        return
    cdef double a = b, step = 0.25, fb = compute_dispersion_excess(model, b), fa = fb, c, fc
    cdef int _
    for _ in range(60):
        if not fabs(fb) > tolerance or is_cancelled(work):
            break
        if fa * fb > 0:  # no bracket yet
            if b == (highest if fb > 0 else lowest):
                break
            c, step = min(max(b + (step if fb > 0 else -step), lowest), highest), 3 * step
        else:
            c = b - fb * (b - a) / (fb - fa)
        fc = compute_dispersion_excess(model, c)
        if fa * fb > 0 or fb * fc < 0:
            a, fa = b, fb
        else:
            fa *= 1 - fc / fb if fc / fb < 1 else 0.5
        b, fb = c, fc
