# Random subsamples of the rows of a matrix.

from libc.math cimport floor, pow
from libc.stdint cimport uint64_t

from fastrobust._kernels.primitives.matrix cimport (
    Matrix, allocate_matrix, gather_rows, get_matrix_size,
)
from fastrobust._kernels.runtime.random cimport Stream, draw_bits, draw_uniform
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace, allocate_indices
from fastrobust._kernels.simd cimport loops as simd


cdef inline bint has_fractional_counts(const double* counts, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(0 if counts == NULL else n):
        if counts[i] != <long long>counts[i]:
            return True
    return False


cdef inline void draw_stratified_rows(
    const Matrix* matrix, Py_ssize_t size, Stream stream, Py_ssize_t* rows
) noexcept nogil:
    """Draw one row index from each of `size` equal strata, so that sorted data are represented.

    Rows are drawn as if they were repeated by their counts.
    """
    cdef Py_ssize_t k, row = 0
    cdef double first, index, preceding_count = 0, end = 0
    for k in range(size):
        first, end = end, floor((k + 1) * matrix.total / size)
        index = first + floor(draw_uniform(&stream) * (end - first))
        if matrix.counts == NULL:
            row = <Py_ssize_t>index
        else:
            index += 0.5  # so that fractional counts are rounded to the nearest whole number
            while row < matrix.n_rows - 1 and preceding_count + matrix.counts[row] <= index:
                preceding_count, row = preceding_count + matrix.counts[row], row + 1
        rows[k] = row


cdef inline Matrix draw_subsample(
    Workspace* work, const Matrix* matrix, Py_ssize_t size, Stream stream
) noexcept nogil:
    """A stratified sample of `size` rows. It has no counts."""
    cdef Matrix sample = allocate_matrix(work, size, matrix.n_columns)
    cdef Workspace scratch = work[0]
    cdef Py_ssize_t* rows = allocate_indices(&scratch, size)
    draw_stratified_rows(matrix, size, stream, rows)
    gather_rows(matrix, rows, size, &sample)
    return sample


cdef inline Py_ssize_t get_sample_size(Py_ssize_t size, Py_ssize_t n_columns) noexcept nogil:
    return get_matrix_size(size, n_columns + 1) + PADDING_RESERVE


cdef inline void draw_thinning_weights(
    const Matrix* matrix, const double* r, double cutoff, Stream stream, double* weights
) noexcept nogil:
    """Weights that favour a random subset of the rows with abs(r) below 1.5 to 4.5 * cutoff."""
    cdef Py_ssize_t group, k, n = matrix.n_rows
    # Log-uniform from 1/2 (a small perturbation) to 4 rows for each column (a large one).
    cdef double fraction = pow(min(8.0 * matrix.n_columns / n, 1.0), draw_uniform(&stream)) / 2
    cdef double bound = (1.5 + 3 * draw_uniform(&stream)) * cutoff
    cdef uint64_t bits, threshold = <uint64_t>(65536 * fraction) + 1
    cdef double[2] factors = [0.04 * fraction, 0.04 * fraction + 1]
    simd.mark_within(r, n, bound, weights)
    simd.multiply(weights, matrix.counts, n)
    for group in range((n + 3) >> 2):  # 16 random bits for each row; `weights` is padded
        bits = draw_bits(&stream)
        for k in range(4):
            weights[4 * group + k] *= factors[(bits >> 16 * k) & 0xFFFF < threshold]
