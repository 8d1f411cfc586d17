# Small dense systems. A factor U is upper triangular and row-major, and its diagonal holds
# reciprocals. A zero there marks a dependent column, whose unknown the solvers set to zero.

cdef enum:
    MIN_PANEL_ROW = 32  # from which the rows above no longer stay in the first-level cache


cdef Py_ssize_t factor_cholesky(
    double* a, Py_ssize_t p, Py_ssize_t stride, double floor
) noexcept nogil:
    """Factor a[:p, :p] = U.T @ U in place, and count its dependent columns.

    A column is dependent if its pivot is lost in the rounding error of its diagonal entry, or of
    `floor`. Columns p to stride - 1 are right-hand sides, and are multiplied by inv(U.T).
    """
    cdef Py_ssize_t i, j, k, dependent = 0
    cdef double* row
    cdef double thresholds[4]
    cdef double inverse
    cdef bint is_panel = False
    for j in range(p):
        row = a + j * stride
        if j % 4 == 0:
            is_panel = j >= MIN_PANEL_ROW and j + 4 <= p
            for k in range(min(p - j, 4)):
                thresholds[k] = 1e-12 * max(row[k * stride + j + k], floor)
            for k in range(0, j if is_panel else 0, 4):
                update_panel(row + j, a + k * stride + j, stride, stride - j)
        for k in range(0, 0 if is_panel else j - j % 4, 4):
            subtract_four_rows(row + j, a + k * stride + j, stride, stride - j)
        for k in range(j - j % 4, j):
            add_short(row + j, -a[k * stride + j], a + k * stride + j, stride - j)
        inverse = 1 / sqrt(row[j]) if row[j] > thresholds[j % 4] else 0.0
        dependent += inverse == 0
        row[j] = inverse
        for i in range(j + 1, stride):
            row[i] *= inverse
    return dependent


cdef inline void add_short(double* y, double a, const double* x, Py_ssize_t n) noexcept nogil:
    """y += a * x, without the set-up that the compiler's own vector loop needs."""
    cdef Py_ssize_t i, vector_count = n // LANES if n >= 8 else 0
    for i in range(vector_count):
        (<Vector*>y)[i] = as_vectors(y)[i] + as_vectors(x)[i] * a
    for i in range(vector_count * LANES, min(n, vector_count * LANES + 7)):
        y[i] += a * x[i]


cdef inline void subtract_four_rows(
    double* y, const double* rows, Py_ssize_t stride, Py_ssize_t n
) noexcept nogil:
    """y -= rows[:, 0] @ rows"""
    cdef double multipliers[4]
    cdef Py_ssize_t i, k
    for k in range(4):
        multipliers[k] = rows[k * stride]
    subtract_group(rows, stride, 4, multipliers, y, n, y)
    for i in range(n - n % LANES, n):
        for k in range(4):
            y[i] -= multipliers[k] * rows[k * stride + i]


cdef void update_panel(
    double* panel, const double* rows, Py_ssize_t stride, Py_ssize_t n
) noexcept nogil:
    """`subtract_four_rows` for four rows of the upper triangle, which reads `rows` only once."""
    cdef double multipliers[4][4]
    cdef Vector sources[4]
    cdef Vector value
    cdef Py_ssize_t i, j, k, start = 4 + (n - 4) % LANES
    for j in range(4):
        for k in range(4):
            multipliers[j][k] = rows[k * stride + j]
        for i in range(j, start):
            for k in range(4):
                panel[j * stride + i] -= multipliers[j][k] * rows[k * stride + i]
    for i in range((n - 4) // LANES):
        for k in range(4):
            sources[k] = as_vectors(rows + k * stride + start)[i]
        for j in range(4):
            value = as_vectors(panel + j * stride + start)[i]
            for k in range(4):
                value -= sources[k] * multipliers[j][k]
            (<Vector*>(panel + j * stride + start))[i] = value


cdef inline double dot_short(const double* x, const double* y, Py_ssize_t n) noexcept nogil:
    cdef double sum = 0
    cdef Py_ssize_t i
    if n >= 8:
        return dot(x, y, n)
    for i in range(n - 1, -1, -1):
        sum += x[i] * y[i]
    return sum


cdef void solve_lower(
    const double* factor, Py_ssize_t p, Py_ssize_t stride, double* x
) noexcept nogil:
    """x = inv(U.T) @ x"""
    cdef Py_ssize_t j
    for j in range(p):
        x[j] *= factor[j * stride + j]
        add_short(x + j + 1, -x[j], factor + j * stride + j + 1, p - j - 1)


cdef void solve_upper(
    const double* factor, Py_ssize_t p, Py_ssize_t stride, double* x
) noexcept nogil:
    """x = inv(U) @ x"""
    cdef Py_ssize_t j
    cdef const double* row
    for j in range(p - 1, -1, -1):
        row = factor + j * stride
        x[j] = (x[j] - dot_short(row + j + 1, x + j + 1, p - j - 1)) * row[j]


cdef void read_solution(const double* system, Py_ssize_t p, double* x) noexcept nogil:
    """Finish solving p equations that `factor_cholesky` factored with one right-hand side."""
    cdef Py_ssize_t j
    for j in range(p):
        x[j] = system[j * (p + 1) + p]
    solve_upper(system, p, p + 1, x)


cdef inline void finish_column(
    const double* x, Py_ssize_t stride, int width, const double* coef, const double* start,
    Py_ssize_t n, double* out,
) noexcept nogil:
    """out = (start - x[:, :width] @ coef[:width]) * coef[width]"""
    cdef double b[4]
    cdef Vector r
    cdef Py_ssize_t i, j
    for j in range(width + 1):
        b[j] = coef[j]
    for i in range(n // LANES):
        r = as_vectors(start)[i]
        for j in range(width):
            r -= as_vectors(x + j * stride)[i] * b[j]
        (<Vector*>out)[i] = r * b[width]


cdef void solve_upper_right(
    const Matrix* matrix, Py_ssize_t p, const double* factor, Py_ssize_t stride, Matrix* out
) noexcept nogil:
    """out[:, :p] = matrix[:, :p] @ inv(U). `out` may be `matrix`."""
    cdef double above[4]
    cdef Py_ssize_t block, first, n, i, j, k, length = pad_length(matrix.n_rows)
    cdef const double* source
    cdef const double* solved
    cdef double* target
    for block in range((length + GRAM_BLOCK - 1) // GRAM_BLOCK):
        if is_matrix_cancelled(matrix):
            return
        first = block * GRAM_BLOCK
        n = min(length - first, <Py_ssize_t>GRAM_BLOCK)
        for j in range(p):
            source, target = get_column(matrix, j) + first, get_column(out, j) + first
            for k in range(0, j - j % 4, 4):
                for i in range(4):
                    above[i] = factor[(k + i) * stride + j]
                subtract_group(get_column(out, k) + first, out.stride, 4, above, source, n, target)
                source = target
            k = j - j % 4
            for i in range(j - k + 1):
                above[i] = factor[(k + i) * stride + j]
            solved = get_column(out, k) + first
            # Each call has a literal width, so that its inner loop is unrolled.
            if j - k == 0:
                finish_column(solved, out.stride, 0, above, source, n, target)
            elif j - k == 1:
                finish_column(solved, out.stride, 1, above, source, n, target)
            elif j - k == 2:
                finish_column(solved, out.stride, 2, above, source, n, target)
            else:
                finish_column(solved, out.stride, 3, above, source, n, target)


cdef void compute_squared_distances(
    const Matrix* matrix, const double* centre, const double* factor, double* scratch, double* out
) noexcept nogil:
    """out = sum(((matrix - centre) @ inv(U))**2, axis=1), four vectors of rows at a time.

    So the matrix and `out` need room for a multiple of 32 rows, and `scratch` for 32 of them.
    """
    cdef Vector z[4]
    cdef Vector squares[4]
    cdef Vector* whitened = <Vector*>scratch
    cdef Py_ssize_t group, j, k, a, d = matrix.n_columns
    for group in range((matrix.n_rows + 4 * LANES - 1) // (4 * LANES)):
        for a in range(4):
            squares[a] = ZEROS
        for j in range(d):
            for a in range(4):
                z[a] = as_vectors(get_column(matrix, j))[4 * group + a] - centre[j]
            for k in range(j):
                for a in range(4):
                    z[a] -= whitened[4 * k + a] * factor[k * d + j]
            for a in range(4):
                z[a] *= factor[j * d + j]
                squares[a] += z[a] * z[a]
            for a in range(4):
                whitened[4 * j + a] = z[a]
        for a in range(4):
            (<Vector*>out)[4 * group + a] = squares[a]


cdef bint eliminate_row(
    double* rows, Py_ssize_t* pivots, Py_ssize_t rank, Py_ssize_t p, Py_ssize_t stride
) noexcept nogil:
    """One step of Gaussian elimination: reduce rows[rank] by the rows above it.

    Returns whether its first p entries are independent of theirs. If so, it is scaled to a unit
    pivot, whose column goes to pivots[rank].
    """
    cdef double* row = rows + rank * stride
    cdef double size = 0, largest = 0, inverse
    cdef Py_ssize_t j, pivot = 0
    for j in range(p):
        size = max(size, fabs(row[j]))
    for j in range(rank):
        add_short(row, -row[pivots[j]], rows + j * stride, stride)
    for j in range(p):
        pivot = j if fabs(row[j]) > largest else pivot
        largest = max(largest, fabs(row[j]))
    if not largest > 1e-9 * size:
        return False
    inverse = 1 / row[pivot]
    for j in range(stride):
        row[j] *= inverse
    row[pivot] = 1
    pivots[rank] = pivot
    return True


cdef void multiply_rows(
    const double* rows, Py_ssize_t n_rows, Py_ssize_t p, const double* x, double* out
) noexcept nogil:
    """out = rows @ x, for a row-major matrix."""
    cdef Py_ssize_t nonzero_indices[8]
    cdef Py_ssize_t i, k, found_count = 9
    if SPARSE_SCAN_COLUMNS < p:
        found_count = find_nonzero(x, p, 8, nonzero_indices)
    for k in range(n_rows):
        if found_count > 8:
            out[k] = dot_short(rows + k * p, x, p)
        else:
            out[k] = 0
            for i in range(found_count):
                out[k] += rows[k * p + nonzero_indices[i]] * x[nonzero_indices[i]]


cdef void pivot_rows(
    double* rows, Py_ssize_t p, const double* entries, Py_ssize_t index
) noexcept nogil:
    """The Gauss-Jordan step that turns a column with these entries into unit vector `index`."""
    cdef Py_ssize_t k
    cdef double inverse = 1 / entries[index]
    for k in range(p):
        rows[index * p + k] *= inverse
    for k in range(p):
        if k != index and entries[k]:
            add_short(rows + k * p, -entries[k], rows + index * p, p)
