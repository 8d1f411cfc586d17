"""The data of one bootstrap replicate."""

from libc.string cimport memset

from fastrobust._kernels.primitives.matrix cimport (
    allocate_matrix, allocate_vector, gather_rows, gather_vector, get_response,
)
from fastrobust._kernels.runtime.distributions cimport (
    binomial_t, bitgen_t, create_bit_generator, random_binomial,
)
from fastrobust._kernels.runtime.random cimport draw_below, draw_uniform
from fastrobust._kernels.runtime.workspace cimport allocate, allocate_indices
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.least_squares cimport compute_null_vector


cdef void draw_response(
    const ResponseModel* model, Clusters clusters, Py_ssize_t n, Stream stream, double* y,
    Workspace work,
) noexcept nogil:
    cdef double* draws = allocate(&work, clusters.size)
    cdef Py_ssize_t i
    for i in range(clusters.size):
        if model.pool != NULL:
            draws[i] = model.pool[draw_below(&stream, model.pool_size)]
        else:
            draws[i] = model.low if draw_uniform(&stream) < model.low_probability else model.high
    for i in range(n):
        y[i] = model.base[i] + model.spread[i] * draws[clusters.codes[i] if clusters.codes else i]


cdef void draw_frequencies(
    const Matrix* matrix, Clusters clusters, double n_draws, Stream* stream, double* frequencies,
    Workspace work,
) noexcept nogil:
    """The frequency of each row in `n_draws` draws of a row, or of a cluster."""
    cdef Py_ssize_t _, i, n = matrix.n_rows
    cdef bitgen_t source = create_bit_generator(stream)
    cdef binomial_t cache
    cdef double remaining_draws = n_draws, remaining_total = matrix.total
    if matrix.counts != NULL and clusters.codes == NULL:
        cache.has_binomial = False
        for i in range(n):
            frequencies[i] = random_binomial(
                &source, matrix.counts[i] / remaining_total, <long long>remaining_draws, &cache
            )
            remaining_draws -= frequencies[i]
            remaining_total -= matrix.counts[i]
        return
    cdef Py_ssize_t* cluster_frequencies = allocate_indices(&work, clusters.size)
    memset(cluster_frequencies, 0, clusters.size * sizeof(Py_ssize_t))
    for _ in range(<Py_ssize_t>n_draws):
        cluster_frequencies[draw_below(stream, clusters.size)] += 1
    for i in range(n):
        frequencies[i] = cluster_frequencies[clusters.codes[i] if clusters.codes else i]
    simd.multiply(frequencies, matrix.counts, n)


cdef bint restore_full_rank(
    const Matrix* matrix, const double* factor, Stream* stream, double* frequencies, Workspace work
) noexcept nogil:
    """For each direction that the resample lacks, such as a rare level, add a row that has it."""
    cdef Py_ssize_t i, j, found_count, n = matrix.n_rows, p = matrix.n_columns - 1
    cdef double* direction = allocate(&work, p)
    cdef double* slopes = allocate_vector(&work, n)
    cdef Py_ssize_t* rows = allocate_indices(&work, n)
    cdef bint has_added_row = False
    for j in range(p):
        if factor[j * (p + 1) + j] == 0:
            found_count = simd.find_band(
                slopes, n, compute_null_vector(matrix, factor, j, direction, slopes), 1e300, rows
            )
            for i in range(found_count):
                if frequencies[rows[i]]:
                    break
            else:
                if found_count:
                    frequencies[rows[draw_below(stream, found_count)]], has_added_row = 1, True
    return has_added_row


cdef bint draw_pairs(
    const Matrix* matrix, Clusters clusters, double n_draws, Stream stream, double* frequencies,
    double* factor, Workspace work,
) noexcept nogil:
    """Draw rows with replacement. Return whether rows were added to restore full rank.

    `frequencies` must be padded. `factor` is that of the resample's normal equations.
    """
    cdef Py_ssize_t _, p = matrix.n_columns - 1
    cdef bint was_singular = False
    draw_frequencies(matrix, clusters, n_draws, &stream, frequencies, work)
    for _ in range(p + 1):
        simd.compute_gram(matrix, get_response(matrix), frequencies, factor)
        if not (
            simd.factor_cholesky(factor, p, p + 1, 1)
            and restore_full_rank(matrix, factor, &stream, frequencies, work)
        ):
            break
        was_singular = True
    return was_singular


cdef void build_resample(
    Workspace* work, const Design* design, const double* frequencies, bint as_counts,
    Design* resample,
) noexcept nogil:
    """The rows that were drawn. Unless `as_counts` is set, they are n, with repeats expanded."""
    cdef const Matrix* matrix = &design.matrix
    cdef Py_ssize_t i, k, size = 0, n = matrix.n_rows, p = design.p
    cdef Py_ssize_t* rows = allocate_indices(work, n + p + 4)
    if as_counts:
        size = simd.find_band(frequencies, n, 0, 1e300, rows)
    else:
        for i in range(n):  # four copies at once, which is nearly always enough
            for k in range(4):
                rows[size + k] = i
            for k in range(4, <Py_ssize_t>frequencies[i]):
                rows[size + k] = i
            size += <Py_ssize_t>frequencies[i]
    resample.matrix = allocate_matrix(work, size, p + 1)
    gather_rows(matrix, rows, size, &resample.matrix)
    if as_counts:
        resample.matrix.counts = gather_vector(work, frequencies, rows, size)
        resample.matrix.total = simd.sum_values(resample.matrix.counts, NULL, size)
    if design.sqrt_weights != NULL:
        resample.sqrt_weights = gather_vector(work, design.sqrt_weights, rows, size)
