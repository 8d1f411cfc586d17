from fastrobust._kernels.design.model cimport Design
from fastrobust._kernels.primitives.matrix cimport Matrix, get_matrix_size
from fastrobust._kernels.runtime.random cimport Stream
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace

# Rows that are drawn together. NULL codes make each row its own cluster.
cdef struct Clusters:
    const Py_ssize_t* codes
    Py_ssize_t size

# y = base + spread * draw. The draw comes from the pool, or else is `low` or `high`.
cdef struct ResponseModel:
    const double* base
    const double* spread
    const double* pool
    Py_ssize_t pool_size
    double low
    double high
    double low_probability

cdef void draw_response(
    const ResponseModel* model, Clusters clusters, Py_ssize_t n, Stream stream, double* y,
    Workspace work,
) noexcept nogil
cdef bint draw_pairs(
    const Matrix* matrix, Clusters clusters, double n_draws, Stream stream, double* frequencies,
    double* factor, Workspace work,
) noexcept nogil
cdef void build_resample(
    Workspace* work, const Design* design, const double* frequencies, bint as_counts,
    Design* resample,
) noexcept nogil


cdef inline Py_ssize_t get_pairs_size(Py_ssize_t n, Py_ssize_t p) noexcept nogil:
    """For a design of n rows, plus the rows that restore a singular resample's rank."""
    return get_matrix_size(n + p, p + 6) + (p + 1) * (p + 2) + PADDING_RESERVE
