# Products of a matrix with vectors. Vectors as long as a column must be padded.

cdef enum:
    GRAM_BLOCK = 256      # rows of a few columns that stay in the first-level cache
    PRODUCT_BLOCK = 2048  # rows of one vector that do
    MAX_GROUP_WIDTH = 6   # columns are taken four at a time, but the last group may be this wide


cdef double dot(const double* x, const double* y, Py_ssize_t n) noexcept nogil:
    """x @ y. It needs no padding."""
    cdef Vector sums[4]
    cdef Py_ssize_t i, k, vector_count = <size_t>n // LANES
    cdef double remainder = 0
    for i in range(n & (LANES - 1)):
        remainder += x[n - 1 - i] * y[n - 1 - i]
    if vector_count == 0:
        return remainder
    for k in range(4):
        sums[k] = ZEROS
    for i in range(vector_count >> 2):
        for k in range(4):
            sums[k] += as_vectors(x)[4 * i + k] * as_vectors(y)[4 * i + k]
    for i in range(vector_count & 3):
        sums[0] += as_vectors(x)[vector_count - 1 - i] * as_vectors(y)[vector_count - 1 - i]
    return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3])) + remainder


cdef inline void subtract_group(
    const double* x, Py_ssize_t stride, int width, const double* coef, const double* start,
    Py_ssize_t n, double* out,
) noexcept nogil:
    cdef double b[MAX_GROUP_WIDTH]
    cdef Vector r
    cdef Py_ssize_t i, j
    for j in range(width):
        b[j] = coef[j]
    for i in range(n // LANES):
        r = ZEROS if start == NULL else as_vectors(start)[i]
        for j in range(width):
            r -= as_vectors(x + j * stride)[i] * b[j]
        (<Vector*>out)[i] = r


cdef void subtract_matvec(
    const Matrix* matrix, Py_ssize_t p, const double* coef, const double* start, double* out
) noexcept nogil:
    """out = start - matrix[:, :p] @ coef, for p >= 1. `start` may be `out`, or NULL for zeros."""
    cdef Py_ssize_t block, first, j, n, length = pad_length(matrix.n_rows)
    cdef const double* x
    cdef const double* source
    for block in range((length + PRODUCT_BLOCK - 1) // PRODUCT_BLOCK):
        first = block * PRODUCT_BLOCK
        n = min(length - first, <Py_ssize_t>PRODUCT_BLOCK)
        source = NULL if start == NULL else start + first
        for j in range(0, p, 4):
            x = get_column(matrix, j) + first
            if p - j == 6:
                subtract_group(x, matrix.stride, 6, coef + j, source, n, out + first)
                break
            if p - j == 5:
                subtract_group(x, matrix.stride, 5, coef + j, source, n, out + first)
                break
            if p - j >= 4:
                if j and not (coef[j] or coef[j + 1] or coef[j + 2] or coef[j + 3]):
                    continue  # as in most directions among the levels of a factor
                subtract_group(x, matrix.stride, 4, coef + j, source, n, out + first)
            elif p - j == 3:
                subtract_group(x, matrix.stride, 3, coef + j, source, n, out + first)
            elif p - j == 2:
                subtract_group(x, matrix.stride, 2, coef + j, source, n, out + first)
            else:
                subtract_group(x, matrix.stride, 1, coef + j, source, n, out + first)
            source = out + first


cdef inline void dot_group(
    const double* x, Py_ssize_t stride, int width, const double* v, Py_ssize_t n, double* out
) noexcept nogil:
    cdef Vector sums[MAX_GROUP_WIDTH]
    cdef Py_ssize_t i, j
    for j in range(width):
        sums[j] = ZEROS
    for i in range(n // LANES):
        for j in range(width):
            sums[j] += as_vectors(x + j * stride)[i] * as_vectors(v)[i]
    for j in range(width):
        out[j] += sum_lanes(sums[j])


cdef void multiply_transposed(
    const Matrix* matrix, Py_ssize_t p, const double* v, double* out
) noexcept nogil:
    """out = matrix[:, :p].T @ v"""
    cdef Py_ssize_t block, first, j, n, length = pad_length(matrix.n_rows)
    cdef const double* x
    memset(out, 0, p * sizeof(double))
    for block in range((length + PRODUCT_BLOCK - 1) // PRODUCT_BLOCK):
        first = block * PRODUCT_BLOCK
        n = min(length - first, <Py_ssize_t>PRODUCT_BLOCK)
        for j in range(0, p, 4):
            x = get_column(matrix, j) + first
            if p - j == 6:
                dot_group(x, matrix.stride, 6, v + first, n, out + j)
                break
            if p - j == 5:
                dot_group(x, matrix.stride, 5, v + first, n, out + j)
                break
            if p - j >= 4:
                dot_group(x, matrix.stride, 4, v + first, n, out + j)
            elif p - j == 3:
                dot_group(x, matrix.stride, 3, v + first, n, out + j)
            elif p - j == 2:
                dot_group(x, matrix.stride, 2, v + first, n, out + j)
            else:
                out[j] += dot(x, v + first, n)


cdef inline void sum_row_squares(
    const Matrix* matrix, Py_ssize_t p, const double* column_weights, double* out
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef Vector squares, value
    for i in range(pad_length(matrix.n_rows) // LANES):
        squares = ZEROS
        for j in range(p):
            value = as_vectors(get_column(matrix, j))[i]
            squares += value * (value if column_weights == NULL else value * column_weights[j])
        (<Vector*>out)[i] = squares


cdef void compute_row_squares(const Matrix* matrix, double* out) noexcept nogil:
    """out = sum(matrix**2, axis=1)"""
    sum_row_squares(matrix, matrix.n_columns, NULL, out)


cdef void compute_weighted_row_squares(
    const Matrix* matrix, Py_ssize_t p, const double* column_weights, double* out
) noexcept nogil:
    """out = matrix[:, :p]**2 @ column_weights"""
    sum_row_squares(matrix, p, column_weights, out)


# A window of four on this is a unit vector.
cdef double[7] ONE_HOT = [0, 0, 0, 1, 0, 0, 0]


cdef inline void scatter_powers(
    const double* positions, const double* y, Py_ssize_t n, Py_ssize_t n_cells, int n_powers,
    int step, double* moments, double* y_moments,
) noexcept nogil:
    cdef Narrow units[4]
    cdef Narrow powers
    cdef double offset, stride, value
    cdef Py_ssize_t i, k, cell, lanes = sizeof(Narrow) // sizeof(double)
    for k in range(lanes):
        units[k] = (<const Narrow*>&ONE_HOT[3 - k])[0]
    for i in range(n):
        if 0 <= positions[i] < n_cells:
            cell, value = <Py_ssize_t>positions[i], y[i]
            stride = offset = positions[i] - cell - 0.5
            powers = units[0]
            for k in range(1, lanes):
                powers, stride = powers + units[k] * stride, stride * offset
            for k in range(n_powers // lanes):
                (<Narrow*>(moments + cell * step))[k] += powers
                (<Narrow*>(y_moments + cell * step))[k] += powers * value
                powers *= stride


cdef void add_cell_moments(
    const double* positions, const double* y, Py_ssize_t n, Py_ssize_t n_cells, bint is_sliced,
    double* moments, double* y_moments,
) noexcept nogil:
    """Add the powers of (position - the centre of its cell) to that cell; and y times them.

    A slice has fewer powers, so that both kinds can share a cache line.
    """
    if is_sliced:
        scatter_powers(positions, y, n, n_cells, SLICE_TERMS, 2 * SLICE_TERMS, moments, y_moments)
    else:
        scatter_powers(positions, y, n, n_cells, SERIES_TERMS, SERIES_TERMS, moments, y_moments)
