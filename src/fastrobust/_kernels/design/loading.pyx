"""Turn the caller's arrays into one well-conditioned matrix, and coefficients back again."""

from libc.math cimport INFINITY, floor, isfinite, sqrt
from libc.string cimport memcpy, memset

from fastrobust._kernels.design.model cimport (
    BAD_WEIGHTS, CANCELLED, COLLINEAR, NOT_FINITE, OK, STANDARD_CONDITIONING, TOO_EXTREME,
    TOO_FEW_ROWS,
)
from fastrobust._kernels.design.preconditioner cimport precondition
from fastrobust._kernels.primitives.matrix cimport (
    Matrix, allocate_matrix, allocate_vector, get_column, get_response, prefetch, slice_rows,
)
from fastrobust._kernels.runtime.workspace cimport allocate, allocate_indices, is_cancelled
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.location_scale cimport (
    SAMPLE_SIZE, LocationScale, estimate_location_scale, find_location_scale,
    measure_location_scale, select_sample_rows,
)
from fastrobust._kernels.statistics.sampling cimport has_fractional_counts

cdef Py_ssize_t MIN_PREFETCHED_SIZE = 2 ** 19  # doubles; a smaller matrix is usually in the cache


cdef inline bint has_weight(const Data* data, Py_ssize_t i) noexcept nogil:
    return (data.weights == NULL or data.weights[i] > 0) and (
        data.counts == NULL or data.counts[i] > 0
    )


cdef Status load_weights(Design* design, const Data* data, Workspace* work) noexcept nogil:
    """Lay out the matrix, for the rows of positive weight only."""
    cdef Py_ssize_t i, n = data.n_rows
    cdef Matrix* matrix = &design.matrix
    cdef LocationScale estimate
    design.rows, design.sqrt_weights, design.weight_unit = NULL, NULL, 1
    design.min_sqrt_weight = 1
    if data.weights != NULL or data.counts != NULL:
        design.rows, n = allocate_indices(work, data.n_rows), 0
        for i in range(data.n_rows):
            if data.weights != NULL and not 0 <= data.weights[i] < INFINITY:
                return BAD_WEIGHTS
            # A count may be a multiple of 2**-20, which keeps sums of counts exact.
            if data.counts != NULL and not (
                0 <= data.counts[i] < 1e15
                and data.counts[i] * 1048576 == floor(data.counts[i] * 1048576)
            ):
                return BAD_WEIGHTS
            design.rows[n] = i
            n += has_weight(data, i)
        if n == data.n_rows:
            design.rows = NULL
    matrix[0] = allocate_matrix(work, n, design.p + 1)
    if data.counts != NULL:
        matrix.counts = allocate_vector(work, n)
        for i in range(n):
            matrix.counts[i] = data.counts[get_input_row(design, i)]
        matrix.total = simd.sum_values(matrix.counts, NULL, n)
        if matrix.total > 1e15:
            return BAD_WEIGHTS
        if matrix.total == n and not has_fractional_counts(matrix.counts, n):
            matrix.counts = NULL
    if matrix.total <= design.p:
        return TOO_FEW_ROWS
    if data.weights != NULL:
        design.sqrt_weights = allocate_vector(work, n)
        for i in range(n):
            design.sqrt_weights[i] = sqrt(data.weights[get_input_row(design, i)])
        estimate = find_location_scale(matrix, design.sqrt_weights, False, work[0])
        design.weight_unit = estimate.scale
        simd.affine_clip(
            design.sqrt_weights, 1, n, 0, 1 / estimate.scale, 1e40, design.sqrt_weights
        )
        for i in range(n):
            design.min_sqrt_weight = min(design.sqrt_weights[i], design.min_sqrt_weight)
    return OK


cdef Py_ssize_t find_intercept_index(const Design* design, const Data* data) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef InputColumn x
    cdef double first
    if data.intercept:
        return 0
    for j in range(design.p):
        x = get_predictor(data, j)
        first = get_value(x, get_input_row(design, 0))
        for i in range(design.matrix.n_rows):
            if get_value(x, get_input_row(design, i)) != first or first == 0:
                break
        else:
            return j
    return -1


cdef void estimate_column_units(
    Design* design, Py_ssize_t j, InputColumn x, const Py_ssize_t* sample_rows
) noexcept nogil:
    cdef double sample[SAMPLE_SIZE]
    cdef Py_ssize_t i
    for i in range(SAMPLE_SIZE):
        sample[i] = get_value(x, get_input_row(design, sample_rows[i]))
    cdef LocationScale estimate = estimate_location_scale(sample, design.intercept_index >= 0)
    design.centre[j], design.unit[j] = estimate.centre, estimate.scale
    design.has_ties |= estimate.has_ties and j < design.p


cdef void load_block(
    const Design* design, Py_ssize_t j, InputColumn column, Py_ssize_t first, Py_ssize_t n
) noexcept nogil:
    """Some rows of column j. While its unit is 0, they are only copied."""
    cdef double* z = get_column(&design.matrix, j) + first
    cdef const double* x = z
    cdef Py_ssize_t i, step = 1
    if column.values == NULL and column.float32_values == NULL:
        for i in range(n):
            z[i] = 1 if design.sqrt_weights == NULL else design.sqrt_weights[first + i]
        return
    if design.rows == NULL and column.values != NULL:
        x, step = column.values + first * column.step, column.step
    else:
        for i in range(n):
            z[i] = get_value(column, get_input_row(design, first + i))
    if design.unit[j] == 0:
        simd.affine_clip(x, step, n, 0, 1, INFINITY, z)
    else:
        standardise_block(design, j, x, step, first, n)


cdef inline void standardise_block(
    const Design* design, Py_ssize_t j, const double* x, Py_ssize_t step, Py_ssize_t first,
    Py_ssize_t n,
) noexcept nogil:
    cdef double* z = get_column(&design.matrix, j) + first
    simd.affine_clip(x, step, n, design.centre[j], 1 / design.unit[j], get_clipping_bound(), z)
    if design.sqrt_weights != NULL:
        simd.multiply(z, design.sqrt_weights + first, n)


cdef bint standardise_column(Design* design, Py_ssize_t j, Workspace work) noexcept nogil:
    """Standardise a column that was only copied. Return False if its scale is not finite."""
    cdef const double* z = get_column(&design.matrix, j)
    cdef LocationScale estimate
    if design.unit[j] == 0:
        estimate = measure_location_scale(
            &design.matrix, z, design.centre[j], design.intercept_index >= 0, work
        )
        design.centre[j], design.unit[j] = estimate.centre, estimate.scale
        if estimate.centre != 0 or estimate.scale != 1 or design.sqrt_weights != NULL or not (
            simd.find_max_magnitude(z, design.matrix.n_rows) < get_clipping_bound()
        ):
            standardise_block(design, j, z, 1, 0, design.matrix.n_rows)
    return isfinite(design.unit[j])


cdef Status check_column(const Design* design, InputColumn x, double sum_squares) noexcept nogil:
    """NaN propagates to the sum, but infinity was clipped, so a huge sum requires a scan of x."""
    cdef Py_ssize_t i
    if not sqrt(sum_squares) < get_clipping_bound() / 2 * design.min_sqrt_weight:
        for i in range(design.matrix.n_rows):
            if not isfinite(get_value(x, get_input_row(design, i))):
                return NOT_FINITE
    return OK


cdef void compute_predictor_gram(Design* design, Workspace work) noexcept nogil:
    """It only preconditions, so a wide design uses float32 unless that overflows."""
    cdef const Matrix* matrix = &design.matrix
    cdef Py_ssize_t j, q = design.p + 1
    if design.p >= MIN_FLOAT32_GRAM_COLUMNS and matrix.counts == NULL:
        simd.compute_gram_float32(matrix, allocate(&work, get_gram_float32_size(q)), design.factor)
        for j in range(design.p):
            if not design.factor[j * q + j] < 1e30:
                break
        else:
            return
    simd.compute_gram(matrix, get_column(matrix, 0), matrix.counts, design.factor)


cdef void load_rows(
    Design* design, const Data* data, bint sums_gram, Workspace work
) noexcept nogil:
    """Fill in the predictors, and if `sums_gram` also their Gram matrix, in design.factor.

    It works in blocks, so that a row-major X is read from memory only once. Each column prefetches
    a part of the next block, or else the first column would stall on all of it.
    """
    cdef Matrix* matrix = &design.matrix
    cdef Py_ssize_t first, end, j, q = design.p + 1, n = matrix.n_rows
    cdef Py_ssize_t prefetch_length = 256 * data.row_step // design.p
    cdef bint should_prefetch = (
        data.column_step == 1 and data.row_step == data.n_predictors and data.x_float32 == NULL
        and n * q >= MIN_PREFETCHED_SIZE
    )
    cdef double* gram = allocate(&work, q * q)
    cdef Matrix block
    if sums_gram:
        memset(design.factor, 0, q * q * sizeof(double))
    for first in range(0, n, 256):
        if is_cancelled(work):
            return
        end = min(first + 256, n)
        for j in range(design.p):
            if should_prefetch and end + 256 <= n:
                prefetch(data.x + end * data.row_step + j * prefetch_length, prefetch_length)
                prefetch(get_column(matrix, j) + end, 256)
            load_block(design, j, get_predictor(data, j), first, end - first)
        if sums_gram:
            block = slice_rows(matrix, first, 256)
            simd.compute_gram(&block, get_column(&block, 0), block.counts, gram)
            simd.add_scaled(design.factor, 1, gram, q * q)


cdef Status load_predictors(
    Design* design, const Data* data, Conditioning conditioning, double* dependence, Workspace* work
) noexcept nogil:
    """Load X.

    If the status is COLLINEAR, `dependence` is nonzero at the columns that depend on each other.
    """
    cdef Py_ssize_t p = data.n_predictors + data.intercept, q = p + 1, j
    cdef Py_ssize_t sample_rows[SAMPLE_SIZE]
    cdef double squares
    design.p, design.start = p, NULL
    cdef Status status = load_weights(design, data, work)
    if status != OK:
        return status
    design.centre, design.unit = allocate(work, q), allocate(work, q)
    design.factor, design.preconditioner = allocate(work, q * q), allocate(work, p * p)
    design.intercept_index, design.has_ties, design.x_extent = find_intercept_index(
        design, data
    ), False, 0

    select_sample_rows(&design.matrix, sample_rows)
    for j in range(p):
        design.centre[j], design.unit[j] = 0, 1
        if j != design.intercept_index:
            estimate_column_units(design, j, get_predictor(data, j), sample_rows)
        elif not data.intercept:
            design.unit[j] = get_value(get_predictor(data, j), get_input_row(design, 0))

    # A Gram matrix that is summed during loading saves a pass over memory, but it needs the units.
    cdef bint sums_gram = design.matrix.n_rows > 256 and p < MIN_FLOAT32_GRAM_COLUMNS
    for j in range(p):
        sums_gram &= design.unit[j] != 0
    load_rows(design, data, sums_gram, work[0])
    if is_cancelled(work[0]):
        return CANCELLED
    for j in range(p):
        if not standardise_column(design, j, work[0]):
            return NOT_FINITE
    if not sums_gram:
        compute_predictor_gram(design, work[0])
    for j in range(p):
        squares = design.factor[j * q + j]
        if check_column(design, get_predictor(data, j), squares) != OK:
            return NOT_FINITE
        design.x_extent = max(design.x_extent, sqrt(squares))
    if design.x_extent > get_clipping_bound() / 2 and conditioning == STANDARD_CONDITIONING:
        return TOO_EXTREME
    return OK if precondition(design, conditioning, dependence, work[0]) else COLLINEAR


cdef Status load_response(Design* design, const Data* data, Workspace work) noexcept nogil:
    """Load y. A design can serve one response after another."""
    cdef Matrix* matrix = &design.matrix
    cdef Py_ssize_t sample_rows[SAMPLE_SIZE]
    cdef InputColumn y
    y.values, y.float32_values, y.step = data.y, NULL, 1
    select_sample_rows(matrix, sample_rows)
    estimate_column_units(design, design.p, y, sample_rows)
    load_block(design, design.p, y, 0, matrix.n_rows)
    if not standardise_column(design, design.p, work):
        return NOT_FINITE
    cdef double squares = simd.sum_squares(get_response(matrix), NULL, matrix.n_rows)
    design.y_extent = sqrt(squares)
    return check_column(design, y, squares)


cdef void undo_preconditioner(const Design* design, const double* coef, double* out) noexcept nogil:
    """The coefficients of the columns as they were once centred and scaled."""
    memcpy(out, coef, design.p * sizeof(double))
    if design.preconditioner != NULL:
        simd.solve_upper(design.preconditioner, design.p, design.p, out)


cdef void convert_to_input_units(
    const Design* design, const double* coef, double* out
) noexcept nogil:
    cdef Py_ssize_t j, p = design.p
    cdef double shift = design.centre[p]
    undo_preconditioner(design, coef, out)
    for j in range(p):
        out[j] *= design.unit[p] / design.unit[j]
        shift -= out[j] * design.centre[j]
    if design.intercept_index >= 0:
        out[design.intercept_index] += shift / design.unit[design.intercept_index]


cdef void convert_from_input_units(
    const Design* design, const double* coef, double* out
) noexcept nogil:
    cdef Py_ssize_t j, p = design.p
    cdef const double* row
    cdef double shift = -design.centre[p]
    for j in range(p):
        out[j] = coef[j] * design.unit[j] / design.unit[p]
        shift += coef[j] * design.centre[j]
    if design.intercept_index >= 0:
        out[design.intercept_index] += shift / design.unit[p]
    for j in range(p if design.preconditioner != NULL else 0):
        row = design.preconditioner + j * p
        out[j] = out[j] / row[j] + simd.dot(row + j + 1, out + j + 1, p - j - 1)
