"""EM, ECM and the Gibbs sampler for Gaussian mixtures.

They make the same updates. Where the sampler draws from a conditional distribution, ECM takes its
mode, and EM is ECM under a flat prior.
"""

from libc.math cimport INFINITY, NAN, isnan, log, sqrt
from libc.string cimport memcpy, memset

from fastrobust._kernels.mixture.e_step cimport (
    EStepOutputs, get_component, get_component_size, run_e_step,
)
from fastrobust._kernels.runtime.distributions cimport (
    bitgen_t, create_bit_generator, random_standard_gamma, random_standard_normal,
)
from fastrobust._kernels.runtime.random cimport draw_below
from fastrobust._kernels.runtime.workspace cimport allocate
from fastrobust._kernels.simd cimport loops as simd


cdef double invert_matrix(
    const double* a, Py_ssize_t d, double* inverse, double* factor
) noexcept nogil:
    """Returns the log determinant of the inverse."""
    cdef Py_ssize_t j
    cdef double log_determinant = 0
    if d == 1:
        inverse[0] = 1 / a[0]
        return log(inverse[0])
    memcpy(factor, a, d * d * sizeof(double))
    simd.factor_cholesky(factor, d, d, 0)
    memset(inverse, 0, d * d * sizeof(double))
    for j in range(d):
        inverse[j * d + j] = 1
        simd.solve_lower(factor, d, d, inverse + j * d)
        simd.solve_upper(factor, d, d, inverse + j * d)
        log_determinant += 2 * log(factor[j * d + j])
    return log_determinant


cdef double compute_log_prior(const Prior* prior, Mixture mixture, Workspace work) noexcept nogil:
    cdef Py_ssize_t i, j, k, d = mixture.d
    cdef double* precision = allocate(&work, d * d)
    cdef double* factor = allocate(&work, d * d)
    cdef const double* mean
    cdef double log_density = 0
    for k in range(mixture.n_components):
        mean = get_component(mixture, k) + 1
        log_density += (prior.shape - (d + 1) / 2.0) * invert_matrix(mean + d, d, precision, factor)
        if prior.concentration != 1:
            log_density += (prior.concentration - 1) * log(get_component(mixture, k)[0])
        for i in range(d):
            for j in range(d):
                log_density -= prior.rate[i * d + j] * precision[i * d + j]
                log_density -= prior.precision[i * d + j] * (
                    (mean[i] - prior.centre[i]) * (mean[j] - prior.centre[j]) / 2
                )
    return log_density


cdef void update_mean(
    const Prior* prior, const double* moments, double* mean, Py_ssize_t d, bitgen_t* generator,
    double* shift, Workspace work,
) noexcept nogil:
    """Update a mean, given its covariance, which follows it in memory."""
    cdef Py_ssize_t i, j, q = d + 1
    cdef double* precision = allocate(&work, d * d)
    cdef double* factor = allocate(&work, d * d)
    invert_matrix(mean + d, d, precision, factor)
    for i in range(d):
        shift[i] = 0
        for j in range(d):
            factor[i * d + j] = moments[d * q + d] * precision[i * d + j]
            factor[i * d + j] += prior.precision[i * d + j]
            shift[i] += precision[i * d + j] * moments[j * q + d]
            shift[i] += prior.precision[i * d + j] * (prior.centre[j] - mean[j])
    simd.factor_cholesky(factor, d, d, 0)
    simd.solve_lower(factor, d, d, shift)
    for i in range(d if generator != NULL else 0):
        shift[i] += random_standard_normal(generator)
    simd.solve_upper(factor, d, d, shift)
    for i in range(d):
        mean[i] += shift[i]


cdef void draw_inverse_wishart(
    double* scatter, Py_ssize_t d, double df, bitgen_t* generator, Workspace work
) noexcept nogil:
    """Replace the scatter matrix by a draw, through Bartlett's decomposition."""
    cdef Py_ssize_t i, j
    cdef double* bartlett = allocate(&work, d * d)
    cdef double* roots = allocate(&work, d * d)
    simd.factor_cholesky(scatter, d, d, 0)
    for i in range(d):
        bartlett[i * d + i] = 1 / sqrt(2 * random_standard_gamma(generator, (df - i) / 2))
        for j in range(d):
            roots[j * d + i] = 1 / scatter[i * d + i] if j == i else scatter[i * d + j] * (j > i)
            if j > i:
                bartlett[i * d + j] = random_standard_normal(generator)
    for j in range(d):
        simd.solve_lower(bartlett, d, d, roots + j * d)
    for i in range(d):
        simd.multiply_rows(roots, d, d, roots + i * d, scatter + i * d)


cdef void update_parameters(
    const Prior* prior, const double* all_moments, Mixture mixture, bitgen_t* generator,
    Workspace work,
) noexcept nogil:
    """Draw each parameter given the allocations, or with no generator take its mode."""
    cdef Py_ssize_t i, j, k, d = mixture.d, q = d + 1
    cdef double* shift = allocate(&work, d)
    cdef const double* moments
    cdef double* values
    cdef double* covariance
    cdef double size, divisor, total = 0
    for k in range(mixture.n_components):
        moments, values = all_moments + k * q * q, get_component(mixture, k)
        size, covariance = moments[d * q + d], values + 1 + d
        values[0] = size + (prior.concentration - 1)
        if generator != NULL:
            values[0] = random_standard_gamma(generator, size + prior.concentration)
        total += values[0]
        update_mean(prior, moments, values + 1, d, generator, shift, work)
        divisor = 1 if generator != NULL else size + (2 * prior.shape - d - 1)
        for i in range(d):
            for j in range(i, d):
                covariance[i * d + j] = covariance[j * d + i] = (
                    2 * prior.rate[i * d + j] + moments[i * q + j] + size * shift[i] * shift[j]
                    - shift[i] * moments[j * q + d] - shift[j] * moments[i * q + d]
                ) / divisor
        if generator != NULL:
            draw_inverse_wishart(covariance, d, 2 * prior.shape + size, generator, work)
    for k in range(mixture.n_components):
        get_component(mixture, k)[0] /= total


cdef EMResult run_em(
    const Matrix* data, const Prior* prior, Mixture mixture, int max_iter, double tolerance,
    Workspace work,
) noexcept nogil:
    """Maximise the log posterior by ECM, in place.

    Stops when an iteration increases it by at most `tolerance`, after `max_iter` iterations, or
    when a covariance is singular.
    """
    cdef double* moments = allocate(&work, mixture.n_components * (mixture.d + 1) * (mixture.d + 1))
    cdef EMResult result = EMResult(-INFINITY, 0, 0)
    cdef double previous
    while True:
        previous = result.log_posterior
        result.log_posterior = run_e_step(
            data, mixture, EStepOutputs(NULL, moments, NULL, NULL, NULL), work
        )
        result.log_posterior += compute_log_prior(prior, mixture, work)
        result.converged = result.log_posterior - previous <= tolerance
        if result.converged or result.n_iter == max_iter or isnan(result.log_posterior):
            return result
        update_parameters(prior, moments, mixture, NULL, work)
        result.n_iter += 1


cdef void run_gibbs_sweep(
    const Matrix* data, const Prior* prior, Mixture mixture, Stream stream, bint permute,
    Workspace work,
) noexcept nogil:
    cdef double* moments = allocate(&work, mixture.n_components * (mixture.d + 1) * (mixture.d + 1))
    cdef bitgen_t generator = create_bit_generator(&stream)
    cdef Py_ssize_t j, k
    cdef double* first
    cdef double* second
    if not run_e_step(
        data, mixture, EStepOutputs(&stream, moments, NULL, NULL, NULL), work
    ) < INFINITY:
        mixture.values[0] = NAN
        return
    update_parameters(prior, moments, mixture, &generator, work)
    for k in range(1, mixture.n_components if permute else 0):
        first, second = get_component(mixture, k), get_component(
            mixture, draw_below(&stream, k + 1)
        )
        for j in range(get_component_size(mixture.d)):
            first[j], second[j] = second[j], first[j]
