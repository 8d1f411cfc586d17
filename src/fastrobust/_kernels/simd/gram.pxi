# Products of matrices, mostly of one with itself, in tiles of a few columns by three.

cdef enum:
    SPARSE_SCAN_COLUMNS = 24  # columns, beyond which a block is worth searching for zeros


cdef inline void add_tile(
    const AnyVector** left, int n_left, const AnyVector** right, const AnyVector* weights,
    bint diagonal, Py_ssize_t n_vectors, double* out, Py_ssize_t stride, Py_ssize_t height,
    Py_ssize_t width,
) noexcept nogil:
    """out[:height, :width] += (weights * left) @ right.T, for three columns on the right."""
    cdef AnyVector sums[4][3]
    cdef AnyVector value
    cdef Py_ssize_t i, a, b
    for a in range(n_left):
        for b in range(3):
            sums[a][b] = <AnyVector>ZEROS
    for i in range(n_vectors):
        for a in range(n_left):
            value = left[a][i]
            if weights != NULL:
                value *= weights[i]
            keep_in_register(value)
            for b in range(a if diagonal else 0, 3):
                sums[a][b] += value * right[b][i]
    for a in range(n_left):
        for b in range(a if diagonal else 0, 3):
            if a < height and b < width:
                out[a * stride + b] += sum_lanes(sums[a][b])


cdef inline const double* get_column_or_last(
    const Matrix* matrix, const double* last, Py_ssize_t j
) noexcept nogil:
    return get_column(matrix, j) if j < matrix.n_columns - 1 else last


cdef inline void get_column_pointers(
    const Matrix* matrix, const double* last, Py_ssize_t j, Py_ssize_t first, const Vector** out
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(3):
        out[k] = as_vectors(get_column_or_last(matrix, last, j + k) + first)


cdef bint add_sparse_rows(
    const Matrix* matrix, const double* last, const double* weights, Py_ssize_t j, int count,
    Py_ssize_t first, Py_ssize_t n, double* out,
) noexcept nogil:
    """Add a block's part of that many rows from j on, if their columns are nearly all zero."""
    cdef Py_ssize_t rows[4][FLOAT32_BLOCK >> 4]
    cdef Py_ssize_t found_count[4]
    cdef Py_ssize_t a, i, k, row, q = matrix.n_columns, max_count = n >> 4
    cdef double value
    if q - j <= count or (get_column(matrix, j)[first] and get_column(matrix, j + 1)[first]):
        return False
    for a in range(count):
        found_count[a] = find_nonzero(get_column(matrix, j + a) + first, n, max_count, rows[a])
        if found_count[a] > max_count:
            return False
    for a in range(count):
        for i in range(found_count[a]):
            row = first + rows[a][i]
            value = get_column(matrix, j + a)[row] * (1.0 if weights == NULL else weights[row])
            for k in range(j + a, q - 1):
                out[(j + a) * q + k] += value * get_column(matrix, k)[row]
            out[(j + a) * q + q - 1] += value * last[row]
    return True


cdef void compute_gram(
    const Matrix* matrix, const double* last, const double* weights, double* out
) noexcept nogil:
    """The upper triangle of A.T @ diag(weights) @ A, row-major.

    A is the matrix with its last column replaced by `last`. NULL weights stand for ones.
    """
    cdef double weighted[3][GRAM_BLOCK]
    cdef const Vector* left[3]
    cdef const Vector* right[3]
    cdef const Vector* w
    cdef Py_ssize_t block, first, n, i, j, k, q = matrix.n_columns, length = pad_length(
        matrix.n_rows
    )
    memset(out, 0, q * q * sizeof(double))
    for block in range((length + GRAM_BLOCK - 1) // GRAM_BLOCK):
        if is_matrix_cancelled(matrix):
            return
        first = block * GRAM_BLOCK
        n = min(length - first, <Py_ssize_t>GRAM_BLOCK) // LANES
        for j in range(0, q, 3):
            if q > SPARSE_SCAN_COLUMNS and add_sparse_rows(
                matrix, last, weights, j, 3, first, n * LANES, out
            ):
                continue
            get_column_pointers(matrix, last, j, first, left)
            w = NULL if weights == NULL else as_vectors(weights + first)
            add_tile[Vector](left, 3, left, w, True, n, out + j * q + j, q, q - j, q - j)
            if w != NULL and q - j > 9:  # enough tiles to repay weighting the rows just once
                for k in range(3):
                    for i in range(n):
                        (<Vector*>weighted[k])[i] = w[i] * left[k][i]
                    left[k] = as_vectors(weighted[k])
                w = NULL
            for k in range(j + 3, q, 3):
                get_column_pointers(matrix, last, k, first, right)
                add_tile[Vector](left, 3, right, w, False, n, out + j * q + k, q, 3, q - k)


cdef void round_block(
    const Matrix* matrix, Py_ssize_t j, Py_ssize_t first, Py_ssize_t n, float* out
) noexcept nogil:
    """A block of the predictors from j on, in single precision and padded with zeros."""
    cdef Py_ssize_t i, k
    cdef const double* x
    for k in range(j, matrix.n_columns + 2):
        x = get_column_or_last(matrix, matrix.values, k) + first
        for i in range(n):
            out[k * FLOAT32_STRIDE + i] = <float>x[i]
        for i in range(n, n + ALIGNMENT):
            out[k * FLOAT32_STRIDE + i] = 0


cdef void compute_gram_float32(const Matrix* matrix, double* scratch, double* out) noexcept nogil:
    """`compute_gram` of the predictors, to seven digits in half the time, without weights."""
    cdef float* block = <float*>scratch
    cdef const Singles* left[4]
    cdef const Singles* right[3]
    cdef Py_ssize_t first = 0, n, a, j, k, q = matrix.n_columns, length = pad_length(matrix.n_rows)
    cdef Py_ssize_t lanes = sizeof(Singles) // sizeof(float)
    cdef bint rounded
    memset(out, 0, q * q * sizeof(double))
    while first < length and not is_matrix_cancelled(matrix):
        n, rounded = min(length - first, <Py_ssize_t>FLOAT32_BLOCK), False
        for j in range(0, q - 1, 4):
            if add_sparse_rows(matrix, matrix.values, NULL, j, 4, first, n, out):
                continue
            if not rounded:
                round_block(matrix, j, first, n, block)
                rounded = True
            for a in range(4):
                left[a] = <const Singles*>(block + (j + a) * FLOAT32_STRIDE)
            for k in range(j, q - 1, 3):
                for a in range(3):
                    right[a] = <const Singles*>(block + (k + a) * FLOAT32_STRIDE)
                add_tile[Singles](
                    left, 4, right, NULL, False, (n + lanes - 1) // lanes, out + j * q + k, q,
                    q - 1 - j, q - 1 - k,
                )
        first += n


cdef void compute_cross_products(
    const Matrix* left, const Matrix* right, double* out
) noexcept nogil:
    """out = left.T @ right, row-major."""
    cdef const Vector* left_columns[3]
    cdef const Vector* right_columns[3]
    cdef Py_ssize_t j, k, height = left.n_columns, width = right.n_columns
    memset(out, 0, height * width * sizeof(double))
    for j in range(0, height, 3):
        get_column_pointers(left, get_column(left, height - 1), j, 0, left_columns)
        for k in range(0, width, 3):
            get_column_pointers(right, get_column(right, width - 1), k, 0, right_columns)
            add_tile[Vector](
                left_columns, 3, right_columns, NULL, False, pad_length(left.n_rows) // LANES,
                out + j * width + k, width, height - j, width - k,
            )
