from fastrobust._kernels.runtime.workspace cimport Workspace

cdef struct MarginalEstimate:
    double location
    double scale

cdef MarginalEstimate estimate_tau(double* x, Py_ssize_t n, Workspace work) noexcept nogil
cdef MarginalEstimate estimate_univariate_mcd(
    const double* sorted_x, Py_ssize_t n, Py_ssize_t h, Workspace work
) noexcept nogil
cdef void compute_pairwise_covariances(
    const double* variables, Py_ssize_t k, Py_ssize_t n, double* out, Workspace work
) noexcept nogil
cdef Py_ssize_t get_marginal_size(Py_ssize_t n) noexcept nogil
