"""The covariance of a linear fit's coefficients: the entry point for every driver.

A covariance C is returned as a factor F with C = F @ F.T, because x @ C @ x cancels
catastrophically for predictors such as timestamps, and x @ F does not.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport NAN, fabs, isnan, sqrt
from libc.string cimport memcpy, memset

from fastrobust._kernels.design.loading cimport (
    MIN_FLOAT32_GRAM_COLUMNS, convert_from_input_units, convert_to_input_units,
)
from fastrobust._kernels.design.model cimport (
    BAD_ARGUMENT, CANCELLED, OK, STANDARD_CONDITIONING, WRONG_MODEL,
)
from fastrobust._kernels.inference.basis cimport (
    BASIS_BLOCK, Directions, compute_distances, create_basis, orthonormalise_row,
)
from fastrobust._kernels.inference.clusters cimport get_cluster_size
from fastrobust._kernels.inference.request cimport (
    CR2, HUBER_CORRECTED, MODEL, PLAIN, UNSCALED, count_df_values, is_clustered,
    is_leverage_corrected,
)
from fastrobust._kernels.inference.sandwich cimport compute_sandwich
from fastrobust._kernels.inference.scores cimport ScoreInput
from fastrobust._kernels.primitives.loss_functions cimport WEIGHT
from fastrobust._kernels.primitives.matrix cimport (
    allocate_vector, gather_vector, get_frequency, get_matrix_size,
)
from fastrobust._kernels.regression.descriptor cimport count_coefficients
from fastrobust._kernels.regression.linear cimport get_conditioning
from fastrobust._kernels.regression.registry cimport get_estimator
from fastrobust._kernels.regression.report cimport rescale_clipped_coefficients
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, allocate, is_cancelled
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.least_squares cimport compute_residuals


cdef double* gather_input_rows(
    const Design* design, const double* values, Workspace* work
) noexcept nogil:
    """A padded copy of the values of the rows that have weight."""
    cdef Py_ssize_t n = design.matrix.n_rows
    if design.rows != NULL:
        return gather_vector(work, values, design.rows, n)
    return <double*>memcpy(allocate_vector(work, n), values, n * sizeof(double))


cdef double* standardise_residuals(
    const Design* design, const FitState* fit, double scale, Workspace* work
) noexcept nogil:
    """sqrt(weight) * residual / scale. Without stored residuals, the response must be loaded."""
    cdef Py_ssize_t n = design.matrix.n_rows
    cdef double factor = design.weight_unit / scale
    cdef double* coef
    cdef double* u
    if fit.residuals == NULL:
        u, coef = allocate_vector(work, n), allocate(work, design.p)
        convert_from_input_units(design, fit.coef, coef)
        compute_residuals(&design.matrix, coef, u)
        factor *= design.unit[design.p]
    else:
        u = gather_input_rows(design, fit.residuals, work)
        simd.multiply(u, design.sqrt_weights, n)
    simd.affine_clip(u, 1, n, 0, min(factor, 1e308), 1e305, u)
    return u


cdef ScoreInput load_rows(
    const Method* method, const Design* design, const FitState* fit, const FitState* initial,
    Workspace* work,
) noexcept nogil:
    cdef Py_ssize_t j, n = design.matrix.n_rows
    cdef double* weights
    cdef ScoreInput rows
    memset(&rows, 0, sizeof(ScoreInput))
    rows.matrix, rows.bandwidth = &design.matrix, fit.bandwidth / fit.scale
    rows.u = standardise_residuals(design, fit, fit.scale, work)
    rows.zero_tolerance = 1e-9
    for j in range(design.p if fit.residuals == NULL else 0):
        rows.zero_tolerance += (
            8 * DBL_EPSILON * fabs(fit.coef[j] * design.centre[j]) * design.weight_unit / fit.scale
        )
    if get_estimator(method.estimator).rejects_rows(method):
        if fit.robust_weights != NULL:
            rows.weights = gather_input_rows(design, fit.robust_weights, work)
        else:
            rows.weights = weights = allocate_vector(work, n)
            simd.evaluate_loss(&method.loss, WEIGHT, rows.u, n, 1, weights)
    if initial != NULL:
        rows.initial_u = standardise_residuals(design, initial, fit.scale, work)
        rows.initial_weights = gather_input_rows(design, initial.robust_weights, work)
        rows.initial_scale = initial.scale / fit.scale
    return rows


cdef void compute_input_transform(
    const Design* design, const Data* data, const Basis* basis, double scale, double* out,
    Workspace work,
) noexcept nogil:
    """Row k of `out` is the change in the caller's coefficients for one scale of whitened z[k]."""
    cdef Py_ssize_t k, p = design.p
    cdef double* coef = allocate(&work, p)
    cdef Design linear_part = design[0]
    linear_part.centre = <double*>memcpy(allocate(&work, p + 1), design.centre, p * sizeof(double))
    linear_part.unit = <double*>memcpy(allocate(&work, p + 1), design.unit, p * sizeof(double))
    linear_part.centre[p], linear_part.unit[p] = 0, scale / design.weight_unit
    for k in range(p):
        memset(coef, 0, p * sizeof(double))
        coef[k] = 1
        simd.solve_upper(basis.factor, p, p + 1, coef)
        convert_to_input_units(&linear_part, coef, out + k * p)
        rescale_clipped_coefficients(&linear_part, data, out + k * p)


cdef Directions whiten_contrasts(
    const CovarianceRequest* request, const double* transform, Py_ssize_t p, Workspace* work
) noexcept nogil:
    cdef Py_ssize_t j, k, m = p if request.contrasts == NULL else request.contrast_count
    cdef double* vectors = allocate(work, m * p)
    for j in range(m):
        if request.contrasts == NULL:
            for k in range(p):
                vectors[j * p + k] = transform[k * p + j]
        else:
            simd.multiply_rows(transform, p, p, request.contrasts + j * p, vectors + j * p)
        if request.is_joint:
            orthonormalise_row(vectors, j, p)
        else:
            orthonormalise_row(vectors + j * p, 0, p)
    return Directions(vectors=vectors, count=m, is_joint=request.is_joint)


cdef void summarise_scores(
    const Matrix* matrix, const Scores* scores, CovarianceResult* out
) noexcept nogil:
    cdef Py_ssize_t n = matrix.n_rows, p = matrix.n_columns - 1
    out.mean_slope = simd.sum_values(scores.slopes, matrix.counts, n) / matrix.total
    out.psi_variance = scores.known_spread * scores.known_spread
    if not scores.known_spread:
        out.psi_variance = simd.sum_squares(scores.psi, matrix.counts, n) / (matrix.total - p)
    if out.psi != NULL:
        memcpy(out.psi, scores.psi, n * sizeof(double))


cdef double compute_pooled_spread(
    const Basis* basis, CovarianceKind kind, Scores* scores, const CovarianceResult* summary
) noexcept nogil:
    """The standard error of a whitened coefficient under equal variances, or NaN."""
    cdef const Matrix* matrix = basis.matrix
    cdef Py_ssize_t n = matrix.n_rows
    cdef double slope = summary.mean_slope, total = matrix.total
    cdef double spread = sqrt(summary.psi_variance) / slope if slope > 0 else NAN
    if kind != PLAIN and not scores.known_spread:  # Huber's correction
        simd.affine_clip(scores.slopes, 1, n, slope, 1 / slope, 1e150, scores.slopes)
        spread *= 1 + basis.p * simd.sum_squares(scores.slopes, matrix.counts, n) / (
            total * (total - 1)
        )
    if basis.weights != NULL:
        spread *= sqrt(simd.sum_values(basis.weights, matrix.counts, n) / total)
    return spread


cdef void inflate_location(
    const Basis* basis, double inflation, double* transform, Workspace work
) noexcept nogil:
    """Stretch the transform along the whitened direction that adds a constant to the fit."""
    cdef const Matrix* matrix = basis.matrix
    cdef Py_ssize_t i, k, p = basis.p
    cdef double* counts = allocate_vector(&work, matrix.n_rows)
    cdef double* direction = allocate(&work, p)
    cdef double* shift = allocate(&work, p)
    for i in range(matrix.n_rows):
        counts[i] = get_frequency(matrix, i) / sqrt(matrix.total)
    simd.multiply_transposed(matrix, p, counts, direction)
    simd.solve_lower(basis.factor, p, p + 1, direction)
    memset(shift, 0, p * sizeof(double))
    for k in range(p):
        simd.add_scaled(shift, direction[k], transform + k * p, p)
    for k in range(p):
        simd.add_scaled(transform + k * p, (inflation - 1) * direction[k], shift, p)


cdef void report_factor(
    const double* transform, const double* whitened, double multiplier, Py_ssize_t p,
    CovarianceResult* out, Workspace work,
) noexcept nogil:
    """out.factor = multiplier * transform.T @ whitened.T, where NULL stands for the identity."""
    cdef double* column = allocate(&work, p)
    cdef double* row
    cdef double size
    cdef Py_ssize_t j, k
    for j in range(p):
        row = out.factor + j * p
        for k in range(p):
            column[k] = multiplier * transform[k * p + j]
        if whitened == NULL:
            memcpy(row, column, p * sizeof(double))
        else:
            simd.multiply_rows(whitened, p, p, column, row)
        size = simd.find_max_magnitude(row, p) + 1e-300  # its square may overflow or underflow
        simd.affine_clip(row, 1, p, 0, 1 / size, 1, column)
        out.standard_errors[j] = size * sqrt(simd.dot(column, column, p))


cdef void clear_covariance(CovarianceResult* out, Py_ssize_t p, double value) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(p * p):
        out.factor[j] = value
    for j in range(p):
        out.standard_errors[j] = value
    out.mean_slope = out.psi_variance = NAN


cdef bint has_rows_off_plane(
    const Design* design, const FitState* fit, Workspace work
) noexcept nogil:
    """Whether an exact fit, whose robust weights must be given, has rejected some rows."""
    cdef Py_ssize_t n = design.matrix.n_rows
    return simd.count_within(gather_input_rows(design, fit.robust_weights, &work), NULL, n, 0) > 0


cdef Status compute_covariance(
    const Method* method, const Design* design, const Data* data, const FitState* fit,
    const FitState* initial, const CovarianceRequest* request, CovarianceResult* out,
    Workspace work,
) noexcept nogil:
    """The covariance of a fit to a loaded design. `initial` is NULL but for reweighted LTS.

    Returns WRONG_MODEL if the method has no formula, and BAD_ARGUMENT if the kind does not apply
    to it. The results are NaN if this fit has no covariance. Those of an exact fit are 0, or NaN
    if some rows are off its plane.
    """
    cdef Py_ssize_t j, n = design.matrix.n_rows, p = design.p
    cdef CovarianceKind kind = request.kind
    cdef double total = design.matrix.total
    clear_covariance(out, p, NAN)
    for j in range(count_df_values(request, p)):
        out.df[j] = total - p
    if not fit.scale > 0:
        if fit.scale == 0 and not has_rows_off_plane(design, fit, work):
            clear_covariance(out, p, 0)
        return OK

    if get_estimator(method.estimator).compute_scores == NULL and kind != UNSCALED:
        return WRONG_MODEL
    cdef ScoreInput rows = load_rows(method, design, fit, initial, &work)
    rows.kind = kind
    if get_estimator(method.estimator).prepare_scores != NULL:
        get_estimator(method.estimator).prepare_scores(method, design, data, fit, &rows, &work)
    cdef const double* weights = NULL if kind in (HUBER_CORRECTED, PLAIN) else rows.weights
    cdef Basis basis
    if weights == NULL and p < MIN_FLOAT32_GRAM_COLUMNS and (
        get_conditioning(method) == STANDARD_CONDITIONING
    ):
        basis = Basis(matrix=&design.matrix, p=p, weights=NULL, factor=design.factor)
    elif not create_basis(&basis, &design.matrix, weights, &work):
        return CANCELLED if is_cancelled(work) else OK
    cdef double* transform = allocate(&work, p * p)
    compute_input_transform(design, data, &basis, fit.scale, transform, work)
    if kind == UNSCALED:
        report_factor(transform, NULL, 1, p, out, work)
        return OK

    cdef double* distances = NULL
    if is_leverage_corrected(kind):
        rows.distances = distances = allocate_vector(&work, n)
        compute_distances(&basis, distances, work)
    if is_cancelled(work):
        return CANCELLED
    cdef Scores scores = Scores(
        psi=allocate_vector(&work, n), slopes=allocate_vector(&work, n), psi_means=NULL,
        known_spread=0, inflation=1, location_inflation=1, depends_on_x=False,
    )
    cdef Status status = get_estimator(method.estimator).compute_scores(
        method, &rows, &scores, work
    )
    if status != OK:
        return status
    summarise_scores(&design.matrix, &scores, out)
    if scores.location_inflation != 1:
        inflate_location(&basis, scores.location_inflation, transform, work)
    if scores.depends_on_x and kind in (HUBER_CORRECTED, PLAIN):
        return BAD_ARGUMENT
    if kind in (MODEL, HUBER_CORRECTED, PLAIN) and not scores.depends_on_x:
        report_factor(
            transform, NULL, compute_pooled_spread(&basis, kind, &scores, out), p, out, work
        )
        return OK

    cdef Directions directions = whiten_contrasts(request, transform, p, &work)
    cdef double* whitened = allocate(&work, p * p)
    if kind == MODEL:
        scores.inflation *= (total + 1) / (total - p)
    if compute_sandwich(
        &basis, design, request, distances, &scores, &directions, whitened, out.df, work
    ):
        report_factor(transform, whitened, scores.inflation, p, out, work)
    for j in range(p if kind == CR2 and request.contrasts == NULL else 0):
        if isnan(out.df[j]):
            out.standard_errors[j] = NAN
    return CANCELLED if is_cancelled(work) else OK


cdef Py_ssize_t get_covariance_size(
    const Data* data, const CovarianceRequest* request
) noexcept nogil:
    """The doubles of workspace that `compute_covariance` needs."""
    cdef Py_ssize_t n = data.n_rows, p = count_coefficients(data)
    cdef Py_ssize_t m = p if request.contrasts == NULL else request.contrast_count
    cdef Py_ssize_t scratch_size = max(
        7 * n + get_matrix_size(BASIS_BLOCK, p + 1) + 5 * (p + 2) * (p + 2) + m * (p + 4) + 1024,
        get_cluster_size(n, p, m) + p * p + m if is_clustered(request.kind) else 0,
    )
    return 11 * n + 4 * (p + 1) * (p + 1) + m * p + scratch_size + 2 * PADDING_RESERVE
