"""The subset of a concentration step, which is updated from the rows that enter and leave it."""

from libc.math cimport fabs, sqrt
from libc.string cimport memcpy

from fastrobust._kernels.primitives.matrix cimport (
    allocate_matrix, clear_padding, gather_rows, gather_vector, get_response,
)
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.selection cimport mark_smallest_rows, select, select_magnitude


# A lower estimate of d(fraction of rows within the cutoff) / d(log(cutoff)), for normal data.
cdef double CUTOFF_DENSITY = 0.3
# With fewer rows, a selection among all of them is as fast.
cdef Py_ssize_t MIN_PREDICTION_ROWS = 64


cdef void record_changes(Subset* subset, Py_ssize_t listed_count) noexcept nogil:
    """Keep those of the first `listed_count` changes whose new weight differs."""
    cdef Py_ssize_t i, row, change_count = 0
    cdef double weight
    for i in range(listed_count):
        row, weight = subset.changed_rows[i], subset.new_weights[i]
        subset.changed_rows[change_count], subset.new_weights[change_count] = row, weight
        change_count += weight != subset.weights[row]
    subset.change_count = change_count


cdef OrderStatistics select_among_listed(
    Subset* subset, const Matrix* matrix, const double* r, Py_ssize_t listed_count, Workspace work
) noexcept nogil:
    """Redistribute the weight of the listed rows to those with the smallest abs(r)."""
    cdef Matrix listed = Matrix(NULL, listed_count, 0, 0, NULL, listed_count, NULL)
    cdef double* magnitudes = allocate_vector(&work, listed_count)
    cdef double rank = 0
    cdef OrderStatistics cutoff
    cdef Py_ssize_t i
    for i in range(listed_count):
        magnitudes[i] = subset.new_weights[i] = fabs(r[subset.changed_rows[i]])
        rank += subset.weights[subset.changed_rows[i]]
    if not rank > 0:
        return OrderStatistics(0, 0)
    if matrix.counts == NULL:
        cutoff = select(subset.new_weights, listed_count, <Py_ssize_t>rank)
    else:
        listed.counts = gather_vector(&work, matrix.counts, subset.changed_rows, listed_count)
        listed.total = simd.sum_values(listed.counts, NULL, listed_count)
        cutoff = select_magnitude(&listed, magnitudes, rank, 0, work)
    mark_smallest_rows(&listed, magnitudes, rank, cutoff, subset.new_weights)
    return cutoff


cdef OrderStatistics propose_subset(
    Subset* subset, const Matrix* matrix, const double* r, double cutoff_hint, Workspace work
) noexcept nogil:
    """Return the cutoff of the h smallest abs(r). `upper` may be an underestimate.

    One count at `cutoff_hint` predicts an interval for it. Only the rows in that interval, or on
    the wrong side of it, can change their weight, so the selection is among those alone.
    """
    cdef Py_ssize_t listed_count, n = matrix.n_rows, max_count = get_max_change_count(n)
    cdef double shortfall, shift, margin, low, high
    cdef OrderStatistics cutoff
    subset.change_count = -1
    if subset.has_gram and n >= MIN_PREDICTION_ROWS:
        shortfall = (subset.h - simd.count_within(r, matrix.counts, n, cutoff_hint)) / matrix.total
        shift = cutoff_hint * shortfall / CUTOFF_DENSITY
        margin = cutoff_hint * (sqrt(fabs(shortfall) / n) + 2.0 / n) / CUTOFF_DENSITY
        low = cutoff_hint + (shift - margin if shortfall <= 0 else 0)
        high = cutoff_hint + (shift + margin if shortfall >= 0 else 0)
        if fabs(shortfall) * n < max_count // 3:
            listed_count = simd.find_cutoff_crossings(
                r, subset.weights, matrix.counts, n, low, high, max_count, subset.changed_rows
            )
            if listed_count <= max_count:
                cutoff = select_among_listed(subset, matrix, r, listed_count, work)
                if max(low, 0.0) < cutoff.lower <= high:
                    record_changes(subset, listed_count)
                    return OrderStatistics(cutoff.lower, min(cutoff.upper, high))
        cutoff_hint *= max(1 + 2 * shortfall, 0.25)
    return select_magnitude(matrix, r, subset.h, cutoff_hint, work)


cdef void compare_all_rows(
    Subset* subset, const Matrix* matrix, const double* r, OrderStatistics cutoff, Workspace work
) noexcept nogil:
    """List the changes. If there are too many, apply them and invalidate the Gram matrix."""
    cdef Py_ssize_t i, n = matrix.n_rows
    cdef double* proposed = allocate_vector(&work, n)
    mark_smallest_rows(matrix, r, subset.h, cutoff, proposed)
    subset.change_count = simd.find_changes(
        subset.weights, proposed, n, n // 8, subset.changed_rows
    )
    if subset.change_count > n // 8:
        memcpy(subset.weights, proposed, n * sizeof(double))
        subset.change_count, subset.has_gram = 0, False
    for i in range(subset.change_count):
        subset.new_weights[i] = proposed[subset.changed_rows[i]]


cdef bint update_gram(
    Subset* subset, const Matrix* matrix, const double* last_column, Workspace work
) noexcept nogil:
    """Return False if removing a large row has cancelled too many digits."""
    cdef Py_ssize_t i, j, first, n, q = matrix.n_columns
    cdef const Py_ssize_t* rows = subset.changed_rows
    cdef Matrix block = allocate_matrix(
        &work, min(subset.change_count, <Py_ssize_t>UPDATE_BLOCK_ROWS), q
    )
    cdef double* signs = allocate(&work, UPDATE_BLOCK_ROWS)
    cdef double* change = allocate(&work, q * q)
    for first in range(0, subset.change_count, 128):
        n = min(subset.change_count - first, <Py_ssize_t>UPDATE_BLOCK_ROWS)
        gather_rows(matrix, rows + first, n, &block)
        for i in range(n):
            get_response(&block)[i] = last_column[rows[first + i]]
            signs[i] = subset.new_weights[first + i] - subset.weights[rows[first + i]]
        clear_padding(signs, n)
        simd.compute_gram(&block, get_response(&block), signs, change)
        simd.add_scaled(subset.gram, 1, change, q * q)
        for j in range(q - 1):
            if -change[j * q + j] > 1e3 * subset.gram[j * q + j]:
                return False
    return True


cdef bint update_subset(
    Subset* subset, const Matrix* matrix, const double* r, OrderStatistics cutoff,
    const double* last_column, Workspace work,
) noexcept nogil:
    """Adopt the proposed subset, with `r` and its `cutoff`. Return whether the subset changed.

    `last_column` replaces the matrix's final column in the Gram matrix.
    """
    cdef Py_ssize_t i
    if not subset.has_gram:
        mark_smallest_rows(matrix, r, subset.h, cutoff, subset.weights)
    elif subset.change_count < 0:
        compare_all_rows(subset, matrix, r, cutoff, work)
    if subset.has_gram:
        if subset.change_count == 0:
            return False
        # On a small matrix recomputing is faster than updating.
        subset.has_gram = matrix.n_rows * matrix.n_columns >= 600 and update_gram(
            subset, matrix, last_column, work
        )
        for i in range(subset.change_count):
            subset.weights[subset.changed_rows[i]] = subset.new_weights[i]
    if not subset.has_gram:
        simd.compute_gram(matrix, last_column, subset.weights, subset.gram)
    subset.has_gram, subset.change_count = True, 0
    return True
