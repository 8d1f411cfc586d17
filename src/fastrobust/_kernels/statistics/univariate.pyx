"""Robust location and scale of one sample of finite values, which may be overwritten."""

from libc.math cimport INFINITY, copysign, fabs, nextafter
from libc.string cimport memcpy

from fastrobust._kernels.primitives.elementary cimport clip
from fastrobust._kernels.primitives.loss_functions cimport DPSI, PSI, get_loss_traits
from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.errors cimport abort_with_message
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, allocate
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.implicit_selection cimport (
    Cut, ImplicitSet, Picker, pick, select_implicit,
)
from fastrobust._kernels.statistics.scale cimport BISQUARE_RHO, solve_m_scale
from fastrobust._kernels.statistics.selection cimport (
    OrderStatistics, compute_median_magnitude, median, select, sort,
)

TIE_TOLERANCE = get_tie_tolerance()

cdef enum:
    BLOCK_SIZE = 512  # values for each pass of a loop that must stay in the L1 cache

# The small-sample factors, from n = 2, that robustbase uses after Croux and Rousseeuw (1992).
cdef double[11] QN_FACTORS = [
    0.399356, 0.99365, 0.51321, 0.84401, 0.61220, 0.85877, 0.66993, 0.87344, 0.72014, 0.88906,
    0.75743,
]
cdef double[8] SN_FACTORS = [0.743, 1.851, 0.954, 1.351, 0.993, 1.198, 1.005, 1.131]


cdef inline Matrix describe_rows(Py_ssize_t n) noexcept nogil:
    """A matrix without columns, for routines that read only the row count and frequencies."""
    return Matrix(NULL, n, 0, 0, NULL, n, NULL)


cdef double subtract_median(double* x, Py_ssize_t n) noexcept nogil:
    """Reorder x, centre it, and return the median."""
    cdef double centre = median(x, n)
    simd.affine_clip(x, 1, n, centre, 1, INFINITY, x)
    return centre


cdef double compute_raw_mad(const double* deviations, Py_ssize_t n, Workspace work) noexcept nogil:
    cdef Matrix rows = describe_rows(n)
    return compute_median_magnitude(&rows, deviations, 0, work)


# The values x[j] + sign * x[i] over j >= i + offset, for sorted x.
cdef struct Pairs:
    const double* x
    Py_ssize_t n
    double sign
    Py_ssize_t offset


cdef inline Py_ssize_t advance_column(
    const Pairs* pairs, Py_ssize_t i, Py_ssize_t j, double bound
) noexcept nogil:
    """The first column of row i with a value >= bound, given the previous row's `j`."""
    cdef double row_term = pairs.sign * pairs.x[i]
    cdef const double* x = pairs.x
    # Most rows move by a few columns, and counting them avoids a branch that cannot be predicted.
    if j + 4 <= pairs.n:
        j += (
            (x[j] + row_term < bound) + (x[j + 1] + row_term < bound)
            + (x[j + 2] + row_term < bound) + (x[j + 3] + row_term < bound)
        )
    while j < pairs.n and x[j] + row_term < bound:
        j += 1
    return j


cdef inline Py_ssize_t get_row_index(const Pairs* pairs, Py_ssize_t k) noexcept nogil:
    """The k-th row in order of decreasing values."""
    return k if pairs.sign < 0 else pairs.n - 1 - k


cdef inline double get_exclusive_bound(Cut cut) noexcept nogil:
    return nextafter(cut.value, INFINITY) if cut.inclusive else cut.value


cdef long long count_pairs(const void* data, Cut cut, Workspace work) noexcept nogil:
    cdef const Pairs* pairs = <const Pairs*>data
    cdef Py_ssize_t i, k, j = 0
    cdef long long count = 0
    cdef double bound = get_exclusive_bound(cut)
    for k in range(pairs.n):
        i = get_row_index(pairs, k)
        j = advance_column(pairs, i, j, bound)
        count += max(j - i - pairs.offset, 0)
    return count


cdef void sample_pairs(
    const void* data, Cut low, Cut high, Picker* picker, Workspace work
) noexcept nogil:
    cdef const Pairs* pairs = <const Pairs*>data
    cdef Py_ssize_t i, k, first, start = 0, end = 0
    cdef double lower = get_exclusive_bound(low), upper = get_exclusive_bound(high)
    for k in range(pairs.n):
        i = get_row_index(pairs, k)
        start, end = advance_column(pairs, i, start, lower), advance_column(pairs, i, end, upper)
        first = max(start, i + pairs.offset)
        while picker.next < end - first:
            pick(picker, pairs.x[first + <Py_ssize_t>picker.next] + pairs.sign * pairs.x[i])
        picker.next -= max(end - first, 0)


cdef OrderStatistics select_pair(
    Pairs pairs, long long rank, bint with_next, Workspace work
) noexcept nogil:
    cdef long long m = pairs.n - pairs.offset
    cdef ImplicitSet values = ImplicitSet(&pairs, m * (m + 1) // 2, count_pairs, sample_pairs, 0)
    return select_implicit(&values, rank, with_next, get_pair_capacity(pairs.n), work)


cdef inline Py_ssize_t get_pair_capacity(Py_ssize_t n) noexcept nogil:
    return 2 * n + 128


cdef double compute_qn(double* x, Py_ssize_t n, Workspace work) noexcept nogil:
    """About the lower quartile of the distances between pairs (Rousseeuw and Croux, 1993)."""
    cdef long long h = n // 2 + 1
    cdef double factor, m = n
    if n < 2:
        return 0
    if n <= 12:
        factor = QN_FACTORS[n - 2]
    elif n % 2:
        factor = 1 / (1 + (1.60188 - (2.1284 + 5.172 / m) / m) / m)
    else:
        factor = 1 / (1 + (3.67561 + (1.9654 + (6.987 - 77 / m) / m) / m) / m)
    sort(x, n)
    return 2.21914 * factor * select_pair(Pairs(x, n, -1, 1), h * (h - 1) // 2, False, work).lower


cdef double compute_sn(double* x, Py_ssize_t n, Workspace work) noexcept nogil:
    """The low median over i of the high median over j of abs(x[i] - x[j])."""
    cdef Py_ssize_t i, first = 0, span = n // 2
    cdef double* radii = allocate(&work, n)
    if n < 2:
        return 0
    sort(x, n)
    for i in range(n):
        # The nearest neighbours of x[i] form a window, which only moves up.
        while first + span + 1 < n and x[first + span + 1] - x[i] <= x[i] - x[first]:
            first += 1
        radii[i] = max(x[i] - x[first], x[first + span] - x[i])
    cdef double factor = SN_FACTORS[n - 2] if n <= 9 else n / (n - 0.9) if n % 2 else 1
    return 1.1926 * factor * select(radii, n, (n + 1) // 2).lower


cdef double compute_hodges_lehmann(double* x, Py_ssize_t n, Workspace work) noexcept nogil:
    """The median of the means of all pairs, each value also being paired with itself."""
    cdef long long size = <long long>n * (n + 1) // 2
    simd.affine_clip(x, 1, n, 0, 0.5, INFINITY, x)
    sort(x, n)
    cdef OrderStatistics middle = select_pair(
        Pairs(x, n, 1, 0), (size + 1) // 2, size % 2 == 0, work
    )
    return middle.lower if size % 2 else middle.lower / 2 + middle.upper / 2


cdef double compute_m_scale(
    const Statistic* statistic, double* x, Py_ssize_t n, Workspace work
) noexcept nogil:
    cdef Matrix rows = describe_rows(n)
    subtract_median(x, n)
    cdef double initial = get_mad_factor() * compute_raw_mad(x, n, work)
    initial = initial if initial > 0 else simd.find_max_magnitude(x, n)
    if simd.count_within(x, NULL, n, 0) >= (1 - statistic.breakdown) * n:
        return 0
    simd.affine_clip(x, 1, n, 0, 1 / initial, 1e150, x)
    return initial * solve_m_scale(
        &rows, x, BISQUARE_RHO, statistic.loss.tuning, statistic.breakdown * n, 1, 1e-6
    )


cdef struct Score:
    double value  # sum(psi)
    double slope  # sum(psi')


cdef Score sum_scores(
    const Loss* loss, const double* x, Py_ssize_t n, double location, double scale
) noexcept nogil:
    cdef double[BLOCK_SIZE] residuals
    cdef double[BLOCK_SIZE] values
    cdef Score score = Score(0, 0)
    cdef Py_ssize_t size, first = 0
    while first < n:
        size = min(n - first, <Py_ssize_t>BLOCK_SIZE)
        simd.affine_clip(x + first, 1, size, location, 1, INFINITY, residuals)
        simd.evaluate_loss(loss, PSI, residuals, size, scale, values)
        score.value += simd.sum_values(values, NULL, size)
        simd.evaluate_loss(loss, DPSI, residuals, size, scale, values)
        score.slope += simd.sum_values(values, NULL, size)
        first += size
    return score


cdef double compute_m_location(
    const Loss* loss, double* x, Py_ssize_t n, Workspace work
) noexcept nogil:
    """The first root of sum(psi((x - location) / MAD)) on the descent from the median.

    Newton's method inside a bracket, until a step is below 1e-11 MADs. A loss that is not convex
    takes short steps, so that it does not pass the nearest minimum.
    """
    cdef double centre = subtract_median(x, n)
    cdef double scale = get_mad_factor() * compute_raw_mad(x, n, work)
    cdef bint is_convex = get_loss_traits(loss.kind).is_convex
    cdef double max_step = loss.tuning if is_convex else min(0.1 * loss.tuning, 0.2)
    cdef double step, shift = 0, low = -INFINITY, high = INFINITY
    cdef Score score
    cdef int _
    if scale == 0:
        return centre
    for _ in range(500):
        score = sum_scores(loss, x, n, shift * scale, scale)
        if fabs(score.value) <= 1e-16 * n:
            break
        if score.value > 0:
            low = shift
        else:
            high = shift
        step = score.value / score.slope if score.slope > 0 else copysign(max_step, score.value)
        step = clip(step, max_step)
        if fabs(step) >= 1e-11 and not low < shift + step < high:
            step = (low + high) / 2 - shift
        shift += step
        if fabs(step) < 1e-11:
            break
    return centre + shift * scale


cdef Bounds partition_tails(double* x, Py_ssize_t n, double trim) noexcept nogil:
    """Move the floor(trim * n) extreme values to each end. Return the range of the others."""
    cdef Py_ssize_t tail = <Py_ssize_t>(trim * n)
    cdef double upper = select(x, n, n - tail).lower
    if tail == 0:
        return Bounds(select(x, n, 1).lower, upper)
    return Bounds(select(x, n - tail, tail).upper, upper)


cdef double evaluate_trimmed(
    StatisticKind kind, double trim, const double* x, Py_ssize_t n, Bounds bounds
) noexcept nogil:
    """The trimmed mean or the Winsorized variance of values whose tails are at the ends."""
    cdef Py_ssize_t tail = <Py_ssize_t>(trim * n), n_kept = n - 2 * tail
    # Deviations from a value of the sample are exactly zero for its ties.
    cdef double centre = x[n // 2], low = bounds.lower - centre, high = bounds.upper - centre
    cdef double[2] sums = [0, 0]
    simd.add_moments(x + tail, n_kept, centre, sums)
    if kind == TRIMMED_MEAN:
        return centre + sums[0] / n_kept
    cdef double total = sums[0] + tail * (low + high)
    cdef double squares = sums[1] + (tail * (low * low + high * high) if tail else 0)
    if squares == INFINITY:
        return INFINITY
    return max(squares - total / n * total, 0.0) / max(n - 1, 1)


cdef double evaluate_sorted(
    const Statistic* statistic, const double* x, Py_ssize_t n, Workspace work
) noexcept nogil:
    """As `evaluate`, for sorted values, which it preserves. It needs n more doubles."""
    cdef Py_ssize_t tail
    if statistic.kind in (TRIMMED_MEAN, WINSORIZED_VARIANCE):
        tail = <Py_ssize_t>(statistic.trim * n)
        return evaluate_trimmed(
            statistic.kind, statistic.trim, x, n, Bounds(x[tail], x[n - 1 - tail])
        )
    if statistic.kind == HARRELL_DAVIS:
        return simd.dot(x, statistic.weights, n)
    if statistic.kind == MEDIAN:
        return x[(n - 1) // 2] / 2 + x[n // 2] / 2
    cdef double* copy = allocate(&work, n)
    memcpy(copy, x, n * sizeof(double))
    return evaluate(statistic, copy, n, work)


cdef double evaluate(
    const Statistic* statistic, double* x, Py_ssize_t n, Workspace work
) noexcept nogil:
    """The statistic of n >= 1 values."""
    if statistic.kind == MAD_SCALE:
        subtract_median(x, n)
        return get_mad_factor() * compute_raw_mad(x, n, work)
    if statistic.kind == QN:
        return compute_qn(x, n, work)
    if statistic.kind == SN:
        return compute_sn(x, n, work)
    if statistic.kind == M_SCALE:
        return compute_m_scale(statistic, x, n, work)
    if statistic.kind == M_LOCATION:
        return compute_m_location(&statistic.loss, x, n, work)
    if statistic.kind == HODGES_LEHMANN:
        return compute_hodges_lehmann(x, n, work)
    if statistic.kind == MEDIAN:
        return median(x, n)
    if statistic.kind in (TRIMMED_MEAN, WINSORIZED_VARIANCE):
        return evaluate_trimmed(
            statistic.kind, statistic.trim, x, n, partition_tails(x, n, statistic.trim)
        )
    if statistic.kind != HARRELL_DAVIS:
        abort_with_message("unknown StatisticKind in evaluate")
    sort(x, n)
    return evaluate_sorted(statistic, x, n, work)


cdef Py_ssize_t get_statistic_size(const Statistic* statistic, Py_ssize_t n) noexcept nogil:
    return (get_pair_capacity(n) if statistic.kind in (QN, HODGES_LEHMANN) else n) + PADDING_RESERVE
