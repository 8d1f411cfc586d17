"""Whitened coordinates for a weighted design: leverages, and the degrees of freedom from them."""

from libc.math cimport fabs, pow, sqrt
from libc.string cimport memcpy, memset

from fastrobust._kernels.primitives.matrix cimport (
    allocate_vector, get_column, get_frequency, slice_rows,
)
from fastrobust._kernels.runtime.workspace cimport allocate, is_cancelled
from fastrobust._kernels.simd cimport inference_loops
from fastrobust._kernels.simd.inference_loops cimport get_max_leverage
from fastrobust._kernels.solvers.least_squares cimport compute_leverages

cdef enum:
    DF_BLOCK = 256


cdef bint create_basis(
    Basis* basis, const Matrix* matrix, const double* weights, Workspace* work
) noexcept nogil:
    """False if the weighted design is singular."""
    cdef Py_ssize_t n = matrix.n_rows, q = matrix.n_columns
    basis[0] = Basis(matrix=matrix, p=q - 1, weights=weights, factor=allocate(work, q * q))
    cdef Workspace scratch = work[0]
    cdef double* product
    if weights == NULL:
        weights = matrix.counts
    elif matrix.counts != NULL:
        product = allocate_vector(&scratch, n)
        memcpy(product, weights, n * sizeof(double))
        simd.multiply(product, matrix.counts, n)
        weights = product
    simd.compute_gram(matrix, get_column(matrix, 0), weights, basis.factor)
    return not simd.factor_cholesky(basis.factor, q - 1, q, 0)


cdef void whiten_gram(const Basis* basis, double* gram, double* out) noexcept nogil:
    """out = inv(U.T) @ A @ inv(U), given the upper triangle of A with stride p + 1."""
    cdef Py_ssize_t j, k, p = basis.p, q = p + 1
    for j in range(p):
        for k in range(j):
            gram[j * q + k] = gram[k * q + j]
    for j in range(p):
        simd.solve_lower(basis.factor, p, q, gram + j * q)
    for j in range(p):
        for k in range(p):
            out[j * p + k] = gram[k * q + j]
        simd.solve_lower(basis.factor, p, q, out + j * p)


cdef void sum_whitened_products(
    const Basis* basis, double* row_weights, double* out, Workspace work
) noexcept nogil:
    """out = sum(count * row_weight * z z'), p by p. It overwrites `row_weights`."""
    cdef const Matrix* matrix = basis.matrix
    cdef double* gram = allocate(&work, matrix.n_columns * matrix.n_columns)
    simd.multiply(row_weights, matrix.counts, matrix.n_rows)
    simd.compute_gram(matrix, get_column(matrix, 0), row_weights, gram)
    whiten_gram(basis, gram, out)


cdef void whiten_row(const Basis* basis, Py_ssize_t i, double* out) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(basis.p):
        out[j] = get_column(basis.matrix, j)[i]
    simd.solve_lower(basis.factor, basis.p, basis.p + 1, out)


cdef void compute_distances(const Basis* basis, double* out, Workspace work) noexcept nogil:
    """Each row's z'z, into a padded vector."""
    compute_leverages(basis.matrix, basis.p, basis.factor, basis.p + 1, out, work)
    simd.affine_clip(out, 1, basis.matrix.n_rows, 0, 1, 1e300, out)


cdef Py_ssize_t find_small_levels(
    const Basis* basis, const double* distances, double* levels, Workspace work
) noexcept nogil:
    """Find the directions that one or two rows determine alone, as for a rare factor level.

    Writes them to the rows of `levels`, as orthonormal whitened vectors, and returns their count.
    Two rows do so if their block of the hat matrix has an eigenvalue of 1.
    """
    cdef Py_ssize_t a, b, i, count = 0, candidate_count = 0, p = basis.p
    if not simd.find_max_magnitude(distances, basis.matrix.n_rows) > 0.25:
        return 0
    # The leverages sum to p, so at most 4 p of them exceed 1/4.
    cdef double* rows = allocate(&work, 4 * p * p)
    cdef double* remainders = allocate(&work, 4 * p)
    cdef double* row
    cdef double h, product
    for i in range(basis.matrix.n_rows):
        h = distances[i] * get_row_weight(basis, i)
        if not (h > 0.25 and count < p and candidate_count < 4 * p):
            continue
        row = rows + candidate_count * p
        whiten_row(basis, i, row)
        simd.affine_clip(row, 1, p, 0, sqrt(get_row_weight(basis, i)), 1, row)
        if h * min(get_frequency(basis.matrix, i), 2.0) >= get_max_leverage():
            count += append_direction(levels, count, row, p)
        elif get_frequency(basis.matrix, i) == 1:
            remainders[candidate_count] = 1 - h
            candidate_count += 1
    for a in range(candidate_count):
        for b in range(a):
            if count == p or remainders[a] + remainders[b] > 1 + 1e-9:
                continue
            product = simd.dot(rows + a * p, rows + b * p, p)
            if fabs(remainders[a] * remainders[b] - product * product) < 1e-9:
                simd.add_scaled(rows + a * p, remainders[a] / product, rows + b * p, p)
                count += append_direction(levels, count, rows + a * p, p)
                break
    return count


cdef inline bint append_direction(
    double* directions, Py_ssize_t count, const double* v, Py_ssize_t p
) noexcept nogil:
    memcpy(directions + count * p, v, p * sizeof(double))
    return orthonormalise_row(directions, count, p)


cdef bint orthonormalise_row(double* rows, Py_ssize_t index, Py_ssize_t p) noexcept nogil:
    """Make rows[index] a unit vector orthogonal to the rows above it. False if none is left."""
    cdef double* row = rows + index * p
    cdef Py_ssize_t k
    simd.affine_clip(row, 1, p, 0, 1 / (simd.find_max_magnitude(row, p) + 1e-300), 1, row)
    for k in range(2 * index):  # twice, for rows that are nearly dependent
        simd.add_scaled(row, -simd.dot(row, rows + k % index * p, p), rows + k % index * p, p)
    cdef double length = sqrt(simd.dot(row, row, p))
    simd.affine_clip(row, 1, p, 0, 1 / (length + 1e-300), 1, row)
    return length > 1e-8


cdef void compute_row_df(
    const Basis* basis, const Directions* directions, const double* variance_factors, double* df,
    Workspace work,
) noexcept nogil:
    """The degrees of freedom of a variance that is estimated from each row's own score."""
    cdef const Matrix* matrix = basis.matrix
    cdef Py_ssize_t first, index, i, j, p = basis.p, m = directions.count
    cdef Py_ssize_t output_count = 1 if directions.is_joint else m
    cdef double* combinations = allocate(&work, m * p)
    cdef double* influences = allocate_vector(&work, DF_BLOCK)
    cdef double* squares = allocate_vector(&work, DF_BLOCK)
    cdef InfluenceMoments* moments = <InfluenceMoments*>allocate(&work, 4 * m)
    cdef Matrix block
    memset(moments, 0, m * sizeof(InfluenceMoments))
    memcpy(combinations, directions.vectors, m * p * sizeof(double))
    for j in range(m):
        simd.solve_upper(basis.factor, p, p + 1, combinations + j * p)

    for index in range((matrix.n_rows + DF_BLOCK - 1) // DF_BLOCK):
        first = index * DF_BLOCK
        if is_cancelled(work):
            return
        block = slice_rows(matrix, first, DF_BLOCK)
        if directions.is_joint:
            memset(squares, 0, DF_BLOCK * sizeof(double))
        for j in range(m):
            simd.subtract_matvec(&block, p, combinations + j * p, NULL, influences)
            if directions.is_joint:
                for i in range(block.n_rows):
                    squares[i] += influences[i] * influences[i] * sqrt(2.0 / (m * (m + 1)))
                if j < m - 1:
                    continue
                for i in range(block.n_rows):
                    influences[i] = sqrt(squares[i])
            inference_loops.add_influence_moments(
                influences, offset_pointer(basis.weights, first),
                block.counts, variance_factors + first, block.n_rows,
                moments + j % output_count,
            )

    for j in range(output_count):
        df[j] = compute_satterthwaite_df(moments + j)
        # Two moments overstate the lower tail of a sum of unequal chi-squares. Their skewness
        # c3 / c2**2, which is 1 for equal terms, corrects that; the power comes from simulation.
        if not directions.is_joint and df[j] > 1:
            df[j] *= pow(
                max(min(moments[j].c3 / (moments[j].c2 * moments[j].c2), 4.0), 1.0), 0.7
            )
        df[j] = max(df[j], 1.0) if df[j] < matrix.total - p else matrix.total - p


cdef inline const double* offset_pointer(const double* values, Py_ssize_t first) noexcept nogil:
    return NULL if values == NULL else values + first
