"""The leverage weights of a GM-estimator, from an M-estimate of the predictors' scatter.

The weights solve w = min(1, c / d**2), where d is a row's Mahalanobis distance under the mean and
covariance with weights w * row_weights, and c is the 95% point of chi-square. The fixed-point
iteration stops when no weight changes by more than TOLERANCE.

The scatter is a monotone M-estimate, so it represents all the rows. One that fits half of them,
like the MCD, collapses onto an arc when the columns lie on a curve. Resistance to many bad
leverage points comes from `row_weights`.
"""

from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from fastrobust._kernels.covariance.ellipsoid cimport factor_ellipsoid, find_distances
from fastrobust._kernels.primitives.matrix cimport (
    Matrix, allocate_matrix, allocate_vector, gather_vector, get_column, get_matrix_size,
    get_response, set_row_count, slice_rows,
)
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, allocate, is_cancelled
from fastrobust._kernels.search.sparse_directions cimport get_input_axis
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.least_squares cimport get_leverage_size
from fastrobust._kernels.statistics.sampling cimport draw_stratified_rows
from fastrobust._kernels.statistics.selection cimport sort_small

cdef double TOLERANCE = 1e-7
# A column with one value in a larger fraction of the rows is discrete.
cdef double MAX_TIED_FRACTION = 0.3

cdef enum:
    TIE_SAMPLE_SIZE = 64
    BLOCK_ROWS = 256
    MAX_ITERATIONS = 500

cdef struct Scatter:
    const Matrix* design
    const double* row_weights
    const double* basis  # k rows of length p, which map the design to its continuous part
    Py_ssize_t k
    double cutoff        # c
    double* factor       # the current ellipsoid


cdef inline double approximate_chi_square_95(double degrees) noexcept nogil:
    """Wilson and Hilferty's approximation to the 95% point."""
    cdef double variance = 2 / (9 * degrees)
    cdef double cube_root = 1 - variance + 1.645 * sqrt(variance)
    return degrees * cube_root * cube_root * cube_root


cdef bint is_discrete(const Matrix* matrix, const double* x, Workspace work) noexcept nogil:
    """Whether some value of x exceeds MAX_TIED_FRACTION. A sample proposes the values to count."""
    cdef Py_ssize_t rows[TIE_SAMPLE_SIZE]
    cdef Py_ssize_t i, n = matrix.n_rows, size = <Py_ssize_t>min(matrix.total, TIE_SAMPLE_SIZE)
    cdef double* differences = allocate_vector(&work, n)
    draw_stratified_rows(matrix, size, 0, rows)
    cdef double* sample = gather_vector(&work, x, rows, size)
    sort_small(sample, size)
    for i in range(0, size - 2, 2):
        if sample[i + 2] - sample[i] <= 1e-9:
            simd.affine_clip(x, 1, n, sample[i], 1, 1, differences)
            if (
                simd.count_within(differences, matrix.counts, n, 1e-9)
                > MAX_TIED_FRACTION * matrix.total + 1
            ):
                return True
    return False


cdef Py_ssize_t find_continuous_basis(
    const Design* design, double* basis, Workspace work
) noexcept nogil:
    """Write orthonormal directions that span the continuous columns, and return their count."""
    cdef const Matrix* matrix = &design.matrix
    cdef Py_ssize_t i, j, n = matrix.n_rows, p = design.p, k = 0
    cdef double* x = allocate_vector(&work, n)
    cdef double* direction
    for j in range(p):
        direction = basis + k * p
        get_input_axis(design, j, direction)
        simd.subtract_matvec(matrix, p, direction, NULL, x)
        if design.sqrt_weights != NULL and j != design.intercept_index:
            for i in range(n):
                x[i] /= design.sqrt_weights[i]
        if is_discrete(matrix, x, work):
            continue
        if design.intercept_index == 0 and design.sqrt_weights == NULL:
            direction[0] = 0
        for i in range(2 * k):  # twice, for columns that are nearly dependent
            simd.add_scaled(
                direction, -simd.dot(direction, basis + i % k * p, p), basis + i % k * p, p
            )
        simd.affine_clip(
            direction, 1, p, 0, 1 / sqrt(simd.dot(direction, direction, p)), 1, direction
        )
        k += 1
    return k


cdef void load_block(const Scatter* scatter, Py_ssize_t first, Matrix* block) noexcept nogil:
    """Write a column of ones and the continuous part of the design, from row `first` on."""
    cdef Matrix source = slice_rows(scatter.design, first, BLOCK_ROWS)
    cdef Py_ssize_t i, j, p = source.n_columns - 1
    for i in range(source.n_rows):
        block.values[i] = 1
    for j in range(scatter.k):
        simd.subtract_matvec(&source, p, scatter.basis + j * p, NULL, get_column(block, j + 1))
    set_row_count(block, source.n_rows)


cdef double update_scatter(
    Scatter* scatter, bint is_first, double* weights, Workspace work
) noexcept nogil:
    """One iteration, in one pass over the design. Return the largest change in `weights`."""
    cdef Py_ssize_t i, index, first, q = scatter.k + 1
    cdef Matrix block = allocate_matrix(&work, BLOCK_ROWS, q)
    cdef double* values = allocate_vector(&work, BLOCK_ROWS)
    cdef double* block_gram = allocate(&work, q * q)
    cdef double* gram = allocate(&work, q * q)
    cdef double change = 0
    # The columns are robustly scaled, so a wide sphere is a start that no extreme row dominates.
    cdef double cutoff = scatter.cutoff * (100 if is_first else 1)
    memset(gram, 0, q * q * sizeof(double))
    for index in range((scatter.design.n_rows + BLOCK_ROWS - 1) // BLOCK_ROWS):
        first = index * BLOCK_ROWS
        load_block(scatter, first, &block)
        if is_first:
            simd.compute_row_squares(&block, values)
        else:
            find_distances(&block, scatter.factor, values, work)
        for i in range(block.n_rows):
            values[i] = max(cutoff / max(values[i], cutoff), 1e-200)
        if not is_first:
            simd.add_scaled(weights + first, -1, values, block.n_rows)
            change = max(change, simd.find_max_magnitude(weights + first, block.n_rows))
        memcpy(weights + first, values, block.n_rows * sizeof(double))
        simd.multiply(values, scatter.row_weights + first, block.n_rows)
        simd.compute_gram(&block, get_response(&block), values, block_gram)
        simd.add_scaled(gram, 1, block_gram, q * q)
    factor_ellipsoid(gram, q)
    memcpy(scatter.factor, gram, q * q * sizeof(double))
    return change


cdef Py_ssize_t compute_leverage_weights(
    const Design* design, const double* row_weights, double* weights, Workspace work
) noexcept nogil:
    """`row_weights` include the counts. Returns the number of continuous columns."""
    cdef double* basis = allocate(&work, design.p * design.p)
    cdef Py_ssize_t i, k = find_continuous_basis(design, basis, work)
    if k == 0:
        for i in range(design.matrix.n_rows):
            weights[i] = 1
        return 0
    cdef Scatter scatter = Scatter(
        &design.matrix, row_weights, basis, k, approximate_chi_square_95(k),
        allocate(&work, (k + 1) * (k + 1)),
    )
    update_scatter(&scatter, True, weights, work)
    for i in range(MAX_ITERATIONS):
        if is_cancelled(work) or (
            update_scatter(&scatter, False, weights, work) <= TOLERANCE and i
        ):
            break
    return k


cdef Py_ssize_t get_leverage_weights_size(Py_ssize_t n, Py_ssize_t p) noexcept nogil:
    return (
        2 * n + 4 * (p + 1) * (p + 1) + get_matrix_size(
            BLOCK_ROWS, p + 2
        ) + get_leverage_size(p + 1)
        + PADDING_RESERVE
    )
