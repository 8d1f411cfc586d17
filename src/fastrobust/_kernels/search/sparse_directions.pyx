"""Find the directions in coefficient space that move the fitted values of few rows.

A sparse column is one. Others are combinations of columns, such as a rare reference level, or a
rare level under sum contrasts. Those are columns of inv(X[basis]) for a random basis of p rows: a
direction that moves just one row of the basis is, up to a factor, that row's column.

A heavy-tailed column also counts, with its most extreme rows as the support.
"""

from libc.math cimport INFINITY
from libc.string cimport memcpy

from fastrobust._kernels.primitives.matrix cimport allocate_vector, get_column
from fastrobust._kernels.runtime.random cimport Stream, draw_below
from fastrobust._kernels.runtime.workspace cimport (
    PADDING_RESERVE, allocate, allocate_indices, is_cancelled,
)
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.sampling cimport draw_subsample, get_sample_size
from fastrobust._kernels.statistics.selection cimport select_magnitude

# A direction is sparse if it moves at most this fraction of the rows.
cdef double MAX_SUPPORT_FRACTION = 1.0 / 3
# A column is heavy-tailed if the probe's largest magnitude is this many times its upper quartile.
cdef double HEAVY_TAIL_RATIO = 8

cdef enum:
    TAIL_ROWS = 24  # the support of a heavy-tailed column


cdef double get_zero_tolerance(const double* direction, Py_ssize_t p) noexcept nogil:
    """Entries of X @ direction up to this magnitude are rounding errors."""
    return 1e-8 * simd.find_max_magnitude(direction, p)


cdef Py_ssize_t find_support_rows(
    const Matrix* matrix, const double* direction, double threshold, double* values,
    Py_ssize_t* rows,
) noexcept nogil:
    """Write -X @ direction to `values` and its support to `rows`. Return the support's size."""
    simd.subtract_matvec(matrix, matrix.n_columns - 1, direction, NULL, values)
    return simd.find_band(values, matrix.n_rows, threshold, INFINITY, rows)


cdef inline Py_ssize_t get_probe_row_count(Py_ssize_t p) noexcept nogil:
    return 96 + 2 * p


cdef void pivot_on_random_basis(
    const Matrix* matrix, const Matrix* probe, Stream stream, double* directions, Workspace work
) noexcept nogil:
    """Gauss-Jordan elimination, after which each of the p directions moves one basis row.

    Basis rows come from `probe`, a subsample, unless the direction moves none of its rows.
    """
    cdef Py_ssize_t j, k, row, support_size, p = matrix.n_columns - 1
    cdef double* values = allocate_vector(&work, max(matrix.n_rows, probe.n_rows))
    cdef Py_ssize_t* rows = allocate_indices(&work, max(matrix.n_rows, probe.n_rows))
    cdef double* x = allocate(&work, p)
    cdef double* entries = allocate(&work, p)
    cdef const Matrix* source
    cdef double tolerance
    for k in range(p):
        if is_cancelled(work):
            return
        source, tolerance = probe, get_zero_tolerance(directions + k * p, p)
        support_size = find_support_rows(source, directions + k * p, tolerance, values, rows)
        if support_size == 0:
            source = matrix
            support_size = find_support_rows(source, directions + k * p, tolerance, values, rows)
        if support_size:
            row = rows[draw_below(&stream, support_size)]
            for j in range(p):
                x[j] = get_column(source, j)[row]
            simd.multiply_rows(directions, p, p, x, entries)
            simd.pivot_rows(directions, p, entries, k)


cdef bint are_parallel(const double* a, const double* b, Py_ssize_t p) noexcept nogil:
    cdef double product = simd.dot(a, b, p)
    return product * product > (1 - 1e-14) * simd.dot(a, a, p) * simd.dot(b, b, p)


cdef bint is_heavy_tailed(const double* x, Py_ssize_t n) noexcept nogil:
    return simd.count_within(
        x, NULL, n, simd.find_max_magnitude(x, n) / HEAVY_TAIL_RATIO
    ) > 0.75 * n


cdef void add_if_sparse(
    DirectionSet* found, const Matrix* matrix, const Matrix* probe, const double* coef,
    bint is_axis, Workspace work,
) noexcept nogil:
    cdef double* values = allocate_vector(&work, max(matrix.n_rows, probe.n_rows))
    cdef Py_ssize_t* rows = allocate_indices(&work, max(matrix.n_rows, probe.n_rows))
    cdef Direction* direction = found.members + found.size
    cdef Py_ssize_t k, n = matrix.n_rows, p = matrix.n_columns - 1
    # Up to p rows of the probe are in the basis, and are zero by construction.
    cdef double max_count = MAX_SUPPORT_FRACTION * (probe.n_rows - (0 if is_axis else p))
    cdef Matrix uncounted = matrix[0]
    if is_cancelled(work):
        return
    direction.coef, direction.threshold = coef, get_zero_tolerance(coef, p)
    if find_support_rows(probe, coef, direction.threshold, values, rows) > max_count:
        if not (is_axis and n > 8 * TAIL_ROWS and is_heavy_tailed(values, probe.n_rows)):
            return
        uncounted.counts, uncounted.total = NULL, n
        simd.subtract_matvec(matrix, p, coef, NULL, values)
        direction.threshold = select_magnitude(&uncounted, values, n - TAIL_ROWS, 0, work).lower
    direction.support_size = find_support_rows(matrix, coef, direction.threshold, values, rows)
    if direction.support_size > 1:  # a single row is fitted exactly by any descent
        for k in range(WITNESS_COUNT):
            direction.witnesses[k] = rows[k * direction.support_size // WITNESS_COUNT]
        found.size += 1


cdef DirectionSet find_sparse_directions(
    Workspace* work, const Design* design, uint64_t seed
) noexcept nogil:
    """For a design without sparse directions, the cost is O(p**3) and does not depend on n."""
    cdef const Matrix* matrix = &design.matrix
    cdef Py_ssize_t j, p = design.p
    cdef DirectionSet found = DirectionSet(
        <Direction*>allocate(work, 2 * p * sizeof(Direction) // sizeof(double)), 0
    )
    cdef double* axes = allocate(work, p * p)
    cdef double* pivoted = allocate(work, p * p)
    cdef Workspace scratch = work[0]
    cdef Matrix probe = draw_subsample(
        &scratch, matrix, <Py_ssize_t>min(matrix.total, get_probe_row_count(p)), seed
    )
    for j in range(p):
        get_input_axis(design, j, axes + j * p)
        add_if_sparse(&found, matrix, &probe, axes + j * p, True, scratch)
    memcpy(pivoted, axes, p * p * sizeof(double))
    pivot_on_random_basis(matrix, &probe, ~seed, pivoted, scratch)
    for j in range(p):
        if not are_parallel(axes + j * p, pivoted + j * p, p):
            add_if_sparse(&found, matrix, &probe, pivoted + j * p, False, scratch)
    return found


cdef Py_ssize_t get_direction_set_size(Py_ssize_t p) noexcept nogil:
    """The doubles that `find_sparse_directions` keeps."""
    return 2 * p * (p + sizeof(Direction) // sizeof(double)) + PADDING_RESERVE


cdef Py_ssize_t get_direction_scratch_size(Py_ssize_t n, Py_ssize_t p) noexcept nogil:
    """The doubles that `find_sparse_directions` allocates temporarily, in addition."""
    return 3 * n + 2 * p + get_sample_size(get_probe_row_count(p), p + 3) + PADDING_RESERVE
