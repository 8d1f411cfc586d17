"""The moments of Huber's psi at tuning c, for gamma variables and for counts."""

from libc.math cimport (
    M_SQRT1_2, NAN, copysign, erf, exp, fabs, floor, isnan, lgamma, log, log1p, sqrt,
)

from fastrobust._kernels.simd cimport glm_loops, loops as simd
from fastrobust._kernels.simd.glm_loops cimport COUNT_GROUP, GLM_BLOCK, Counts
from fastrobust._kernels.statistics.normal cimport compute_normal_density

# Beyond this standard deviation, a count is treated as continuous, with an error of about 1e-5.
cdef double MAX_DISCRETE_SD = 32
# Up to this mean, a count's probabilities are summed from zero. Above it, they are summed from this
# many standard deviations below the mean, which omits less than 1e-13.
cdef double MAX_SMALL_COUNT = 48
cdef double LOWER_TAIL_SDS = 7.5

cdef enum:
    NODES_PER_UNIT = 256  # of skewness
    NODE_COUNT = 1024

# For a gamma variable X of shape a: P(X <= x), and x times the density at x.
cdef struct GammaTail:
    double probability
    double edge


cdef GammaTail evaluate_gamma_tail(double shape, double x) noexcept nogil:
    if not x > 0:
        return GammaTail(0, 0)
    cdef double edge = exp(shape * log(x) - x - lgamma(shape)), term = 1 / shape, total = term
    cdef int k
    for k in range(1, 5000):
        term *= x / (shape + k)
        total += term
        if term < 1e-17 * total:
            break
    return GammaTail(edge * total, edge)


cdef HuberMoments compute_gamma_moments(double skewness, double c) noexcept nogil:
    """For a standardised gamma variable of that skewness, reflected if it is negative."""
    cdef double inner, edge = c * compute_normal_density(c)
    if fabs(skewness) <= 1 / MAX_DISCRETE_SD:  # Edgeworth's series, to the first order
        inner = erf(c * M_SQRT1_2)
        return HuberMoments(-skewness * edge / 3, inner, inner - 2 * edge + c * c * (1 - inner))
    cdef double root = 2 / fabs(skewness), shape = root * root
    cdef GammaTail low = evaluate_gamma_tail(shape, shape - c * root)
    cdef GammaTail high = evaluate_gamma_tail(shape, shape + c * root)
    cdef double outside = low.probability + 1 - high.probability
    inner = 1 - outside - ((c * root + 1) * high.edge + (c * root - 1) * low.edge) / shape
    return HuberMoments(
        mean=copysign(1, skewness) * (
            c * (1 - high.probability - low.probability) + (low.edge - high.edge) / root
        ),
        slope=inner + c * (low.edge + high.edge) / root,
        square=inner + c * c * outside,
    )


cdef double compute_log_mass(double k, double mean, double ratio) noexcept nogil:
    cdef double excess = ratio - 1, size = mean / fabs(excess)
    if fabs(excess) < 1e-7:
        return k * log(mean) - mean - lgamma(k + 1)
    if excess > 0:
        return (
            lgamma(size + k) - lgamma(size) - lgamma(k + 1) + k * log(excess)
            - (size + k) * log1p(excess)
        )
    return (
        lgamma(size + 1) - lgamma(size - k + 1) - lgamma(k + 1) + k * log(-excess)
        + (size - k) * log1p(excess)
    )


cdef HuberMoments interpolate_gamma_moments(
    double skewness, double c, HuberMoments* nodes
) noexcept nogil:
    """Linear in the skewness, to about 1e-7. A node whose mean is NaN is computed first."""
    cdef double position = skewness * NODES_PER_UNIT
    if not 0 <= position < NODE_COUNT - 1:
        return compute_gamma_moments(skewness, c)
    cdef int k, index = <int>position
    for k in range(index, index + 2):
        if isnan(nodes[k].mean):
            nodes[k] = compute_gamma_moments(<double>k / NODES_PER_UNIT, c)
    cdef HuberMoments low = nodes[index], high = nodes[index + 1]
    position -= index
    return HuberMoments(
        mean=low.mean + position * (high.mean - low.mean),
        slope=low.slope + position * (high.slope - low.slope),
        square=low.square + position * (high.square - low.square),
    )


cdef void sum_moments(
    Counts* counts, double c, double* means, double* slopes, double* squares
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(counts.n, counts.n + (-counts.n & (COUNT_GROUP - 1))):
        counts.means[i] = counts.ratios[i] = counts.start_masses[i] = 1
        counts.starts[i] = 0
    glm_loops.sum_count_moments(counts, c, means, slopes, squares)


cdef void compute_large_count_moments(
    const double* count_means, const double* ratios, double c, Py_ssize_t n, double* means,
    double* slopes, double* squares,
) noexcept nogil:
    """Set only the rows whose mean exceeds MAX_SMALL_COUNT."""
    cdef double[GLM_BLOCK] summed_means, summed_slopes, summed_squares
    cdef Py_ssize_t[GLM_BLOCK] rows
    cdef HuberMoments[NODE_COUNT] nodes
    cdef HuberMoments moments
    cdef Counts counts
    cdef double sd, start
    cdef Py_ssize_t i, k = 0
    for i in range(NODE_COUNT):
        nodes[i].mean = NAN
    for i in range(n):
        if not count_means[i] > MAX_SMALL_COUNT:
            continue
        sd = sqrt(count_means[i] * ratios[i])
        if sd > MAX_DISCRETE_SD:
            moments = interpolate_gamma_moments((2 * ratios[i] - 1) / sd, c, nodes)
            means[i], slopes[i], squares[i] = moments.mean, moments.slope, moments.square
            continue
        start = max(floor(count_means[i] - LOWER_TAIL_SDS * sd), 0.0)
        counts.means[k], counts.ratios[k], counts.starts[k] = count_means[i], ratios[i], start
        counts.start_masses[k] = exp(compute_log_mass(start, count_means[i], ratios[i]))
        rows[k], k = i, k + 1
    counts.n = k
    sum_moments(&counts, c, summed_means, summed_slopes, summed_squares)
    for k in range(counts.n):
        i = rows[k]
        means[i], slopes[i], squares[i] = summed_means[k], summed_slopes[k], summed_squares[k]


cdef void compute_count_moments(
    const double* count_means, const double* ratios, double c, Py_ssize_t n, double* means,
    double* slopes, double* squares,
) noexcept nogil:
    """For at most GLM_BLOCK counts with variance = ratio * mean. Each output holds a whole block.

    The large counts are summed apart, since a group of rows takes as long as its longest sum.
    """
    cdef Counts counts
    cdef Py_ssize_t i
    cdef double ratio
    for i in range(n):
        ratio = ratios[i]
        counts.means[i] = count_means[i] if count_means[i] <= MAX_SMALL_COUNT else 1.0
        counts.ratios[i] = ratio if count_means[i] <= MAX_SMALL_COUNT else 1.0
        counts.starts[i] = 0
    counts.n = n
    glm_loops.compute_zero_masses(counts.means, counts.ratios, n, counts.start_masses)
    sum_moments(&counts, c, means, slopes, squares)
    if simd.count_within(count_means, NULL, n, MAX_SMALL_COUNT) < n:
        compute_large_count_moments(count_means, ratios, c, n, means, slopes, squares)
