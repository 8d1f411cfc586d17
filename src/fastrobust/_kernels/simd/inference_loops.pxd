# With c the fraction of an estimate's variance that a row or cluster contributes, h its leverage
# and e = c**2 / (1 - h): the sums that determine the degrees of freedom.
cdef struct InfluenceMoments:
    double c2
    double c3
    double e
    double e2

cdef void enlarge_residuals(
    const double* u, const double* distances, const double* weights, Py_ssize_t n, double gain,
    double excess_gain, double threshold, double* out,
) noexcept nogil
cdef void pool_slopes(
    const double* distances, const double* weights, Py_ssize_t n, double mean_slope,
    double fraction, double* slopes,
) noexcept nogil
cdef void compute_variance_factors(
    const double* distances, const double* weights, Py_ssize_t n, double* out
) noexcept nogil
cdef void add_influence_moments(
    const double* influences, const double* weights, const double* counts,
    const double* variance_factors, Py_ssize_t n, InfluenceMoments* moments,
) noexcept nogil


cdef inline double get_max_leverage() noexcept nogil:
    """Beyond this leverage, a row's residual says nothing about its variance."""
    return 0.999
