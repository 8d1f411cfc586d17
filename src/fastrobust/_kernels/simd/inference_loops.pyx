"""The vectorised loops that only the covariances of coefficients use.

A row's leverage is its weight times its distance. NULL weights and counts stand for ones.
"""

from libc.string cimport memcpy

include "vectors.pxi"


cdef inline double get_leverage(
    const double* distances, const double* weights, Py_ssize_t i
) noexcept nogil:
    return min(distances[i] if weights == NULL else distances[i] * weights[i], 1.0)


cdef void enlarge_residuals(
    const double* u, const double* distances, const double* weights, Py_ssize_t n, double gain,
    double excess_gain, double threshold, double* out,
) noexcept nogil:
    """out = u * (1 + (gain * h + excess_gain * max(h - threshold, 0)) / (1 - h))"""
    cdef double h
    cdef Py_ssize_t i
    for i in range(n):
        h = min(get_leverage(distances, weights, i), get_max_leverage())
        out[i] = u[i] * (1 + (gain * h + excess_gain * max(h - threshold, 0.0)) / (1 - h))


cdef void pool_slopes(
    const double* distances, const double* weights, Py_ssize_t n, double mean_slope,
    double fraction, double* slopes,
) noexcept nogil:
    """Move each slope by `fraction` towards mean_slope * weight, and bound it from below.

    The bound rises with the leverage, to a quarter of that value from h = 1/4 on. So the few rows
    of a rare level cannot make the sum of their slopes vanish.
    """
    cdef double h, pooled
    cdef Py_ssize_t i
    for i in range(n):
        h = get_leverage(distances, weights, i)
        pooled = mean_slope if weights == NULL else mean_slope * weights[i]
        slopes[i] = max(
            slopes[i] + fraction * (pooled - slopes[i]), pooled / 4 - 4 * max(1 - 4 * h, 0.0)
        )


cdef void compute_variance_factors(
    const double* distances, const double* weights, Py_ssize_t n, double* out
) noexcept nogil:
    """out = 1 / (1 - h), or 0 beyond the maximum leverage."""
    cdef double h
    cdef Py_ssize_t i
    for i in range(n):
        h = get_leverage(distances, weights, i)
        out[i] = 1 / (1 - h) if h < get_max_leverage() else 0.0


cdef inline void accumulate_moments(
    const double* influences, const double* weights, const double* counts,
    const double* variance_factors, Py_ssize_t n, InfluenceMoments* moments,
) noexcept nogil:
    cdef Vector c2 = ZEROS, c3 = ZEROS, e = ZEROS, e2 = ZEROS
    cdef Vector c, square, term
    cdef Py_ssize_t i
    for i in range((n + LANES - 1) // LANES):
        c = as_vectors(influences)[i]
        if weights == NULL:
            c *= c
        else:
            c *= as_vectors(weights)[i] * c
        square = c * c
        term = square * as_vectors(variance_factors)[i]
        if counts == NULL:
            e, e2 = e + term, e2 + term * term
        else:
            square *= as_vectors(counts)[i]
            e, e2 = e + term * as_vectors(counts)[i], e2 + term * term * as_vectors(counts)[i]
        c2, c3 = c2 + square, c3 + square * c
    moments.c2, moments.c3 = moments.c2 + sum_lanes(c2), moments.c3 + sum_lanes(c3)
    moments.e, moments.e2 = moments.e + sum_lanes(e), moments.e2 + sum_lanes(e2)


cdef void add_influence_moments(
    const double* influences, const double* weights, const double* counts,
    const double* variance_factors, Py_ssize_t n, InfluenceMoments* moments,
) noexcept nogil:
    """Add the moments of c = weights * influences**2. The vectors must be padded."""
    # Each call has literal NULLs, so that its loop has no branch.
    if weights == NULL and counts == NULL:
        accumulate_moments(influences, NULL, NULL, variance_factors, n, moments)
    elif counts == NULL:
        accumulate_moments(influences, weights, NULL, variance_factors, n, moments)
    else:
        accumulate_moments(influences, weights, counts, variance_factors, n, moments)
