"""Graduated optimisation for LTS: gradient steps on the trimmed sum with an ever sharper cutoff.

The steps are in the metric of the first Gram matrix, with the lengths of Barzilai and Borwein, and
their number is fixed. As they shorten, only a band of rows around the cutoff can still cross it.
The rows below the band are then replaced by their Gram matrix, and those above it are dropped.
"""

from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from fastrobust._kernels.primitives.matrix cimport (
    allocate_matrix, allocate_vector, gather_rows, get_matrix_size, get_response,
)
from fastrobust._kernels.runtime.workspace cimport (
    PADDING_RESERVE, allocate, is_cancelled, pad_length,
)
from fastrobust._kernels.search.multistart cimport count_covered_rows
from fastrobust._kernels.search.subset cimport compute_soft_weights, sum_trimmed_squares
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.least_squares cimport compute_residuals
from fastrobust._kernels.statistics.selection cimport select_magnitude

# Below this, relative to the spread of y, the inner rows' sum of squares is lost to cancellation.
cdef double MIN_BAND_CUTOFF = 1e-4

cdef enum:
    COARSE_STEP_COUNT = 7
    FINE_STEP_COUNT = 32
    BAND_RATIO = 3  # the minimum ratio of the current rows to those of a new band
    MAX_BAND_ROWS = 16384
    MIN_BAND_ROWS = 256

cdef struct Annealing:
    Matrix matrix       # the current band, or all rows
    double h            # the covered rows among those
    double* inner_gram  # of the rows below the band, symmetric
    double* coef        # followed by -1
    double* residuals
    double cutoff


cdef bint narrow_band(Annealing* state, double relative_width, Workspace* work) noexcept nogil:
    """Restrict state.matrix to the rows near the cutoff. Return False if they are too many."""
    cdef const Matrix* matrix = &state.matrix
    cdef Py_ssize_t j, k, n = matrix.n_rows, q = matrix.n_columns
    cdef double low = state.cutoff * (1 - relative_width)
    cdef double high = state.cutoff * (1 + relative_width)
    cdef Py_ssize_t size = <Py_ssize_t>(
        simd.count_within(state.residuals, NULL, n, high)
        - simd.count_within(state.residuals, NULL, n, low)
    )
    if not MIN_BAND_ROWS <= size <= min(n // BAND_RATIO, <Py_ssize_t>MAX_BAND_ROWS):
        return False
    cdef Matrix band = allocate_matrix(work, size, q)
    cdef double* counts = allocate_vector(work, size)
    cdef Workspace scratch = work[0]
    cdef double* weights = allocate_vector(&scratch, n)
    cdef double* gram = allocate(&scratch, q * q)
    cdef Py_ssize_t* rows = <Py_ssize_t*>weights

    simd.mark_within(state.residuals, n, low, weights)
    simd.multiply(weights, matrix.counts, n)
    state.h -= simd.sum_values(weights, NULL, n)
    simd.compute_gram(matrix, get_response(matrix), weights, gram)
    for j in range(q):
        for k in range(q):
            state.inner_gram[j * q + k] += gram[min(j, k) * q + max(j, k)]

    simd.find_band(state.residuals, n, low, high, rows)
    gather_rows(matrix, rows, size, &band)
    if matrix.counts != NULL:
        for j in range(size):
            counts[j] = matrix.counts[rows[j]]
        band.counts, band.total = counts, simd.sum_values(counts, NULL, size)
    state.matrix = band
    return True


cdef double evaluate_fit(Annealing* state, double* inner_products, Workspace work) noexcept nogil:
    """Set the residuals and the cutoff, and return the trimmed sum, or for a band an upper bound.

    `inner_products` receives -[X, y].T @ r over the rows below the band.
    """
    cdef const Matrix* matrix = &state.matrix
    cdef Py_ssize_t q = matrix.n_columns
    compute_residuals(matrix, state.coef, state.residuals)
    state.cutoff = select_magnitude(matrix, state.residuals, state.h, state.cutoff, work).lower
    simd.multiply_rows(state.inner_gram, q, q, state.coef, inner_products)
    return simd.dot(inner_products, state.coef, q) + sum_trimmed_squares(
        matrix, state.residuals, state.h, state.cutoff
    )


cdef void anneal_lts(
    const Criterion* criterion, const Matrix* matrix, Candidate* candidate, bint is_coarse,
    Workspace work,
) noexcept nogil:
    """`candidate` receives the best iterate."""
    cdef Py_ssize_t n = matrix.n_rows, q = matrix.n_columns, p = q - 1
    cdef Annealing state = Annealing(
        matrix=matrix[0], h=count_covered_rows(criterion, matrix),
        inner_gram=allocate(&work, q * q), coef=allocate(&work, q),
        residuals=allocate_vector(&work, n), cutoff=candidate.scale_hint,
    )
    cdef double* weights = allocate_vector(&work, n)
    cdef double* factor = allocate(&work, q * q)
    cdef double* gradient = allocate(&work, p)
    cdef double* previous_gradient = allocate(&work, p)
    cdef double* inner_products = allocate(&work, q)
    cdef double decrease, sum_squares, length = 3, smoothing = 0.5 if is_coarse else 0.25
    cdef int step
    memset(state.inner_gram, 0, q * q * sizeof(double))
    memcpy(state.coef, candidate.parameters, p * sizeof(double))
    state.coef[p] = -1
    cdef double min_squares = evaluate_fit(&state, inner_products, work)
    for step in range(COARSE_STEP_COUNT if is_coarse else FINE_STEP_COUNT):
        if not state.cutoff > 1e-9 or is_cancelled(work):
            break
        if step and not is_coarse and state.cutoff > MIN_BAND_CUTOFF:
            # The second term is about 2.5 times the remaining change in a typical residual.
            if narrow_band(&state, smoothing + 12 * sqrt(smoothing * q / n), &work):
                evaluate_fit(&state, inner_products, work)
        compute_soft_weights(&state.matrix, state.residuals, state.cutoff, smoothing, weights)
        if step == 0:
            simd.compute_gram(matrix, state.residuals, weights, factor)
            simd.factor_cholesky(factor, p, q, 1)
        # The zeros that pad the residuals clear what a longer band left in `weights`.
        simd.multiply(weights, state.residuals, pad_length(state.matrix.n_rows))
        simd.multiply_transposed(&state.matrix, p, weights, gradient)
        simd.add_scaled(gradient, -1, inner_products, p)
        simd.solve_lower(factor, p, q, gradient)
        if step:
            decrease = 1 - simd.dot(gradient, previous_gradient, p) / simd.dot(
                previous_gradient, previous_gradient, p
            )
            length = max(length / decrease, 1.0) if 16 * decrease > length else 16
        memcpy(previous_gradient, gradient, p * sizeof(double))
        simd.solve_upper(factor, p, q, gradient)
        simd.add_scaled(state.coef, length, gradient, p)
        sum_squares = evaluate_fit(&state, inner_products, work)
        if sum_squares < min_squares:
            min_squares, candidate.scale_hint = sum_squares, state.cutoff
            memcpy(candidate.parameters, state.coef, p * sizeof(double))
        smoothing *= 0.89


cdef Py_ssize_t get_annealing_size(Py_ssize_t n, Py_ssize_t q) noexcept nogil:
    cdef Py_ssize_t size = 4 * n + q * (3 * q + 4) + PADDING_RESERVE
    cdef Py_ssize_t row_count = min(n // BAND_RATIO, <Py_ssize_t>MAX_BAND_ROWS)
    while row_count >= MIN_BAND_ROWS:
        size, row_count = size + get_matrix_size(row_count, q + 1), row_count // BAND_RATIO
    return size
