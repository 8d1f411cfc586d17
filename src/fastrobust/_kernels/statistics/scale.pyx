"""M-estimators of scale."""

from libc.math cimport INFINITY, fabs, sqrt

from fastrobust._kernels.primitives.loss_functions cimport BISQUARE, PSI, RHO
from fastrobust._kernels.simd cimport loops as simd

cdef enum:
    LOSS_BLOCK = 512


cdef double sum_bounded_loss(
    const Matrix* matrix, const double* r, const Loss* loss, double s, double* slope
) noexcept nogil:
    """sum(rho(r / s)) / max(rho). `slope` gets the rate at which that falls with log(s)."""
    cdef double values[LOSS_BLOCK]
    cdef double total = 0, max_rho = INFINITY
    cdef const double* counts
    cdef Py_ssize_t block, first, n
    simd.evaluate_loss(loss, RHO, &max_rho, 1, 1, &max_rho)
    slope[0] = 0
    for block in range((matrix.n_rows + LOSS_BLOCK - 1) // LOSS_BLOCK):
        first = block * LOSS_BLOCK
        n = min(matrix.n_rows - first, <Py_ssize_t>LOSS_BLOCK)
        counts = NULL if matrix.counts == NULL else matrix.counts + first
        simd.evaluate_loss(loss, RHO, r + first, n, s, values)
        total += simd.sum_values(values, counts, n)
        simd.evaluate_loss(loss, PSI, r + first, n, s, values)
        simd.multiply(values, r + first, n)
        slope[0] += simd.sum_values(values, counts, n) / (s * max_rho)
    return total / max_rho


cdef inline double find_scale(
    const Matrix* matrix, const double* r, ScaleLoss kind, double tuning, const Loss* other_loss,
    double target, double guess, double tolerance,
) noexcept nogil:
    """The s that solves sum(rho(r / (tuning * s))) = target, or 0 if too many of r are zero.

    Newton's method on log s, inside a bracket. It stops after a step below `tolerance`, which
    leaves an error of about its square.
    """
    cdef double s = guess if 0 < guess < INFINITY else 1.0
    cdef double low = 0, high = INFINITY, expansion_factor = 3, step
    cdef double excess, slope, width
    cdef Py_ssize_t n = matrix.n_rows
    cdef int _
    for _ in range(100):
        width = tuning * s
        if kind == BISQUARE_RHO:
            excess = simd.sum_bisquare(r, matrix.counts, n, width) - target
            slope = simd.sum_bisquare_slope(r, matrix.counts, n, width)
        elif kind == OTHER_RHO:
            excess = sum_bounded_loss(matrix, r, other_loss, s, &slope) - target
        else:
            excess = simd.sum_capped_squares(r, matrix.counts, n, width) / width / width - target
            slope = 2 * (
                excess + target - matrix.total + simd.count_within(r, matrix.counts, n, width)
            )
        if excess > 0:
            low = s
        else:
            high = s
        step = excess / slope if slope > 0 else INFINITY
        if fabs(step) < 1:
            s *= (2 + step) / (2 - step)  # exp(step), to second order
            if fabs(step) < tolerance:
                break
            if low < s < high:
                continue
        if low > 0 and high < INFINITY:
            s = sqrt(low) * sqrt(high)
        else:
            s = low * expansion_factor if low > 0 else high / expansion_factor
            expansion_factor = min(expansion_factor * expansion_factor, 1e20)
        if s < 1e-130:
            return 0
        if s > 1e130 or high - low < 1e-14 * s:
            break
    return s


cdef double solve_m_scale(
    const Matrix* matrix, const double* r, ScaleLoss loss, double tuning, double target,
    double guess, double tolerance,
) noexcept nogil:
    return find_scale(matrix, r, loss, tuning, NULL, target, guess, tolerance)


cdef double solve_loss_scale(
    const Matrix* matrix, const double* r, const Loss* loss, double target, double guess,
    double tolerance,
) noexcept nogil:
    """The M-scale of any bounded loss."""
    cdef ScaleLoss kind = BISQUARE_RHO if loss.kind == BISQUARE else OTHER_RHO
    return find_scale(matrix, r, kind, loss.tuning, loss, target, guess, tolerance)
