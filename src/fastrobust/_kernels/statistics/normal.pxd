# The standard normal distribution, truncated symmetrically.

from libc.math cimport INFINITY, M_PI, M_SQRT1_2, erfc, exp, fabs, sqrt


cdef inline double compute_normal_density(double z) noexcept nogil:
    return exp(-z * z / 2) / sqrt(2 * M_PI)


cdef inline double solve_central_bound(double fraction) noexcept nogil:
    """The z with P(|Z| <= z) = fraction, by Newton's method, which converges from below."""
    cdef double step, z = 0
    cdef int _
    if fraction >= 1:
        return INFINITY
    for _ in range(100):
        step = (erfc(z * M_SQRT1_2) - (1 - fraction)) / (2 * compute_normal_density(z))
        z += step
        if fabs(step) < 1e-9:
            break
    return z


cdef inline double compute_central_variance(double fraction) noexcept nogil:
    """The variance of the central `fraction` of the distribution."""
    cdef double z = solve_central_bound(fraction)
    return 1.0 if fraction >= 1 else 1 - 2 * z * compute_normal_density(z) / fraction


cdef inline double solve_untruncated_scale(double spread, double window) noexcept nogil:
    """The standard deviation of normal errors whose part within the window has that spread.

    The window is taken to be at least 2 standard deviations, below which the result is unstable.
    """
    cdef double z, scale = spread
    cdef int _
    for _ in range(12):
        z = min(max(window / scale, 2.0), 10.0)
        scale = spread / sqrt(1 - 2 * z * compute_normal_density(z) / (1 - erfc(z * M_SQRT1_2)))
    return scale
