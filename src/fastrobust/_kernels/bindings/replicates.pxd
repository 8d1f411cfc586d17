from libc.stdint cimport int8_t, int32_t

from fastrobust._kernels.design.model cimport Fit, Status

# Arrays with one entry, or one row, for each fit.
cdef struct Results:
    double* coef
    double* scale
    double* objective
    double* bandwidth
    int32_t* n_iter
    int8_t* status
    int8_t* exact_fit
    int8_t* non_unique
    double* fitted  # the last three may be NULL
    double* residuals
    double* robust_weights
    Py_ssize_t n
    Py_ssize_t p

cdef void* add_field(dict fields, str name, shape, dtype) except? NULL
cdef dict allocate_results(
    Results* out, Py_ssize_t count, Py_ssize_t n, Py_ssize_t p, bint with_rows
)
cdef Fit get_output(const Results* out, Py_ssize_t b, bint check_uniqueness) noexcept nogil
cdef void record_fit(Results* out, Py_ssize_t b, Fit* fit, Status status) noexcept nogil
