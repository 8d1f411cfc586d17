from fastrobust._kernels.runtime.workspace cimport Workspace

cdef void compute_running_median_mad(
    const double* x, Py_ssize_t n, Py_ssize_t half_width, double* medians, double* mads,
    Workspace work,
) noexcept nogil
cdef Py_ssize_t get_running_median_size(Py_ssize_t n, Py_ssize_t half_width) noexcept nogil
