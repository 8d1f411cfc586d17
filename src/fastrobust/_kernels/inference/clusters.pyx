"""The covariance of scores that are correlated within clusters.

With P the whitened Gram matrix of a cluster's rows and v the sum of their scores, Bell and
McCaffrey's bias reduction (CR2) replaces v by (I - P)**-0.5 @ v.
"""

from libc.math cimport NAN, sqrt
from libc.string cimport memcpy, memset

from fastrobust._kernels.design.loading cimport get_input_row
from fastrobust._kernels.inference.basis cimport (
    add_outer_product, compute_satterthwaite_df, get_row_weight,
)
from fastrobust._kernels.inference.eigenvectors cimport factor_with_pivots, orthogonalise_rows
from fastrobust._kernels.primitives.matrix cimport (
    Matrix, allocate_matrix, allocate_vector, gather_rows, get_column, get_frequency,
)
from fastrobust._kernels.runtime.workspace cimport allocate, allocate_indices, is_cancelled
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.simd.inference_loops cimport InfluenceMoments

# A contrast has no estimable variance if single clusters determine more than this fraction of it.
cdef double MAX_NESTED_FRACTION = 0.1

cdef struct ClusterSums:
    double* score    # v
    double* gram     # P: the upper triangle
    double* moments  # P in the coordinates of the directions: all of it if joint, else its diagonal


cdef Py_ssize_t* sort_by_cluster(
    const Design* design, const Clustering* clustering, Py_ssize_t* ends, Workspace* work
) noexcept nogil:
    """The rows in the order of their clusters. `ends` gets the end of each cluster's run."""
    cdef Py_ssize_t code, g, i, start = 0, n = design.matrix.n_rows
    cdef Py_ssize_t* rows = allocate_indices(work, n)
    memset(ends, 0, clustering.count * sizeof(Py_ssize_t))
    for i in range(n):
        ends[clustering.codes[get_input_row(design, i)]] += 1
    for g in range(clustering.count):
        ends[g], start = start, start + ends[g]
    for i in range(n):
        code = clustering.codes[get_input_row(design, i)]
        rows[ends[code]] = i
        ends[code] += 1
    return rows


cdef void add_rows(
    const Basis* basis, const Directions* directions, const double* psi, const Py_ssize_t* rows,
    Py_ssize_t n, ClusterSums* sums, Workspace work,
) noexcept nogil:
    """Add n <= BASIS_BLOCK rows to the sums of their cluster."""
    cdef Py_ssize_t i, j, p = basis.p, m = directions.count
    cdef Matrix block = allocate_matrix(&work, n, p)
    cdef Matrix influences = allocate_matrix(&work, n, m)
    cdef double* scores = allocate_vector(&work, n)
    cdef double* weights = allocate_vector(&work, n)
    cdef double* products = allocate(&work, max(p * p, m * m))
    gather_rows(basis.matrix, rows, n, &block)
    simd.solve_upper_right(&block, p, basis.factor, p + 1, &block)
    for i in range(n):
        scores[i] = psi[rows[i]] * get_frequency(basis.matrix, rows[i])
        weights[i] = get_row_weight(basis, rows[i]) * get_frequency(basis.matrix, rows[i])
    simd.multiply_transposed(&block, p, scores, products)
    simd.add_scaled(sums.score, 1, products, p)
    simd.compute_gram(&block, get_column(&block, p - 1), weights, products)
    simd.add_scaled(sums.gram, 1, products, p * p)
    for j in range(m):
        simd.subtract_matvec(
            &block, p, directions.vectors + j * p, NULL, get_column(&influences, j)
        )
        if not directions.is_joint:
            sums.moments[j] += simd.sum_squares(get_column(&influences, j), weights, n)
    if directions.is_joint:
        simd.compute_gram(&influences, get_column(&influences, m - 1), weights, products)
        simd.add_scaled(sums.moments, 1, products, m * m)


cdef double symmetrise(double* a, Py_ssize_t p) noexcept nogil:
    """Copy the upper triangle to the lower. Returns the trace."""
    cdef double trace = 0
    cdef Py_ssize_t j, k
    for j in range(p):
        trace += a[j * p + j]
        for k in range(j):
            a[j * p + k] = a[k * p + j]
    return trace


cdef void adjust_by_series(
    const double* gram, Py_ssize_t p, double* v, Workspace work
) noexcept nogil:
    """v = (I - P)**-0.5 @ v by the binomial series, to 13 digits. P's trace must be below 0.9."""
    cdef double* term = allocate(&work, p)
    cdef double* product = allocate(&work, p)
    cdef double tolerance = 1e-28 * simd.dot(v, v, p)
    cdef int k
    memcpy(term, v, p * sizeof(double))
    for k in range(1, 400):
        simd.multiply_rows(gram, p, p, term, product)
        simd.add_scaled(v, 1 - 0.5 / k, product, p)
        simd.affine_clip(product, 1, p, 0, 1 - 0.5 / k, 1e300, term)
        if not simd.dot(term, term, p) > tolerance:
            break


cdef void adjust_by_eigenvectors(
    double* gram, Py_ssize_t p, double* v, const Directions* directions, double* nested,
    double* nested_span, Workspace work,
) noexcept nogil:
    """v = pinv(I - P)**0.5 @ v. Adds each direction's part on P's unit eigenvalues to `nested`,
    and the projector on their eigenvectors to `nested_span`, which may be NULL."""
    cdef double* rows = allocate(&work, p * p)
    cdef double* row
    cdef double eigenvalue, gain, product
    cdef Py_ssize_t j, k, rank = factor_with_pivots(gram, p, 1e-14, rows)
    orthogonalise_rows(rows, rank, p, work)
    for k in range(rank):
        row = rows + k * p
        eigenvalue, gain = simd.dot(row, row, p), 0
        if eigenvalue < 1 - 1e-7:
            gain = 1 / sqrt(1 - eigenvalue)
        else:
            if nested_span != NULL:
                add_outer_product(nested_span, 1, row, p)
            for j in range(directions.count):
                product = simd.dot(row, directions.vectors + j * p, p)
                nested[0 if directions.is_joint else j] += product * product
        if eigenvalue > 1e-14:
            simd.add_scaled(v, (gain - 1) / eigenvalue * simd.dot(row, v, p), row, p)


cdef double reduce_joint_moments(double* moments, Py_ssize_t m) noexcept nogil:
    """The c of one direction whose variance is as variable as the mean entry of this matrix."""
    cdef double trace = symmetrise(moments, m)
    return sqrt((simd.dot(moments, moments, m * m) + trace * trace) / (m * (m + 1)))


cdef void compute_cluster_meat(
    const Basis* basis, const Design* design, const Clustering* clustering, const double* psi,
    bint is_bias_reduced, const Directions* directions, double* meat, double* df, Workspace work,
    double* nested_span=NULL,
) noexcept nogil:
    """meat = sum(v v'). Without bias reduction it has the usual factor, and df is count - 1.

    The projector on each direction that is zero outside one cluster is added to `nested_span`.
    """
    cdef Py_ssize_t first = 0, g, j, n, p = basis.p, m = directions.count
    cdef Py_ssize_t output_count = 1 if directions.is_joint else m
    cdef Py_ssize_t sums_size = p + p * p + (m * m if directions.is_joint else m)
    cdef Py_ssize_t* ends = allocate_indices(&work, clustering.count)
    cdef const Py_ssize_t* rows = sort_by_cluster(design, clustering, ends, &work)
    cdef double* memory = allocate(&work, sums_size)
    cdef ClusterSums sums = ClusterSums(score=memory, gram=memory + p, moments=memory + p + p * p)
    cdef double* adjusted = allocate(&work, p)
    cdef double* nested = allocate(&work, m)
    cdef InfluenceMoments* moments = <InfluenceMoments*>allocate(&work, 4 * m)
    cdef double c, e, total = basis.matrix.total
    cdef double factor = clustering.count / (clustering.count - 1.0) * (total - 1) / (total - p)
    memset(meat, 0, p * p * sizeof(double))
    memset(nested, 0, m * sizeof(double))
    memset(moments, 0, m * sizeof(InfluenceMoments))

    for g in range(clustering.count):
        memset(memory, 0, sums_size * sizeof(double))
        while first < ends[g]:
            if is_cancelled(work):
                return
            n = min(ends[g] - first, <Py_ssize_t>BASIS_BLOCK)
            add_rows(basis, directions, psi, rows + first, n, &sums, work)
            first += n
        memcpy(adjusted, sums.score, p * sizeof(double))
        if symmetrise(sums.gram, p) >= 0.9:
            adjust_by_eigenvectors(sums.gram, p, adjusted, directions, nested, nested_span, work)
        elif is_bias_reduced:
            adjust_by_series(sums.gram, p, adjusted, work)
        if is_bias_reduced:
            add_outer_product(meat, 1, adjusted, p)
        else:
            add_outer_product(meat, factor, sums.score, p)
        for j in range(output_count):
            c = reduce_joint_moments(sums.moments, m) if directions.is_joint else sums.moments[j]
            e = c * c / (1 - min(c, 0.99))
            moments[j].c2, moments[j].e = moments[j].c2 + c * c, moments[j].e + e
            moments[j].e2 += e * e

    for j in range(output_count):
        df[j] = clustering.count - 1
        if nested[j] > MAX_NESTED_FRACTION:
            df[j] = NAN
        elif is_bias_reduced:
            df[j] = max(min(compute_satterthwaite_df(moments + j), df[j]), 1.0)
