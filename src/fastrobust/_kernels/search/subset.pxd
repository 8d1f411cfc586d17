from fastrobust._kernels.primitives.matrix cimport Matrix, allocate_vector, get_matrix_size
from fastrobust._kernels.runtime.workspace cimport (
    PADDING_RESERVE, Workspace, allocate, allocate_indices,
)
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.selection cimport OrderStatistics

cdef enum:
    UPDATE_BLOCK_ROWS = 128

# The h rows of a matrix with the smallest abs(r), and their Gram matrix, as r changes.
cdef struct Subset:
    double h
    double* weights  # the number of copies of each row in the subset
    double* gram
    bint has_gram
    # The changes that the next `update_subset` applies. The count is -1 if they are not known yet.
    Py_ssize_t change_count
    Py_ssize_t* changed_rows
    double* new_weights

cdef OrderStatistics propose_subset(
    Subset* subset, const Matrix* matrix, const double* r, double cutoff_hint, Workspace work
) noexcept nogil
cdef bint update_subset(
    Subset* subset, const Matrix* matrix, const double* r, OrderStatistics cutoff,
    const double* last_column, Workspace work,
) noexcept nogil


cdef inline Py_ssize_t get_max_change_count(Py_ssize_t n) noexcept nogil:
    """With more changes, recomputing the Gram matrix is faster than updating it."""
    return n // 8 + 16


cdef inline Subset allocate_subset(Workspace* work, const Matrix* matrix, double h) noexcept nogil:
    cdef Py_ssize_t n = matrix.n_rows, q = matrix.n_columns
    cdef Subset subset
    subset.h, subset.has_gram, subset.change_count = h, False, -1
    subset.weights, subset.gram = allocate_vector(work, n), allocate(work, q * q)
    subset.changed_rows = allocate_indices(work, get_max_change_count(n))
    subset.new_weights = allocate_vector(work, get_max_change_count(n))
    return subset


cdef inline double sum_trimmed_squares(
    const Matrix* matrix, const double* r, double h, double cutoff
) noexcept nogil:
    """The sum of the h smallest r**2, given the largest abs(r) among them."""
    return (
        simd.sum_capped_squares(r, matrix.counts, matrix.n_rows, cutoff)
        - (matrix.total - h) * cutoff * cutoff
    )


cdef inline void compute_soft_weights(
    const Matrix* matrix, const double* r, double cutoff, double smoothing, double* weights
) noexcept nogil:
    """The counts, times a ramp from 1 to 0 over abs(r) in cutoff * (1 -+ smoothing)."""
    simd.compute_ramp(
        r, matrix.n_rows, cutoff * (1 + smoothing), 0.5 / (cutoff * smoothing), weights
    )
    simd.multiply(weights, matrix.counts, matrix.n_rows)


cdef inline Py_ssize_t get_subset_size(Py_ssize_t n, Py_ssize_t q) noexcept nogil:
    return (
        2 * n + 2 * get_max_change_count(n) + get_matrix_size(UPDATE_BLOCK_ROWS, q + 1) + 3 * q * q
        + PADDING_RESERVE
    )
