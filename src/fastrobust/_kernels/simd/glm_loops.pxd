from fastrobust._kernels.primitives.families cimport Link

cdef enum:
    GLM_BLOCK = 256  # rows that are evaluated at a time
    COUNT_GROUP = 32  # rows whose probabilities are summed side by side

# The distributions of some counts. The values below each start have negligible probability.
cdef struct Counts:
    Py_ssize_t n
    double means[GLM_BLOCK]
    double ratios[GLM_BLOCK]  # of the variance to the mean
    double starts[GLM_BLOCK]
    double start_masses[GLM_BLOCK]

cdef void invert_link(
    Link link, const double* eta, Py_ssize_t n, double* mean, double* complement, double* derivative
) noexcept nogil
cdef void standardise_response(
    const double* gaps, const double* derivative, const double* variance, const double* precisions,
    Py_ssize_t n, double* residuals, double* gains,
) noexcept nogil
cdef void compute_bernoulli_moments(
    const double* mean, const double* complement, double c, Py_ssize_t n, double* means,
    double* slopes, double* squares,
) noexcept nogil
cdef void compute_zero_masses(
    const double* count_means, const double* ratios, Py_ssize_t n, double* masses
) noexcept nogil
cdef void sum_count_moments(
    const Counts* counts, double c, double* means, double* slopes, double* squares
) noexcept nogil
cdef void compute_working_rows(
    const double* residuals, const double* gains, const double* means, const double* slopes,
    double c, double cutoff, double unit, Py_ssize_t n, double* working_residuals, double* weights,
) noexcept nogil
