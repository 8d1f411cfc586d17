"""The scores of a quantile fit. A row's slope is its term in an estimate of the density at zero."""

from libc.math cimport INFINITY, M_PI, NAN, ceil, copysign, exp, fabs, pow, sqrt

from fastrobust._kernels.design.model cimport OK
from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.normal cimport solve_central_bound
from fastrobust._kernels.statistics.selection cimport select_signed

cdef double FEW_COLUMNS = 20

# The residuals at the two ends of a range of ranks around tau * n.
cdef struct RankWindow:
    double low
    double high


cdef RankWindow select_window(
    const ScoreInput* rows, double tau, double multiplier, Workspace work
) noexcept nogil:
    """It spans `multiplier` times Hall and Sheather's bandwidth, and the p interpolated rows."""
    cdef const Matrix* matrix = rows.matrix
    cdef double n = matrix.total, z = solve_central_bound(fabs(2 * tau - 1))
    cdef double bandwidth = pow(
        1.96 * 1.96 * 1.5 * exp(-z * z) / (2 * M_PI) / (2 * z * z + 1) / n, 1.0 / 3
    )
    cdef double p = matrix.n_columns - 1
    # A factor level needs several rows in the window, or the density within it seems to vanish.
    cdef double min_reach = max(min(4 * (p - FEW_COLUMNS), 0.4 * n * min(tau, 1 - tau)), 2.0)
    cdef double reach = max(n * bandwidth * multiplier, min_reach) + p / 2
    return RankWindow(
        select_signed(matrix, rows.u, ceil(max(n * tau - reach, 1.0)), work),
        select_signed(matrix, rows.u, ceil(min(n * tau + reach + 1, n)), work),
    )


cdef double find_nearest_gap(const ScoreInput* rows) noexcept nogil:
    """The smallest residual magnitude that is not zero."""
    cdef double size, nearest = INFINITY
    cdef Py_ssize_t i
    for i in range(rows.matrix.n_rows):
        size = fabs(rows.u[i])
        nearest = min(nearest, size if size > rows.zero_tolerance else INFINITY)
    return nearest


cdef void estimate_kernel_slopes(
    const ScoreInput* rows, double tau, double* slopes, Workspace work
) noexcept nogil:
    """Powell's estimate, under Epanechnikov's kernel."""
    cdef const Matrix* matrix = rows.matrix
    cdef Py_ssize_t i, n = matrix.n_rows, p = matrix.n_columns - 1
    cdef RankWindow window = select_window(rows, tau, 1, work)
    # With heavy ties the window is a single value, and the density is that of the gaps around it.
    cdef double v, width = 1.25 * max((window.high - window.low) / 2, find_nearest_gap(rows))
    for i in range(n):
        v = min(fabs(rows.u[i]) / width, 1.0)
        slopes[i] = 0.75 * (1 - v * v)
    # The fit passes through p rows whatever the density is.
    cdef double retained = max(1 - 0.75 * p / simd.sum_values(slopes, matrix.counts, n), 0.1)
    simd.affine_clip(
        slopes, 1, n, 0, retained / width * matrix.total / (matrix.total - p), INFINITY, slopes
    )


cdef void estimate_window_slopes(
    const ScoreInput* rows, double tau, Scores* scores, Workspace work
) noexcept nogil:
    """A uniform kernel between two order statistics, which stays unbiased in a tail.

    The p interpolated rows are left out, since the fit selects rows of high leverage for that.
    """
    cdef const Matrix* matrix = rows.matrix
    cdef Py_ssize_t i, n = matrix.n_rows, p = matrix.n_columns - 1
    cdef double* slopes = scores.slopes
    cdef double u, h, fraction, tolerance = rows.zero_tolerance, total = matrix.total
    cdef double zero_count = simd.count_within(rows.u, matrix.counts, n, tolerance)
    cdef double tie_count = max(zero_count - p, 0.0)
    cdef RankWindow window = select_window(rows, tau, 0.85, work)
    cdef double gap
    if window.low > -tolerance and window.high < tolerance or tie_count:
        gap = find_nearest_gap(rows)
        window = RankWindow(min(window.low, -gap), max(window.high, gap))
    cdef double zero_weight = tie_count / max(zero_count, 1.0)
    for i in range(n):
        u = rows.u[i]
        slopes[i] = zero_weight if fabs(u) <= tolerance else 0.5 * (
            (window.low - tolerance <= u <= window.high + tolerance)
            + (window.low + tolerance < u < window.high - tolerance)
        )
    cdef double window_count = max(simd.sum_values(slopes, matrix.counts, n), 0.5)
    # Smoothing flattens the density, most in small samples. The constants come from simulation.
    cdef double density = (
        (1 + 9.5 * tau * (1 - tau) * min(p / total, 0.15) * min(FEW_COLUMNS / p, 1.0))
        * total / (total - p) / (window.high - window.low)
    )
    cdef double min_fraction = 2 * max(p - FEW_COLUMNS, 0.0) / window_count
    for i in range(n):
        h = rows.distances[i]
        fraction = min(0.1 * h * total / window_count + h * h + min_fraction, 1.0)
        slopes[i] = density * (slopes[i] + fraction * (window_count / total - slopes[i]))
    # Ties confine the fit to a grid, whose step is tie_count / (n * density). The variance of
    # rounding to it does not shrink with n.
    scores.inflation = sqrt(1 + tie_count * tie_count / (12 * total * tau * (1 - tau)))
    # With few rows beyond it, the fit is near the envelope of the data, and is biased inwards.
    # With less than one, the data cannot bound the quantile.
    cdef double tail_count = total * min(tau, 1 - tau)
    scores.inflation *= max(pow((1 + 0.45 * p) / tail_count, 1.4), 1.0)
    if tail_count < 1 - 1e-9:
        scores.inflation = NAN


cdef Status compute_quantile_scores(
    const Method* method, const ScoreInput* rows, Scores* scores, Workspace work
) noexcept nogil:
    cdef double tau = method.tau
    cdef Py_ssize_t i
    scores.known_spread = sqrt(tau * (1 - tau))
    # The sign of an interpolated row is only rounding, so its psi has the typical magnitude.
    cdef double interpolated_psi = copysign(scores.known_spread, tau - 0.5)
    for i in range(rows.matrix.n_rows):
        scores.psi[i] = (
            interpolated_psi if fabs(rows.u[i]) <= rows.zero_tolerance else tau - (rows.u[i] < 0)
        )
    if rows.distances == NULL:
        estimate_kernel_slopes(rows, tau, scores.slopes, work)
    else:
        estimate_window_slopes(rows, tau, scores, work)
    return OK
