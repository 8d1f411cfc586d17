from fastrobust._kernels.runtime.workspace cimport Workspace

cpdef enum CorrelationKind:
    PERCENTAGE_BEND
    WINSORIZED

cdef double compute_correlation(
    CorrelationKind kind, double fraction, double* x, double* y, Py_ssize_t n, Workspace work
) noexcept nogil
cdef Py_ssize_t get_correlation_size(Py_ssize_t n) noexcept nogil
