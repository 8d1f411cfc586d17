from fastrobust._kernels.primitives.matrix cimport Matrix, get_matrix_size
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace
from fastrobust._kernels.search.subset cimport Subset

cdef enum:
    MAX_EXCHANGE_ROWS = 32  # on each side of the cutoff

cdef bint find_exchange(
    const Matrix* matrix, Subset* subset, const double* factor, const double* r, double cutoff,
    double sum_squares, Workspace work,
) noexcept nogil


cdef inline Py_ssize_t get_exchange_size(Py_ssize_t q) noexcept nogil:
    return get_matrix_size(2 * MAX_EXCHANGE_ROWS, q + 4) + q + PADDING_RESERVE
