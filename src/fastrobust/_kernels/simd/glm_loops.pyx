"""The vectorised loops that only generalised linear models use. psi is Huber's, at tuning c."""

from libc.math cimport M_PI, M_SQRT1_2, erfc, exp, expm1, fabs, sqrt

from fastrobust._kernels.primitives.elementary cimport clip, exp_negative, log_positive
from fastrobust._kernels.primitives.families cimport CLOGLOG, IDENTITY, LOG, LOGIT, PROBIT, SQRT


cdef void invert_link(
    Link link, const double* eta, Py_ssize_t n, double* mean, double* complement, double* derivative
) noexcept nogil:
    """The mean, its derivative, and for a probability 1 - mean, all kept from underflow."""
    cdef double v, tail, bulk
    cdef Py_ssize_t i
    if link == LOGIT:
        for i in range(n):
            tail = exp_negative(-min(fabs(eta[i]), 200.0))
            bulk = 1 / (1 + tail)
            tail *= bulk
            mean[i], complement[i] = bulk if eta[i] > 0 else tail, tail if eta[i] > 0 else bulk
            derivative[i] = tail * bulk
    elif link == LOG:
        for i in range(n):
            tail = exp_negative(-min(fabs(eta[i]), 300.0))
            mean[i] = derivative[i] = 1 / tail if eta[i] > 0 else tail
    elif link == PROBIT:
        for i in range(n):
            v = clip(eta[i], 19)
            mean[i], complement[i] = erfc(-v * M_SQRT1_2) / 2, erfc(v * M_SQRT1_2) / 2
            derivative[i] = exp_negative(-v * v / 2) / sqrt(2 * M_PI)
    elif link == CLOGLOG:
        for i in range(n):
            v = exp(min(max(eta[i], -200.0), 5.2))
            mean[i], complement[i] = -expm1(-v), exp(-v)
            derivative[i] = v * complement[i]
    else:
        for i in range(n):
            v = min(max(eta[i], 1e-70), 1e70)
            mean[i] = v if link == IDENTITY else (v * v if link == SQRT else 1 / v)
            derivative[i] = 1.0 if link == IDENTITY else (2 * v if link == SQRT else -1 / (v * v))


cdef void standardise_response(
    const double* gaps, const double* derivative, const double* variance, const double* precisions,
    Py_ssize_t n, double* residuals, double* gains,
) noexcept nogil:
    """Pearson residuals, and the derivative of the mean in standard deviations at precision 1."""
    cdef double inverse_sd
    cdef Py_ssize_t i
    for i in range(n):
        inverse_sd = 1 / sqrt(variance[i])
        residuals[i], gains[i] = clip(gaps[i] * inverse_sd, 1e150), derivative[i] * inverse_sd
    for i in range(0 if precisions == NULL else n):
        residuals[i] *= sqrt(precisions[i])


cdef void compute_bernoulli_moments(
    const double* mean, const double* complement, double c, Py_ssize_t n, double* means,
    double* slopes, double* squares,
) noexcept nogil:
    cdef double high, low, sd
    cdef Py_ssize_t i
    for i in range(n):
        sd = sqrt(mean[i] * complement[i])
        low = 1 / sd
        high, low = min(complement[i] * low, c), min(mean[i] * low, c)
        means[i] = mean[i] * high - complement[i] * low
        slopes[i] = sd * (high + low)
        squares[i] = mean[i] * high * high + complement[i] * low * low


cdef void compute_zero_masses(
    const double* count_means, const double* ratios, Py_ssize_t n, double* masses
) noexcept nogil:
    """The probability of 0, for each count of `sum_count_moments`."""
    cdef double excess
    cdef Py_ssize_t i, poisson_count = 0
    for i in range(n):
        masses[i] = 1
        poisson_count += ratios[i] == 1
    for i in range(n if poisson_count < n else 0):
        excess = ratios[i] - 1
        masses[i] = (log_positive(ratios[i]) + (excess == 0)) / (excess + (excess == 0))
    for i in range(n):
        masses[i] = exp_negative(-count_means[i] * masses[i])


cdef void sum_count_moments(
    const Counts* counts, double c, double* means, double* slopes, double* squares
) noexcept nogil:
    """For counts with variance = ratio * mean: binomial, Poisson or negative binomial.

    All three have p(k + 1) / p(k) = (mean + k (ratio - 1)) / ((k + 1) ratio). The sums are of
    c - psi, which is zero from c standard deviations above the mean. It reads whole groups of rows.
    """
    cdef double[COUNT_GROUP] mass, inverse_sd, origin, base, growth, first, second, third
    cdef int[COUNT_GROUP] lengths
    cdef double mean, ratio, start, sd, gap, r, reciprocal
    cdef Py_ssize_t group, i, j
    cdef int k, length
    for group in range((counts.n + COUNT_GROUP - 1) // COUNT_GROUP):
        i, length = group * COUNT_GROUP, 0
        for j in range(COUNT_GROUP):
            mean, ratio, start = counts.means[i + j], counts.ratios[i + j], counts.starts[i + j]
            sd = sqrt(mean * ratio)
            inverse_sd[j], mass[j] = 1 / sd, counts.start_masses[i + j]
            reciprocal = mean * inverse_sd[j] * inverse_sd[j]
            growth[j] = (ratio - 1) * reciprocal
            base[j], origin[j] = mean * reciprocal + start * growth[j], mean - start
            lengths[j] = <int>min(origin[j] + c * sd, 1e5) + 1
            first[j] = second[j] = third[j] = 0
        for j in range(COUNT_GROUP):
            length = max(length, lengths[j])
        for k in range(length):
            for j in range(COUNT_GROUP):
                r = (k - origin[j]) * inverse_sd[j]
                gap = c - clip(r, c)
                first[j] += mass[j] * gap
                second[j] += mass[j] * gap * r
                third[j] += mass[j] * gap * (2 * c - gap)
                mass[j] *= max(base[j] + k * growth[j], 0.0) / (counts.starts[i + j] + (k + 1))
        for j in range(COUNT_GROUP):
            means[i + j], slopes[i + j] = c - first[j], -second[j]
            squares[i + j] = max(c * c - third[j], 0.0)


cdef void compute_working_rows(
    const double* residuals, const double* gains, const double* means, const double* slopes,
    double c, double cutoff, double unit, Py_ssize_t n, double* working_residuals, double* weights,
) noexcept nogil:
    """Fisher scoring, with less curvature for residuals beyond `cutoff`, so that it stays quick
    far from the solution. weight * working residual = (psi - mean) * gain * unit."""
    cdef double curvature
    cdef Py_ssize_t i
    for i in range(n):
        curvature = slopes[i] * gains[i] * cutoff / max(fabs(residuals[i]), cutoff)
        working_residuals[i] = clip((clip(residuals[i], c) - means[i]) / curvature, 1e200) * unit
        weights[i] = curvature * gains[i]
