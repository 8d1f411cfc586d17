from fastrobust._kernels.primitives.matrix cimport Matrix

cdef void subtract_weighted(
    double* v, double a, const double* weights, const double* x, Py_ssize_t n
) noexcept nogil
cdef void subtract_selected(
    const Matrix* matrix, const Py_ssize_t* indices, const double* coef, Py_ssize_t count,
    double* out,
) noexcept nogil
