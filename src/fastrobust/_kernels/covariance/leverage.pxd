from fastrobust._kernels.design.model cimport Design
from fastrobust._kernels.runtime.workspace cimport Workspace

cdef Py_ssize_t compute_leverage_weights(
    const Design* design, const double* row_weights, double* weights, Workspace work
) noexcept nogil
cdef Py_ssize_t get_leverage_weights_size(Py_ssize_t n, Py_ssize_t p) noexcept nogil
