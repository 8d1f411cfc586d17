"""Order statistics in linear time. Ranks start at 1."""

from libc.math cimport INFINITY, fabs, floor, sqrt

from fastrobust._kernels.primitives.matrix cimport allocate_vector, get_frequency
from fastrobust._kernels.runtime.random cimport Stream, draw_below
from fastrobust._kernels.runtime.workspace cimport allocate, allocate_indices
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.sampling cimport has_fractional_counts

cdef enum:
    INSERTION_SORT_SIZE = 8  # up to which sorting is faster than partitioning


cdef inline double get_median_of_three(double a, double b, double c) noexcept nogil:
    return max(min(a, b), min(max(a, b), c))


cdef inline double draw_pivot(const double* x, Py_ssize_t n, Stream* stream) noexcept nogil:
    # Random indices, so that no ordering of the data can make selection quadratic.
    return get_median_of_three(x[draw_below(stream, n)], x[n // 2], x[draw_below(stream, n)])


cdef inline Py_ssize_t partition(
    double* x, Py_ssize_t n, double pivot, bint inclusive
) noexcept nogil:
    """Move the values below the pivot to the front, without branches, and count them."""
    cdef Py_ssize_t i, front = 0
    cdef double value
    for i in range(n):
        value = x[i]
        x[i] = x[front]
        x[front] = value
        front += (not value > pivot) if inclusive else value < pivot
    return front


cdef OrderStatistics select(double* x, Py_ssize_t n, Py_ssize_t rank) noexcept nogil:
    """The value of that rank, and the next one (infinity after the last).

    Moves the `rank` smallest values to the front of x.
    """
    cdef Stream stream = n
    cdef double pivot, upper_bound = INFINITY
    cdef Py_ssize_t below
    while n > INSERTION_SORT_SIZE:
        pivot = draw_pivot(x, n, &stream)
        below = partition(x, n, pivot, False)
        if below == 0:  # the pivot is the minimum, so split off its ties
            below = partition(x, n, pivot, True)
            if rank <= below:
                return OrderStatistics(
                    pivot, pivot if rank < below else find_minimum(x, below, n, upper_bound)
                )
        if rank <= below:
            n, upper_bound = below, pivot
        else:
            x, n, rank = x + below, n - below, rank - below
    sort_small(x, n)
    return OrderStatistics(x[rank - 1], x[rank] if rank < n else upper_bound)


cdef double median(double* x, Py_ssize_t n) noexcept nogil:
    """Reorders x."""
    cdef OrderStatistics middle = select(x, n, (n + 1) // 2)
    return middle.lower if n % 2 else middle.lower / 2 + middle.upper / 2


cdef void sort(double* x, Py_ssize_t n) noexcept nogil:
    """Quicksort, recursing only into the smaller part."""
    cdef Stream stream = n
    cdef Py_ssize_t below
    cdef double pivot
    while n > 2 * INSERTION_SORT_SIZE:
        pivot = draw_pivot(x, n, &stream)
        below = partition(x, n, pivot, False)
        if below == 0:
            below = partition(x, n, pivot, True)
        elif 2 * below < n:
            sort(x, below)
        else:
            sort(x + below, n - below)
            n = below
            continue
        x, n = x + below, n - below
    sort_small(x, n)


cdef inline double find_minimum(
    const double* x, Py_ssize_t first, Py_ssize_t end, double upper_bound
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(first, end):
        upper_bound = min(upper_bound, x[i])
    return upper_bound


cdef inline Py_ssize_t partition_weighted(
    double* x, double* weights, Py_ssize_t* labels, Py_ssize_t front, Py_ssize_t end,
    double pivot, bint inclusive,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double value
    for i in range(front, end):
        value = x[i]
        x[i] = x[front]
        x[front] = value
        weights[i], weights[front] = weights[front], weights[i]
        if labels != NULL:
            labels[i], labels[front] = labels[front], labels[i]
        front += (not value > pivot) if inclusive else value < pivot
    return front


cdef Py_ssize_t select_weighted(
    double* x, double* weights, Py_ssize_t* labels, Py_ssize_t n, double target
) noexcept nogil:
    """The position, in sorted order, at which the running sum of the weights reaches the target.

    x is partitioned about that position. The weights, and the labels if any, move with it.
    """
    cdef Stream stream = n
    cdef Py_ssize_t first = 0, end = n, split
    cdef double pivot, weight_sum
    cdef bint tied
    while end - first > 1:
        pivot = draw_pivot(x + first, end - first, &stream)
        split = partition_weighted(x, weights, labels, first, end, pivot, False)
        tied = split == first
        if tied:
            split = partition_weighted(x, weights, labels, first, end, pivot, True)
        weight_sum = simd.sum_values(weights + first, NULL, split - first)
        if weight_sum < target and split < end:
            first, target = split, target - weight_sum
        elif tied:
            while first < split - 1 and weights[first] < target:
                first, target = first + 1, target - weights[first]
            break
        else:
            end = split
    return first


cdef struct Band:
    # The magnitudes in (low, high]. `below` and `through` count those up to each end.
    double low
    double high
    double below
    double through


cdef Band bracket_rank(
    const Matrix* matrix, const double* r, double rank, double guess
) noexcept nogil:
    """A narrow band that holds a rank and the next, found by counting, which vectorises."""
    cdef Band band = Band(-1, INFINITY, 0, matrix.total)
    cdef double count, margin, target_rank, origin, bound = guess
    cdef double max_band_count = (
        INSERTION_SORT_SIZE + 6 + matrix.n_rows // 50
    ) * matrix.total / matrix.n_rows
    cdef int _
    for _ in range(8):
        count = simd.count_within(r, matrix.counts, matrix.n_rows, bound)
        if count < rank:
            band.low, band.below = bound, count
        elif count > rank:
            band.high, band.through = bound, count
        if band.through - band.below <= max_band_count:
            break
        # Overshoot the rank slightly, to tighten the end of the band that is farther from it.
        margin = min(rank - band.below, band.through - rank)
        margin = 0.15 * margin + sqrt(margin) + 1 + matrix.total / 4000
        if count == rank:
            margin = max_band_count / 4
        target_rank = rank + margin if band.through - rank > rank - band.below else rank - margin
        origin = max(band.low, 0.0)
        if count == rank:
            bound *= 1 + 1.2 * (target_rank - rank) / rank
        elif band.high == INFINITY:
            bound *= min(1 + 1.2 * (target_rank - count) / (count + 0.5), 8.0)
        else:
            bound = origin + (band.high - origin) * (target_rank - band.below) / (
                band.through - band.below
            )
        if not origin < bound < band.high:
            break
    return band


cdef double estimate_median_magnitude(const double* r, Py_ssize_t n) noexcept nogil:
    return get_median_of_three(fabs(r[n // 6]), fabs(r[n // 2]), fabs(r[n - 1 - n // 6]))


cdef OrderStatistics select_magnitude(
    const Matrix* matrix, const double* r, double rank, double guess, Workspace work
) noexcept nogil:
    """Select among abs(r), one value for each row of the matrix, with its counts.

    A good guess saves time. Zero means no guess.
    """
    cdef Py_ssize_t i, index, found_count = 0, n = matrix.n_rows
    cdef Band band = bracket_rank(
        matrix, r, rank, guess if guess > 0 else estimate_median_magnitude(r, n)
    )
    cdef Py_ssize_t capacity = <Py_ssize_t>min(band.through - band.below, n)
    if matrix.counts != NULL:  # counts below 1 put more rows in the band than their sum
        capacity = n
    cdef double* values = allocate(&work, capacity)
    cdef double* counts = NULL
    cdef Py_ssize_t* rows
    rank -= band.below
    if matrix.counts == NULL:
        found_count = simd.collect_band(r, n, band.low, band.high, capacity, values)
    else:
        counts = allocate(&work, capacity)
        rows = allocate_indices(&work, capacity)
        found_count = simd.find_band(r, n, band.low, band.high, rows)
        for i in range(found_count):
            values[i], counts[i] = fabs(r[rows[i]]), matrix.counts[rows[i]]
    if not 0 < found_count <= capacity or (counts == NULL and found_count < rank):
        return OrderStatistics(INFINITY, INFINITY)  # NaN is in no band
    if counts == NULL:
        return select(values, found_count, <Py_ssize_t>rank)
    index = select_weighted(values, counts, NULL, found_count, rank)
    if simd.sum_values(counts, NULL, index + 1) > rank:
        return OrderStatistics(values[index], values[index])
    return OrderStatistics(values[index], find_minimum(values, index + 1, found_count, INFINITY))


cdef double interpolate_median_magnitude(
    const Matrix* matrix, const double* r, double guess, Workspace work
) noexcept nogil:
    """The mean of the quantile function of abs(r) over the central unit of count.

    It is continuous in the counts, and equals the usual median when they are whole numbers.
    """
    cdef Py_ssize_t i
    cdef double tail_count = (matrix.total - 1) / 2, inner_count = 0, inner_sum = 0, low_count = 0
    cdef double low = select_magnitude(matrix, r, tail_count, guess, work).upper
    cdef double high = select_magnitude(matrix, r, tail_count + 1, low, work).lower
    if not low < high:
        return high
    for i in range(matrix.n_rows):
        if fabs(r[i]) <= low:
            low_count += matrix.counts[i]
        elif fabs(r[i]) < high:
            inner_count += matrix.counts[i]
            inner_sum += matrix.counts[i] * fabs(r[i])
    low_count -= tail_count
    return low_count * low + inner_sum + (1 - low_count - inner_count) * high


cdef double select_signed(
    const Matrix* matrix, const double* r, double rank, Workspace work
) noexcept nogil:
    """Select among r, one value for each row of the matrix, with its counts."""
    cdef Py_ssize_t i, n = matrix.n_rows
    cdef double* values = allocate_vector(&work, n)
    # Reflect or not, so that the answer is not negative, and clamp the other side to zero.
    cdef double sign = -1 if 2 * rank <= matrix.total - simd.sum_signs(r, matrix.counts, n) else 1
    for i in range(n):
        values[i] = max(sign * r[i], 0.0)
    return sign * select_magnitude(
        matrix, values, rank if sign > 0 else matrix.total + 1 - rank, 0, work
    ).lower


cdef double compute_median_magnitude(
    const Matrix* matrix, const double* r, double guess, Workspace work
) noexcept nogil:
    """median(abs(r))"""
    if has_fractional_counts(matrix.counts, matrix.n_rows):
        return interpolate_median_magnitude(matrix, r, guess, work)
    cdef double rank = floor((matrix.total + 1) / 2)
    cdef OrderStatistics middle = select_magnitude(matrix, r, rank, guess, work)
    return middle.lower if 2 * rank > matrix.total else (middle.lower + middle.upper) / 2


cdef void mark_smallest_rows(
    const Matrix* matrix, const double* r, double h, OrderStatistics cut, double* weights
) noexcept nogil:
    """How many copies of each row are among the h smallest abs(r), given `cut` at that rank."""
    cdef Py_ssize_t i, n = matrix.n_rows
    cdef double surplus
    simd.mark_within(r, n, cut.lower, weights)
    simd.multiply(weights, matrix.counts, n)
    if cut.upper == cut.lower:
        surplus = simd.sum_values(weights, NULL, n) - h
        for i in range(n - 1, -1, -1):
            if surplus > 0 and fabs(r[i]) == cut.lower:
                weights[i] = max(get_frequency(matrix, i) - surplus, 0.0)
                surplus -= get_frequency(matrix, i)
