from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace

cdef enum:
    RESIDUAL_BINS = 1024

cdef double select_efficient_bandwidth(
    const Matrix* matrix, const double* r, double scale, double p, Workspace work
) noexcept nogil


cdef inline Py_ssize_t get_modal_size() noexcept nogil:
    return 4 * RESIDUAL_BINS + PADDING_RESERVE
