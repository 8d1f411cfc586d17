"""The scores of the estimators that have a loss function."""

from libc.math cimport sqrt

from fastrobust._kernels.primitives.loss_functions cimport BISQUARE, DPSI, PSI, WEIGHT
from fastrobust._kernels.primitives.matrix cimport allocate_vector
from fastrobust._kernels.simd cimport inference_loops, loops as simd


cdef inline double sum_weights(const ScoreInput* rows) noexcept nogil:
    if rows.weights == NULL:
        return rows.matrix.total
    return simd.sum_values(rows.weights, rows.matrix.counts, rows.matrix.n_rows)


cdef double estimate_leverage_rejection(
    const Loss* loss, const ScoreInput* rows, Workspace work
) noexcept nogil:
    """From 0 to 1: how much less weight the loss gives to rows of high leverage than to others."""
    cdef const Matrix* matrix = rows.matrix
    cdef Py_ssize_t n = matrix.n_rows
    cdef double* distances = allocate_vector(&work, n)
    cdef double* weights = allocate_vector(&work, n)
    simd.evaluate_loss(loss, WEIGHT, rows.u, n, 1, weights)
    simd.affine_clip(rows.distances, 1, n, 0, 1, 1, distances)
    simd.multiply(distances, matrix.counts, n)
    cdef double ratio = (
        simd.dot(distances, weights, n) / simd.sum_values(distances, NULL, n)
        * matrix.total / simd.sum_values(weights, matrix.counts, n)
    )
    return min(max((1 - ratio) / 0.25, 0.0), 1.0)


cdef void compute_deleted_slopes(
    const Loss* loss, const ScoreInput* rows, double* slopes, Workspace work
) noexcept nogil:
    """psi' at residuals that are enlarged by what each row has absorbed.

    A row of high leverage pulls the fit towards itself, so its own psi' overstates the curvature
    that other samples would have. That matters most where the variance grows with the leverage,
    which shows in the weights. The constants come from simulations of coverage.
    """
    cdef Py_ssize_t n = rows.matrix.n_rows
    cdef double mean_leverage = (rows.matrix.n_columns - 1) / rows.matrix.total
    inference_loops.enlarge_residuals(
        rows.u, rows.distances, rows.weights, n, 0.3,
        8 * estimate_leverage_rejection(loss, rows, work), 2 * mean_leverage, slopes,
    )
    simd.evaluate_loss(loss, DPSI, slopes, n, 1, slopes)


cdef void compute_loss_scores(
    const Loss* loss, const ScoreInput* rows, Scores* scores, Workspace work
) noexcept nogil:
    cdef Py_ssize_t n = rows.matrix.n_rows
    simd.evaluate_loss(loss, PSI, rows.u, n, 1, scores.psi)
    if rows.distances == NULL:
        simd.evaluate_loss(loss, DPSI, rows.u, n, 1, scores.slopes)
        return
    compute_deleted_slopes(loss, rows, scores.slopes, work)
    bound_slopes(rows, scores)


cdef void bound_slopes(const ScoreInput* rows, Scores* scores) noexcept nogil:
    cdef Py_ssize_t n = rows.matrix.n_rows
    cdef double mean_slope = (
        simd.sum_values(scores.slopes, rows.matrix.counts, n) / sum_weights(rows)
    )
    inference_loops.pool_slopes(rows.distances, rows.weights, n, mean_slope, 0, scores.slopes)


cdef void smooth_slopes(
    double tuning, double pooling, const ScoreInput* rows, Scores* scores, Workspace work
) noexcept nogil:
    """Redistribute the sum of the slopes in proportion to a bisquare's psi'.

    For an estimator whose own psi' is too irregular to show how the curvature varies with x. A
    fraction pooling * sqrt(p / n) of each slope is then replaced by the mean slope.
    """
    cdef const Matrix* matrix = rows.matrix
    cdef Py_ssize_t n = matrix.n_rows
    cdef Loss loss = Loss(BISQUARE, tuning, 0, 0)
    cdef double total = simd.sum_values(scores.slopes, matrix.counts, n)
    simd.evaluate_loss(&loss, DPSI, rows.u, n, 1, scores.slopes)
    cdef double smooth_total = simd.sum_values(scores.slopes, matrix.counts, n)
    cdef double fraction = min(pooling * sqrt((matrix.n_columns - 1) / matrix.total), 1.0)
    compute_deleted_slopes(&loss, rows, scores.slopes, work)
    if smooth_total > 0.1 * total:
        simd.affine_clip(scores.slopes, 1, n, 0, total / smooth_total, 10, scores.slopes)
    else:
        fraction = 1
    inference_loops.pool_slopes(
        rows.distances, rows.weights, n, total / sum_weights(rows), fraction, scores.slopes
    )
