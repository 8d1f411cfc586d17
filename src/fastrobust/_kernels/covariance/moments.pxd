from fastrobust._kernels.runtime.workspace cimport Workspace

# A caller's matrix, in any layout.
cdef struct StridedMatrix:
    const double* values
    Py_ssize_t n_rows
    Py_ssize_t n_columns
    Py_ssize_t row_step
    Py_ssize_t column_step

cdef bint compute_moments(
    const StridedMatrix* x, const double* weights, double* location, double* factor,
    double* distances, Workspace work,
) noexcept nogil
cdef Py_ssize_t get_moments_size(Py_ssize_t n, Py_ssize_t k) noexcept nogil
