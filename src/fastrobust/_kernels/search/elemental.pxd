from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.random cimport Stream
from fastrobust._kernels.runtime.workspace cimport Workspace

cdef Py_ssize_t draw_basis(
    const Matrix* matrix, Py_ssize_t p, Stream* stream, Py_ssize_t* rows, double* reduced,
    Py_ssize_t* pivots,
) noexcept nogil
cdef void fit_random_rows(
    const Matrix* matrix, Stream stream, double* coef, Workspace work
) noexcept nogil
