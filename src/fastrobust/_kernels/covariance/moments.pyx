"""The weighted mean and covariance of rows, and every row's Mahalanobis distance.

The covariance is factored by Householder QR of the centred rows, one block at a time, which keeps
twice as many digits as a Cholesky factorisation when the columns are nearly collinear.
"""

from libc.math cimport INFINITY, fabs, isnan, sqrt
from libc.string cimport memcpy, memset

from fastrobust._kernels.primitives.matrix cimport (
    Matrix, allocate_matrix, allocate_vector, get_column, get_matrix_size, set_row_count,
)
from fastrobust._kernels.runtime.workspace cimport (
    PADDING_RESERVE, allocate, allocate_indices, is_cancelled,
)
from fastrobust._kernels.simd cimport loops as simd

cdef enum:
    BLOCK_SIZE = 256

# The rows with a positive weight.
cdef struct WeightedRows:
    const StridedMatrix* x
    const double* weights
    const Py_ssize_t* indices
    Py_ssize_t count


cdef void load_block(
    const WeightedRows* rows, Py_ssize_t first, const double* origin, Matrix* block, double* weights
) noexcept nogil:
    """Gather the next weighted rows, less `origin`, and their weights."""
    cdef Py_ssize_t i, j, size = min(rows.count - first, <Py_ssize_t>BLOCK_SIZE)
    cdef const Py_ssize_t* indices = rows.indices + first
    cdef const double* source
    cdef double* column
    set_row_count(block, size)
    for j in range(block.n_columns):
        source, column = rows.x.values + j * rows.x.column_step, get_column(block, j)
        for i in range(size):
            column[i] = source[indices[i] * rows.x.row_step] - origin[j]
    for i in range(size):
        weights[i] = rows.weights[indices[i]]


cdef void update_factor(Matrix* block, double* factor) noexcept nogil:
    """Replace the upper triangular R by that of the QR factorisation of [R; block]."""
    cdef Py_ssize_t j, later, n = block.n_rows, k = block.n_columns
    cdef double norm, entry
    cdef double* column
    cdef double* row
    for j in range(k):
        column, row = get_column(block, j), factor + j * k
        norm = sqrt(row[j] * row[j] + simd.dot(column, column, n))
        if norm == 0:
            continue
        for later in range(j + 1, k):
            entry = (row[j] * row[later] + simd.dot(column, get_column(block, later), n)) / norm
            simd.add_scaled(
                get_column(block, later), -(row[later] + entry) / (row[j] + norm), column, n
            )
            row[later] = entry
        row[j] = norm


cdef void compute_distances(
    const StridedMatrix* x, const double* location, const double* factor, Matrix* block,
    double* distances, Workspace work,
) noexcept nogil:
    cdef Py_ssize_t i, j, size, first = 0, k = x.n_columns
    cdef double* squares = allocate_vector(&work, BLOCK_SIZE)
    cdef double* solver = allocate(&work, k * k)  # the factor, with reciprocals on its diagonal
    memcpy(solver, factor, k * k * sizeof(double))
    for j in range(k):
        solver[j * k + j] = 1 / factor[j * k + j]
    while first < x.n_rows and not is_cancelled(work):
        size = min(x.n_rows - first, <Py_ssize_t>BLOCK_SIZE)
        set_row_count(block, size)
        for j in range(k):
            simd.affine_clip(
                x.values + first * x.row_step + j * x.column_step, x.row_step, size, location[j], 1,
                INFINITY, get_column(block, j),
            )
        simd.solve_upper_right(block, k, solver, k, block)
        simd.compute_row_squares(block, squares)
        for i in range(size):
            distances[first + i] = INFINITY if isnan(squares[i]) else sqrt(squares[i])
        first += size


cdef bint is_well_conditioned(
    const double* location, const double* factor, Py_ssize_t k
) noexcept nogil:
    """Whether each column is far from the span of the earlier ones, relative to rounding errors."""
    cdef double largest, offsets = 0, min_ratio = 1
    cdef Py_ssize_t i, j
    for j in range(k):
        largest = 0
        for i in range(j + 1):
            largest = max(largest, fabs(factor[i * k + j]))
        if not 0 < factor[j * k + j] < INFINITY:
            return False
        min_ratio = min(min_ratio, factor[j * k + j] / largest)
        offsets += fabs(location[j]) / largest
    return min_ratio > 1e-5 + 1e-11 * offsets


cdef bint compute_moments(
    const StridedMatrix* x, const double* weights, double* location, double* factor,
    double* distances, Workspace work,
) noexcept nogil:
    """Write the mean, the upper triangular R with covariance R'R, and the distances.

    The covariance is divided by the total weight. Returns False if the weighted rows may lie on a
    hyperplane.
    """
    cdef Py_ssize_t i, j, index, n = x.n_rows, k = x.n_columns
    cdef Py_ssize_t* indices = allocate_indices(&work, n)
    cdef WeightedRows rows = WeightedRows(x, weights, indices, 0)
    cdef Matrix block = allocate_matrix(&work, BLOCK_SIZE, k)
    cdef double* block_weights = allocate(&work, BLOCK_SIZE)
    cdef double* sums = allocate(&work, k)
    cdef double* scales = allocate(&work, k)  # they keep squares from overflow and underflow
    cdef double total = simd.sum_values(weights, NULL, n)
    for i in range(n):
        indices[rows.count] = i
        rows.count += weights[i] > 0
    cdef Py_ssize_t n_blocks = (rows.count + BLOCK_SIZE - 1) // BLOCK_SIZE
    for j in range(k):
        location[j] = x.values[indices[0] * x.row_step + j * x.column_step]
        sums[j], scales[j] = 0, 1e-300
    for index in range(n_blocks):
        load_block(&rows, index * BLOCK_SIZE, location, &block, block_weights)
        for j in range(k):
            sums[j] += simd.dot(get_column(&block, j), block_weights, block.n_rows)
            scales[j] = max(scales[j], simd.find_max_magnitude(get_column(&block, j), block.n_rows))
    for j in range(k):
        location[j] += sums[j] / total

    memset(factor, 0, k * k * sizeof(double))
    for index in range(n_blocks):
        if is_cancelled(work):
            return False
        load_block(&rows, index * BLOCK_SIZE, location, &block, block_weights)
        for i in range(block.n_rows):
            block_weights[i] = sqrt(block_weights[i] / total)
        for j in range(k):
            simd.affine_clip(
                get_column(&block, j), 1, block.n_rows, 0, 1 / scales[j], 2, get_column(&block, j)
            )
            simd.multiply(get_column(&block, j), block_weights, block.n_rows)
        update_factor(&block, factor)
    for j in range(k):
        simd.multiply(factor + j * k, scales, k)
    compute_distances(x, location, factor, &block, distances, work)
    return is_well_conditioned(location, factor, k)


cdef Py_ssize_t get_moments_size(Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    return n + get_matrix_size(BLOCK_SIZE, k + 2) + k * (k + 2) + PADDING_RESERVE
