from fastrobust._kernels.primitives.families cimport HuberMoments

cdef HuberMoments compute_gamma_moments(double skewness, double c) noexcept nogil
cdef void compute_count_moments(
    const double* count_means, const double* ratios, double c, Py_ssize_t n, double* means,
    double* slopes, double* squares,
) noexcept nogil
