"""Sandwich covariances inv(A) @ B @ inv(A), in whitened coordinates.

The bread A is sum(slope * z z'). The meat B estimates the covariance of sum(psi * z).
"""

from libc.math cimport INFINITY, NAN, isnan
from libc.string cimport memcpy, memset

from fastrobust._kernels.inference.basis cimport (
    add_outer_product, compute_row_df, find_small_levels, sum_whitened_products,
)
from fastrobust._kernels.inference.clusters cimport compute_cluster_meat
from fastrobust._kernels.inference.request cimport (
    CR2, HAC, HC2, HC3, is_clustered, is_leverage_corrected,
)
from fastrobust._kernels.inference.serial cimport compute_hac_meat
from fastrobust._kernels.inference.two_way cimport combine_two_way_meats
from fastrobust._kernels.primitives.matrix cimport Matrix, allocate_vector
from fastrobust._kernels.runtime.workspace cimport allocate
from fastrobust._kernels.simd cimport inference_loops, loops as simd


cdef inline double compute_quadratic_form(
    const double* a, const double* v, Py_ssize_t p, double* scratch
) noexcept nogil:
    simd.multiply_rows(a, p, p, v, scratch)
    return simd.dot(v, scratch, p)


cdef bint is_above(const double* a, Py_ssize_t p, double bound, Workspace work) noexcept nogil:
    """Whether every eigenvalue of the symmetric `a` exceeds `bound`."""
    cdef double* shifted = allocate(&work, p * p)
    cdef Py_ssize_t j
    memcpy(shifted, a, p * p * sizeof(double))
    for j in range(p):
        shifted[j * p + j] -= bound
    return not simd.factor_cholesky(shifted, p, p, 0)


cdef inline double sum_row_weights(const Basis* basis) noexcept nogil:
    if basis.weights == NULL:
        return basis.matrix.total
    return simd.sum_values(basis.weights, basis.matrix.counts, basis.matrix.n_rows)


cdef bint factor_bread(
    const Basis* basis, Scores* scores, const Directions* levels, bint is_regularised,
    double* bread, Workspace work,
) noexcept nogil:
    """False if A is not positive definite. Regularising first moves it towards its mean.

    Along the small levels, A is set to its mean.
    """
    cdef Py_ssize_t j, p = basis.p
    cdef double mean_slope = (
        simd.sum_values(scores.slopes, basis.matrix.counts, basis.matrix.n_rows)
        / sum_row_weights(basis)
    )
    cdef double* scratch = allocate(&work, p)
    cdef double* level
    cdef int _
    sum_whitened_products(basis, scores.slopes, bread, work)
    for j in range(levels.count):
        level = levels.vectors + j * p
        add_outer_product(
            bread, mean_slope - compute_quadratic_form(bread, level, p, scratch), level, p
        )
    for _ in range(50 if is_regularised and mean_slope > 0 else 0):
        if is_above(bread, p, 0.05 * mean_slope, work):
            break
        simd.affine_clip(bread, 1, p * p, 0, 0.9, 1e300, bread)
        for j in range(p):
            bread[j * p + j] += 0.1 * mean_slope
    return not simd.factor_cholesky(bread, p, p, 0)


cdef void compute_row_meat(
    const Basis* basis, const CovarianceRequest* request, const double* distances,
    const Scores* scores, const Directions* levels, Directions* directions, double* meat,
    double* df, Workspace work,
) noexcept nogil:
    """HC2 and HC3. The scores of one or two rows cannot estimate the variance of their own level,
    so there it is at least the pooled variance, and it costs no degrees of freedom."""
    cdef const Matrix* matrix = basis.matrix
    cdef Py_ssize_t j, k, n = matrix.n_rows, p = basis.p
    cdef double* factors = allocate_vector(&work, n)
    cdef double* variances = allocate_vector(&work, n)
    cdef double* scratch = allocate(&work, p)
    cdef double* level
    cdef double* direction
    cdef double pooled = scores.known_spread * scores.known_spread
    inference_loops.compute_variance_factors(distances, basis.weights, n, factors)
    if pooled:
        for j in range(n):
            variances[j] = pooled
    else:
        pooled = simd.sum_squares(scores.psi, matrix.counts, n) / sum_row_weights(basis)
        pooled *= matrix.total / (matrix.total - p)
        memcpy(variances, factors, n * sizeof(double))
        simd.multiply(variances, scores.psi, n)
        simd.multiply(variances, scores.psi, n)
    if request.kind == HC3:
        simd.multiply(variances, factors, n)
    sum_whitened_products(basis, variances, meat, work)

    for k in range(levels.count):
        level = levels.vectors + k * p
        add_outer_product(
            meat, max(pooled - compute_quadratic_form(meat, level, p, scratch), 0.0), level, p
        )
        for j in range(directions.count):
            direction = directions.vectors + j * p
            simd.add_scaled(direction, -simd.dot(direction, level, p), level, p)
    compute_row_df(basis, directions, factors, df, work)
    # With a known meat only the bread is estimated. The factor comes from simulation.
    for j in range((1 if directions.is_joint else directions.count) if scores.known_spread else 0):
        df[j] = min(1 + 2.5 * (df[j] - 1), matrix.total - p)


cdef void compute_multiway_meat(
    const Basis* basis, const Design* design, const CovarianceRequest* request, const double* psi,
    const Directions* directions, const double* bread, double* meat, double* df, Workspace work,
) noexcept nogil:
    """For two clusterings, B1 + B2 - B12 on the subspace where that is a valid covariance."""
    cdef Py_ssize_t j, p = basis.p
    cdef double* other_meat = allocate(&work, p * p)
    cdef double* other_df = allocate(&work, directions.count)
    cdef double* nested_span = NULL
    cdef int k
    if request.clustering_count > 1:
        nested_span = <double*>memset(allocate(&work, p * p), 0, p * p * sizeof(double))
    for k in range(request.clustering_count):
        compute_cluster_meat(
            basis, design, request.clusterings + k, psi, request.kind == CR2, directions,
            other_meat if k else meat, other_df if k else df, work,
            nested_span if k < 2 else NULL,
        )
        if k == 1:
            simd.add_scaled(meat, 1, other_meat, p * p)
            for j in range(1 if directions.is_joint else directions.count):
                df[j] = NAN if isnan(df[j] + other_df[j]) else min(df[j], other_df[j])
        elif k == 2:
            simd.affine_clip(other_meat, 1, p * p, 0, -1, INFINITY, other_meat)
            simd.add_scaled(other_meat, 1, meat, p * p)
            if is_above(other_meat, p, 0, work):
                memcpy(meat, other_meat, p * p * sizeof(double))
            else:
                combine_two_way_meats(meat, other_meat, nested_span, bread, p, work)


cdef bint compute_sandwich(
    const Basis* basis, const Design* design, const CovarianceRequest* request,
    const double* distances, Scores* scores, Directions* directions, double* factor, double* df,
    Workspace work,
) noexcept nogil:
    """Write F.T to `factor`, where F @ F.T is the covariance. False if there is none.

    It overwrites the slopes and the directions. `df` must hold n - p on entry.
    """
    cdef Py_ssize_t j, n = basis.matrix.n_rows, p = basis.p
    cdef double* bread = allocate(&work, p * p)
    cdef double* meat = factor
    cdef double* row
    cdef Directions levels = Directions(vectors=NULL, count=0, is_joint=True)
    if request.kind in (HC2, HC3):
        levels.vectors = allocate(&work, p * p)
        levels.count = find_small_levels(basis, distances, levels.vectors, work)
    if not factor_bread(basis, scores, &levels, is_leverage_corrected(request.kind), bread, work):
        return False
    if request.kind in (HC2, HC3):
        compute_row_meat(basis, request, distances, scores, &levels, directions, meat, df, work)
    elif is_clustered(request.kind):
        compute_multiway_meat(basis, design, request, scores.psi, directions, bread, meat, df, work)
    elif request.kind == HAC:
        compute_hac_meat(basis, scores.psi, request.lags, meat, work)
        # The chi-square with the variance of a Bartlett estimate.
        for j in range(1 if directions.is_joint else directions.count):
            df[j] = min(1.5 * basis.matrix.total / (request.lags + 1), df[j])
    else:
        memcpy(scores.slopes, scores.psi, n * sizeof(double))
        simd.multiply(scores.slopes, scores.psi, n)
        sum_whitened_products(basis, scores.slopes, meat, work)
        if scores.psi_means != NULL:
            row = allocate(&work, p)
            simd.multiply(scores.psi_means, basis.matrix.counts, n)
            simd.multiply_transposed(basis.matrix, p, scores.psi_means, row)
            simd.solve_lower(basis.factor, p, p + 1, row)
            add_outer_product(meat, -1 / basis.matrix.total, row, p)

    simd.factor_cholesky(meat, p, p, 0)
    for j in range(p):
        row = factor + j * p
        memset(row, 0, j * sizeof(double))
        row[j] = 1 / row[j] if row[j] else 0
        simd.solve_lower(bread, p, p, row)
        simd.solve_upper(bread, p, p, row)
    return True
