from fastrobust._kernels.mixture.e_step cimport Mixture, get_e_step_size
from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.random cimport Stream
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace

# weights ~ Dirichlet(concentration), mean ~ N(centre, inv(precision)), and
# inv(covariance) ~ Wishart(2 * shape, inv(2 * rate)). Zero precision and rate, with
# shape = (d + 1) / 2 and concentration 1, make it flat.
cdef struct Prior:
    double concentration
    double shape
    const double* centre
    const double* precision
    const double* rate

cdef struct EMResult:
    double log_posterior  # up to a constant; NaN if a component collapsed
    double n_iter
    double converged

cdef EMResult run_em(
    const Matrix* data, const Prior* prior, Mixture mixture, int max_iter, double tolerance,
    Workspace work,
) noexcept nogil
cdef void run_gibbs_sweep(
    const Matrix* data, const Prior* prior, Mixture mixture, Stream stream, bint permute,
    Workspace work,
) noexcept nogil


cdef inline Py_ssize_t get_mixture_size(Py_ssize_t n_components, Py_ssize_t d) noexcept nogil:
    return get_e_step_size(n_components, d) + (
        n_components + 8
    ) * (d + 2) * (d + 2) + PADDING_RESERVE
