"""Products with a design whose factors are stored as level codes; see absorbed.pxd."""

from libc.string cimport memcpy, memset

from fastrobust._kernels.primitives.matrix cimport (
    allocate_matrix, allocate_vector, clear_padding, get_column, set_row_count,
)
from fastrobust._kernels.runtime.workspace cimport allocate, allocate_indices, is_cancelled
from fastrobust._kernels.simd cimport loops as simd


cdef inline const Py_ssize_t* get_codes(const AbsorbedDesign* design, Py_ssize_t f) noexcept nogil:
    return design.codes + f * design.matrix.n_rows


cdef void subtract_absorbed_product(
    const AbsorbedDesign* design, const double* coef, const double* minuend, double* out
) noexcept nogil:
    """out = minuend - [S, X] @ coef, for padded vectors."""
    cdef const Matrix* matrix = &design.matrix
    cdef const Py_ssize_t* codes
    cdef Py_ssize_t f, i
    simd.subtract_matvec(matrix, matrix.n_columns - 1, coef + design.sparse_count, minuend, out)
    for f in range(design.factor_count):
        codes = get_codes(design, f)
        for i in range(matrix.n_rows):
            if codes[i] >= 0:
                out[i] -= coef[codes[i]] * get_entry(design.levels.sqrt_weights, i)


cdef void multiply_absorbed_transposed(
    const AbsorbedDesign* design, const double* v, double* out
) noexcept nogil:
    """out = [S, X].T @ v, for a padded v."""
    cdef const Matrix* matrix = &design.matrix
    cdef const Py_ssize_t* codes
    cdef Py_ssize_t f, i
    simd.multiply_transposed(matrix, matrix.n_columns - 1, v, out + design.sparse_count)
    memset(out, 0, design.sparse_count * sizeof(double))
    for f in range(design.factor_count):
        codes = get_codes(design, f)
        for i in range(matrix.n_rows):
            if codes[i] >= 0:
                out[codes[i]] += v[i] * get_entry(design.levels.sqrt_weights, i)


cdef void add_centred_block(
    const AbsorbedDesign* design, Matrix* block, Py_ssize_t first, Py_ssize_t n,
    const double* weights, double* out, Workspace work,
) noexcept nogil:
    """Add the products of n centred rows of [X, r] with themselves and with S."""
    cdef Py_ssize_t f, i, j, k, code, q = block.n_columns, m = design.sparse_count
    cdef double* gram = allocate(&work, q * q)
    cdef double padded_weights[CENTRED_BLOCK]
    cdef double weight
    memcpy(padded_weights, weights + first, n * sizeof(double))
    clear_padding(padded_weights, n)
    set_row_count(block, n)
    simd.compute_gram(block, get_column(block, q - 1), padded_weights, gram)
    for j in range(q):
        for k in range(j, q):
            out[(m + j) * (m + q) + m + k] += gram[j * q + k]
    for f in range(design.factor_count):
        for i in range(n):
            code = get_codes(design, f)[first + i]
            weight = padded_weights[i] * get_entry(design.levels.sqrt_weights, first + i)
            for j in range(q if code >= 0 else 0):
                out[code * (m + q) + m + j] += weight * get_column(block, j)[i]


cdef void add_sparse_gram(
    const AbsorbedDesign* design, const double* weights, double* out, Workspace work
) noexcept nogil:
    """Add the upper triangle of S.T @ W @ S, less its part in the span of D."""
    cdef const LevelRuns* levels = &design.levels
    cdef Py_ssize_t a, b, f, i, level, code, other, listed_count, m = design.sparse_count
    cdef Py_ssize_t stride = m + design.matrix.n_columns
    cdef double* sums = allocate(&work, m)
    cdef Py_ssize_t* listed = allocate_indices(&work, m)
    cdef Py_ssize_t* last_levels = allocate_indices(&work, m)
    cdef double weight, total
    for code in range(m):
        last_levels[code] = -1
    for level in range(levels.count):
        if is_cancelled(work):
            return
        total, listed_count = 0, 0
        for i in range(levels.starts[level], levels.starts[level + 1]):
            weight = get_entry(levels.sqrt_weights, i)
            weight *= weight * weights[i]
            total += weight
            for f in range(design.factor_count):
                code = get_codes(design, f)[i]
                if code < 0:
                    continue
                if last_levels[code] != level:
                    last_levels[code], sums[code], listed[listed_count] = level, 0, code
                    listed_count += 1
                sums[code] += weight
                for a in range(f, design.factor_count):  # later factors have greater codes
                    other = get_codes(design, a)[i]
                    if other >= 0:
                        out[code * stride + other] += weight
        for a in range(listed_count if total > 0 else 0):
            weight = sums[listed[a]] / total
            for b in range(a + 1):
                code, other = min(listed[a], listed[b]), max(listed[a], listed[b])
                out[code * stride + other] -= weight * sums[listed[b]]


cdef void compute_within_gram(
    const AbsorbedDesign* design, const double* r, const double* weights, double* out,
    Workspace work,
) noexcept nogil:
    """The upper triangle of A.T @ W @ A, where A is [S, X, r] less its W-projection on D.

    The dense columns are centred before they are multiplied, which avoids cancellation.
    """
    cdef const LevelRuns* levels = &design.levels
    cdef const double* z = levels.sqrt_weights
    cdef Py_ssize_t i, j, level, first, n, filled = 0, q = design.matrix.n_columns
    cdef Py_ssize_t size = design.sparse_count + q
    memset(out, 0, size * size * sizeof(double))
    if design.sparse_count:
        add_sparse_gram(design, weights, out, work)
    cdef Matrix block = allocate_matrix(&work, CENTRED_BLOCK, q)
    cdef double* means = allocate(&work, q)
    cdef double* products = allocate_vector(&work, design.matrix.n_rows)
    cdef const double* source
    cdef double* centred
    cdef double total, mean
    for level in range(levels.count):
        if is_cancelled(work):
            return
        first, n = levels.starts[level], levels.starts[level + 1] - levels.starts[level]
        for i in range(n):
            products[i] = weights[first + i] * get_entry(z, first + i)
        total = simd.sum_values(products, advance_pointer(z, first), n)
        for j in range(q):
            source = r if j == q - 1 else get_column(&design.matrix, j)
            means[j] = simd.dot(products, source + first, n) / total if total > 0 else 0
        while first < levels.starts[level + 1]:
            n = min(levels.starts[level + 1] - first, CENTRED_BLOCK - filled)
            for j in range(q):
                source = (r if j == q - 1 else get_column(&design.matrix, j)) + first
                centred, mean = get_column(&block, j) + filled, means[j]
                for i in range(n):
                    centred[i] = source[i] - mean * get_entry(z, first + i)
            first, filled = first + n, filled + n
            if filled == CENTRED_BLOCK or first == design.matrix.n_rows:
                add_centred_block(design, &block, first - filled, filled, weights, out, work)
                filled = 0
