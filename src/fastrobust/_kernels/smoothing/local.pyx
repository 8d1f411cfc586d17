"""Fit a polynomial in a window around one point, by least squares or by modal EM."""

from libc.math cimport INFINITY, NAN, exp, fabs, sqrt
from libc.string cimport memcpy, memset

from fastrobust._kernels.design.model cimport FIXED, Solution, create_scale
from fastrobust._kernels.primitives.loss_functions cimport DPSI, PSI, WEIGHT, WELSCH, Loss
from fastrobust._kernels.primitives.matrix cimport (
    Matrix, allocate_matrix, allocate_vector, gather_rows, get_column, get_response,
)
from fastrobust._kernels.runtime.workspace cimport allocate, allocate_indices
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.smoothing.window cimport count_before
from fastrobust._kernels.solvers.equations cimport Equations
from fastrobust._kernels.solvers.least_squares cimport compute_residuals
from fastrobust._kernels.solvers.m_estimator cimport approximate_lad, solve_equations

cdef enum:
    START_ROW_COUNT = 48
    MAX_GRAM_SIZE = (MAX_COEFFICIENTS + 1) * (MAX_COEFFICIENTS + 1)

cdef Loss GAUSSIAN_LOSS = Loss(WELSCH, 1, 0, 0)
# In bandwidths. A Gaussian weight is dropped below exp(-RADIUS**2 / 2) of the nearest row's, or
# further out for a higher degree, whose powers give distant rows more leverage.
cdef double RADIUS = 7
# A Gaussian fit farther than this from every row would depend on the kernel's tail alone.
cdef double MAX_NEAREST_DISTANCE = 5

cdef struct Window:
    Py_ssize_t first
    Py_ssize_t size
    double nearest  # the distance to the nearest row, in bandwidths


cdef Window find_window(const Smoother* smoother, double at) noexcept nogil:
    cdef const double* x = smoother.x
    cdef Py_ssize_t n = smoother.n, index = count_before(x, n, at, 0, False)
    cdef double radius = smoother.bandwidth
    cdef double nearest = min(fabs(x[max(index - 1, 0)] - at), fabs(x[min(index, n - 1)] - at))
    nearest /= smoother.bandwidth
    if smoother.kernel == GAUSSIAN:
        radius *= sqrt(nearest * nearest + RADIUS * RADIUS + 12 * max(smoother.degree - 1, 0))
    index = count_before(x, n, at, -radius, False)
    return Window(index, count_before(x, n, at, radius, True) - index, nearest)


cdef void compute_weights(
    const Smoother* smoother, Window window, double at, double* weights
) noexcept nogil:
    """The kernel, with a peak of 1, times the counts."""
    cdef Py_ssize_t i, n = window.size
    cdef double base
    simd.affine_clip(smoother.x + window.first, 1, n, at, 1 / smoother.bandwidth, 1e100, weights)
    if smoother.kernel == GAUSSIAN:
        simd.evaluate_loss(&GAUSSIAN_LOSS, WEIGHT, weights, n, 1, weights)
    elif smoother.kernel == TRICUBE:
        for i in range(n):
            base = max(1 - fabs(weights[i]) * weights[i] * weights[i], 0.0)
            weights[i] = base * base * base
    else:
        for i in range(n):
            weights[i] = 1.0 if smoother.kernel == BOX else max(1 - weights[i] * weights[i], 0.0)
    if smoother.counts != NULL:
        simd.multiply(weights, smoother.counts + window.first, n)


cdef double sum_kernel(const Smoother* smoother, double at, Workspace work) noexcept nogil:
    cdef Window window = find_window(smoother, at)
    cdef double* weights = allocate(&work, window.size)
    if window.nearest > 39:  # every weight underflows
        return 0
    compute_weights(smoother, window, at, weights)
    return simd.sum_values(weights, NULL, window.size)


cdef void run_modal_em(
    const Matrix* matrix, double error_bandwidth, Solution* fit, Workspace work
) noexcept nogil:
    """Maximise sum(counts * exp(-(r / error_bandwidth)**2 / 2)), to 1e-8 of the residual scale.

    The start is an approximate LAD fit to a systematic sample, drawn in proportion to the counts.
    """
    cdef Py_ssize_t* rows = allocate_indices(&work, START_ROW_COUNT)
    cdef Py_ssize_t k, row = 0, n = matrix.n_rows, block = 1 + n // 256
    cdef Matrix sample = allocate_matrix(&work, START_ROW_COUNT, matrix.n_columns)
    cdef Solution start = Solution(fit.coef, allocate_vector(&work, START_ROW_COUNT), 0, 0, False)
    cdef double below = 0, mass = simd.sum_values(matrix.counts, NULL, block)
    for k in range(START_ROW_COUNT):
        while below + mass < (k + 0.5) / START_ROW_COUNT * matrix.total and row + 2 * block <= n:
            below, row = below + mass, row + block
            mass = simd.sum_values(matrix.counts + row, NULL, block)
        rows[k] = row + k % block
    gather_rows(matrix, rows, START_ROW_COUNT, &sample)
    memset(fit.coef, 0, (matrix.n_columns - 1) * sizeof(double))
    approximate_lad(&sample, 0.05, &start, work)
    cdef Equations equations = Equations(
        GAUSSIAN_LOSS, create_scale(FIXED, error_bandwidth, 0), 500,
        1e-8 * min((start.scale + 1e-3) / error_bandwidth, 1.0), NULL, False,
    )
    solve_equations(matrix, &equations, NULL, fit, work)


cdef void add_gain(
    const Smoother* smoother, const Matrix* matrix, Window window, const double* factor,
    LocalFit* out, Workspace work,
) noexcept nogil:
    cdef Py_ssize_t i, n = matrix.n_rows, q = matrix.n_columns, p = q - 1
    cdef double* values = allocate_vector(&work, n)
    cdef double row[MAX_COEFFICIENTS]
    for i in range(p):
        row[i] = i == smoother.derivative
    simd.solve_lower(factor, p, q, row)
    out.leverage = simd.dot(row, row, p)
    simd.solve_upper(factor, p, q, row)
    simd.subtract_matvec(matrix, p, row, NULL, values)
    simd.multiply(values, matrix.counts, n)
    if smoother.counts == NULL:
        out.gain = simd.dot(values, values, n)
    else:
        for i in range(n):
            values[i] *= values[i] / smoother.counts[window.first + i]
        out.gain = simd.sum_values(values, NULL, n)


cdef void add_error_variance(
    const Smoother* smoother, const Matrix* matrix, const double* factor, const Solution* fit,
    LocalFit* out, Workspace work,
) noexcept nogil:
    """E[sum(w * r**2)] is the variance times sum(w) - trace(inv(X'WX) @ X'W²X)."""
    cdef Py_ssize_t i, j, n = matrix.n_rows, q = matrix.n_columns, p = q - 1
    cdef double* values = allocate_vector(&work, n)
    cdef double gram[MAX_GRAM_SIZE]
    cdef double column[MAX_COEFFICIENTS]
    cdef double slope, residual_mass = matrix.total, h = min(smoother.error_bandwidth, 1e100)
    memcpy(values, matrix.counts, n * sizeof(double))
    simd.multiply(values, matrix.counts, n)
    simd.compute_gram(matrix, get_response(matrix), values, gram)
    for j in range(p):
        for i in range(p):
            column[i] = gram[min(i, j) * q + max(i, j)]
        simd.solve_lower(factor, p, q, column)
        simd.solve_upper(factor, p, q, column)
        residual_mass -= column[j]
    if not residual_mass > 1e-6 * matrix.total:  # the polynomial interpolates the rows
        return
    simd.evaluate_loss(&GAUSSIAN_LOSS, DPSI, fit.residuals, n, h, values)
    slope = simd.sum_values(values, matrix.counts, n) / matrix.total
    simd.evaluate_loss(&GAUSSIAN_LOSS, PSI, fit.residuals, n, h, values)
    out.error_variance = simd.sum_squares(values, matrix.counts, n) / residual_mass
    out.error_variance *= (h / slope) * (h / slope)
    out.df = max(residual_mass * matrix.total / gram[0], 1.0)


cdef bint fit_window(
    const Smoother* smoother, Window window, double at, int degree, LocalFit* out, Workspace work
) noexcept nogil:
    """Return False if the window does not determine a polynomial of this degree."""
    cdef Py_ssize_t j, n = window.size, p = degree + 1, q = p + 1
    cdef const double* x = smoother.x + window.first
    cdef double unit = min(max(at - x[0], x[n - 1] - at), smoother.bandwidth), peak = 1
    cdef Matrix matrix = allocate_matrix(&work, n, q)
    cdef double factor[MAX_GRAM_SIZE]
    cdef double coef[MAX_COEFFICIENTS]
    matrix.counts = allocate_vector(&work, n)
    compute_weights(smoother, window, at, matrix.counts)
    matrix.total = simd.sum_values(matrix.counts, NULL, n)
    for j in range(n):
        matrix.values[j] = 1
    for j in range(1, p):
        simd.affine_clip(x, 1, n, at, 1 / unit if unit else 0, 1e100, get_column(&matrix, j))
        simd.multiply(get_column(&matrix, j), get_column(&matrix, j - 1) if j > 1 else NULL, n)
    memcpy(get_response(&matrix), smoother.y + window.first, n * sizeof(double))

    simd.compute_gram(&matrix, get_response(&matrix), matrix.counts, factor)
    # The floor requires each power to be determined by more than the weights that were dropped.
    if not matrix.total > 0 or simd.factor_cholesky(factor, p, q, 1e4 * matrix.total):
        return False
    simd.read_solution(factor, p, coef)
    cdef Solution fit = Solution(&coef[0], allocate_vector(&work, n), 0, 0, True)
    if smoother.error_bandwidth < INFINITY:
        if smoother.kernel == GAUSSIAN:
            peak = exp(window.nearest * window.nearest / 2)
        simd.affine_clip(matrix.counts, 1, n, 0, peak, INFINITY, matrix.counts)
        matrix.total *= peak
        run_modal_em(&matrix, smoother.error_bandwidth, &fit, work)
        simd.affine_clip(matrix.counts, 1, n, 0, 1 / peak, INFINITY, matrix.counts)
        matrix.total /= peak
    elif smoother.detail == ERROR_VARIANCE:
        compute_residuals(&matrix, coef, fit.residuals)
    if not fit.converged:
        return False
    if smoother.detail != VALUE:
        add_gain(smoother, &matrix, window, factor, out, work)
    if smoother.detail == ERROR_VARIANCE:
        add_error_variance(smoother, &matrix, factor, &fit, out, work)
    out.value = coef[smoother.derivative]
    for j in range(1, smoother.derivative + 1):
        out.value *= j / unit
        out.gain *= (j / unit) * (j / unit)
    return True


cdef LocalFit fit_locally(const Smoother* smoother, double at, Workspace work) noexcept nogil:
    cdef LocalFit out = LocalFit(NAN, NAN, NAN, NAN, NAN)
    cdef Window window = find_window(smoother, at)
    cdef int degree, lowest = smoother.derivative if smoother.reduces_degree else smoother.degree
    if window.size > 0 and window.nearest <= MAX_NEAREST_DISTANCE:
        for degree in range(smoother.degree, lowest - 1, -1):
            if fit_window(smoother, window, at, degree, &out, work):
                break
    return out
