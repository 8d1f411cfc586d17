"""One-dimensional projections of a matrix, on which a cluster of outliers may be separated.

Random subsets are rarely clean when there are many columns. The search therefore also starts
from the lowest, highest and most central rows of each projection.
"""

from libc.math cimport fabs, sqrt
from libc.string cimport memcpy

from fastrobust._kernels.primitives.loss_functions cimport HUBER, PSI, Loss
from fastrobust._kernels.primitives.matrix cimport allocate_matrix, allocate_vector, get_column
from fastrobust._kernels.runtime.parallel cimport for_each
from fastrobust._kernels.runtime.random cimport Stream, draw_uniform
from fastrobust._kernels.runtime.workspace cimport allocate
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.location_scale cimport LocationScale, find_location_scale
from fastrobust._kernels.statistics.selection cimport select

# With fewer columns than this, random subsets and the coordinate axes are sufficient.
cdef Py_ssize_t MIN_PURSUIT_COLUMNS = 5
cdef int MAX_PURSUIT_ITERATIONS = 12


cdef inline double* append_projection(Matrix* projections) noexcept nogil:
    projections.n_columns += 1
    return get_column(projections, projections.n_columns - 1)


cdef inline void project_rows(
    const Matrix* matrix, const double* direction, double* out
) noexcept nogil:
    """out = -matrix @ direction"""
    simd.subtract_matvec(matrix, matrix.n_columns, direction, NULL, out)


cdef inline bint normalise_vector(double* v, Py_ssize_t n) noexcept nogil:
    cdef double length = sqrt(simd.dot(v, v, n))
    if length > 0:
        simd.affine_clip(v, 1, n, 0, 1 / length, 1, v)
    return length > 0


cdef Matrix standardise_columns(Workspace* work, const Matrix* matrix) noexcept nogil:
    """The continuous columns, centred, robustly scaled and winsorised."""
    cdef Py_ssize_t j, n = matrix.n_rows
    cdef Matrix out = allocate_matrix(work, n, matrix.n_columns)
    cdef LocationScale location_scale
    cdef double* z
    out.n_columns = 0
    for j in range(matrix.n_columns):
        location_scale = find_location_scale(matrix, get_column(matrix, j), True, work[0])
        z = get_column(&out, out.n_columns)
        simd.affine_clip(
            get_column(matrix, j), 1, n, location_scale.centre, 1 / location_scale.scale, 1000, z
        )
        if 2 * simd.count_within(z, NULL, n, 1e-9) < n:
            simd.affine_clip(z, 1, n, simd.sum_values(z, NULL, n) / n, 1, 2000, z)
            out.n_columns += 1
    return out


cdef void add_axes(Matrix* projections, const Matrix* standardised, Workspace work) noexcept nogil:
    """Add the columns: at most MAX_AXES, with the largest ratios of variance to robust scale."""
    cdef Py_ssize_t j, n = standardised.n_rows, q = standardised.n_columns
    cdef double* spreads = allocate(&work, q)
    cdef double* copy = allocate(&work, q)
    cdef double min_spread = 0
    for j in range(q):
        spreads[j] = copy[j] = simd.sum_squares(get_column(standardised, j), NULL, n)
    if q > MAX_AXES:
        min_spread = select(copy, q, q - MAX_AXES).lower
    for j in range(q):
        if spreads[j] > min_spread:
            memcpy(append_projection(projections), get_column(standardised, j), n * sizeof(double))


cdef void add_principal_components(
    Matrix* projections, const Matrix* standardised, const double* gram, Workspace work
) noexcept nogil:
    """Add the two leading principal components, by power iteration."""
    cdef Py_ssize_t i, j, k, q = standardised.n_columns
    cdef double* directions = allocate(&work, 2 * q)
    cdef double* product = allocate(&work, q)
    cdef double* v
    cdef int _
    for k in range(2):
        v = directions + k * q
        for j in range(q):
            v[j] = 1.0 / (1 + (j + k) % q)
        for _ in range(16):
            for i in range(q):
                product[i] = simd.dot(gram + i * q + i, v + i, q - i)
            for i in range(q - 1):
                simd.add_scaled(product + i + 1, v[i], gram + i * q + i + 1, q - i - 1)
            if k:
                simd.add_scaled(product, -simd.dot(product, directions, q), directions, q)
            normalise_vector(product, q)
            memcpy(v, product, q * sizeof(double))
        project_rows(standardised, v, append_projection(projections))


cdef struct Pursuit:
    const Matrix* whitened
    bint skewness
    double* directions
    double* scores


cdef void pursue_direction(const void* context, Py_ssize_t k, Workspace work) noexcept nogil:
    """Rotate direction k towards high skewness or low kurtosis, and set its score.

    A small cluster causes skewness, and one of nearly half the rows causes low kurtosis. Each
    iteration is the fixed-point step of independent component analysis.
    """
    cdef const Pursuit* pursuit = <const Pursuit*>context
    cdef Py_ssize_t n = pursuit.whitened.n_rows, q = pursuit.whitened.n_columns
    cdef double* direction = pursuit.directions + k * q
    cdef double* u = allocate_vector(&work, n)
    cdef double* next_direction = allocate(&work, q)
    cdef Loss soft_sign = Loss(HUBER, 0.7, 0, 0)
    cdef double cosine, shift = 0, root_n = sqrt(<double>n)
    cdef int _
    for _ in range(MAX_PURSUIT_ITERATIONS):
        project_rows(pursuit.whitened, direction, u)
        if pursuit.skewness:
            simd.affine_clip(u, 1, n, 0, root_n, 3, u)
            simd.multiply(u, u, n)
        else:
            # Below Newton's shift, which converges to high kurtosis as readily as to low.
            shift = 0.9 * simd.count_within(u, NULL, n, soft_sign.tuning / root_n) / root_n
            simd.evaluate_loss(&soft_sign, PSI, u, n, 1 / root_n, u)
        simd.multiply_transposed(pursuit.whitened, q, u, next_direction)
        pursuit.scores[k] = fabs(simd.dot(next_direction, direction, q))
        simd.add_scaled(next_direction, shift, direction, q)
        normalise_vector(next_direction, q)
        cosine = fabs(simd.dot(next_direction, direction, q))
        memcpy(direction, next_direction, q * sizeof(double))
        if cosine > 0.998:
            break


cdef void add_pursued_direction(
    Matrix* projections, const Matrix* whitened, Py_ssize_t seed_count, bint skewness,
    Workspace work,
) noexcept nogil:
    """Add the best direction reached from `seed_count` projections and from some random starts."""
    cdef Py_ssize_t k, n = whitened.n_rows, q = whitened.n_columns, best = 0
    cdef Py_ssize_t n_starts = seed_count + (min(q, <Py_ssize_t>MAX_AXES) if q > 12 else 0)
    cdef Pursuit pursuit = Pursuit(
        whitened, skewness, allocate(&work, n_starts * q), allocate(&work, n_starts)
    )
    cdef Stream stream = 0
    for k in range(seed_count):
        simd.multiply_transposed(
            whitened, q, get_column(projections, k), pursuit.directions + k * q
        )
    for k in range(seed_count * q, n_starts * q):
        pursuit.directions[k] = draw_uniform(&stream) - 0.5
    for k in range(n_starts):
        normalise_vector(pursuit.directions + k * q, q)
    for_each(
        pursue_direction, &pursuit, n_starts, n + q + PADDING_RESERVE,
        8.0 * MAX_PURSUIT_ITERATIONS * n * q, work,
    )
    for k in range(n_starts):
        if pursuit.scores[k] > pursuit.scores[best]:
            best = k
    project_rows(whitened, pursuit.directions + best * q, append_projection(projections))


cdef Matrix compute_projections(
    Workspace* work, const Matrix* matrix, Py_ssize_t* discrete_count
) noexcept nogil:
    """A matrix whose columns are the projections. `matrix` may not have counts.

    `discrete_count` receives the number of columns that are ignored because most rows are tied.
    """
    cdef Matrix projections = allocate_matrix(work, matrix.n_rows, MAX_PROJECTIONS)
    cdef Workspace rest = work[0]
    cdef Matrix standardised = standardise_columns(&rest, matrix)
    cdef Py_ssize_t seed_count, q = standardised.n_columns
    cdef double* gram = allocate(&rest, q * q)
    projections.n_columns, discrete_count[0] = 0, matrix.n_columns - q
    add_axes(&projections, &standardised, rest)
    if q < 2:
        return projections
    simd.compute_gram(&standardised, get_column(&standardised, q - 1), NULL, gram)
    add_principal_components(&projections, &standardised, gram, rest)
    seed_count = projections.n_columns
    simd.compute_row_squares(&standardised, append_projection(&projections))
    if q >= MIN_PURSUIT_COLUMNS:
        simd.factor_cholesky(gram, q, q, 0)
        simd.solve_upper_right(&standardised, q, gram, q, &standardised)
        simd.compute_row_squares(&standardised, append_projection(&projections))
        add_pursued_direction(&projections, &standardised, seed_count, True, rest)
        add_pursued_direction(&projections, &standardised, seed_count, False, rest)
    return projections
