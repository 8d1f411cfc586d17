from fastrobust._kernels.primitives.matrix cimport Matrix, get_matrix_size
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace

cdef enum:
    MAX_AXES = 24
    MAX_PROJECTIONS = MAX_AXES + 8

cdef Matrix compute_projections(
    Workspace* work, const Matrix* matrix, Py_ssize_t* discrete_count
) noexcept nogil


cdef inline Py_ssize_t get_projections_size(Py_ssize_t n, Py_ssize_t q) noexcept nogil:
    return get_matrix_size(
        n, MAX_PROJECTIONS + 2 * q + 5
    ) + 2 * (q + 1) * (q + MAX_PROJECTIONS) + 2 * PADDING_RESERVE
