"""Selection from a set of about n**2 values, in O(n) memory.

A bracket of two cuts encloses the target rank. A systematic sample of the values inside it gives
the next cuts, until the remaining values fit in memory.
"""

from libc.math cimport INFINITY, ceil, fabs, sqrt

from fastrobust._kernels.runtime.workspace cimport allocate, is_cancelled
from fastrobust._kernels.statistics.selection cimport select

cdef struct Bracket:
    Cut low
    Cut high
    long long n_before_low
    long long n_before_high


cdef inline void narrow_bracket(
    Bracket* bracket, const ImplicitSet* values, Cut cut, long long rank, Workspace work
) noexcept nogil:
    if not bracket.low.value <= cut.value <= bracket.high.value:
        return
    cdef long long count = values.count_before(values.data, cut, work)
    if bracket.n_before_low <= count < rank:
        bracket.low, bracket.n_before_low = cut, count
    elif rank <= count <= bracket.n_before_high:
        bracket.high, bracket.n_before_high = cut, count


cdef bint interpolate_bracket(
    Bracket* bracket, const ImplicitSet* values, long long rank, Workspace work
) noexcept nogil:
    """Narrow the bracket by linear interpolation, with no sample. False if it is unbounded."""
    cdef double n_inside = bracket.n_before_high - bracket.n_before_low, low = bracket.low.value
    cdef double gap = (bracket.high.value - low) / n_inside
    cdef double position = rank - bracket.n_before_low
    cdef double margin = n_inside * min(0.04, 0.3 * n_inside / values.size) + sqrt(n_inside)
    cdef double upper = low + gap * min(position + margin, n_inside - 1)
    if not 0 < gap < INFINITY:
        return False
    narrow_bracket(bracket, values, Cut(low + gap * max(position - margin, 1.0), False), rank, work)
    narrow_bracket(bracket, values, Cut(upper, True), rank, work)
    return True


cdef OrderStatistics select_implicit(
    const ImplicitSet* values, long long rank, bint with_next, Py_ssize_t capacity, Workspace work
) noexcept nogil:
    """The value of rank `rank` and, if `with_next`, of the next rank."""
    cdef Bracket bracket = Bracket(Cut(-INFINITY, False), Cut(INFINITY, True), 0, values.size)
    cdef Workspace scratch = work
    cdef double* picked = allocate(&scratch, capacity)
    cdef OrderStatistics found = OrderStatistics(0, 0)
    cdef Picker picker
    cdef long long n_inside
    cdef double position, margin, first, last, n
    cdef bint is_uniform = True
    cdef int iteration
    for iteration in range(200):
        n_inside = bracket.n_before_high - bracket.n_before_low
        if n_inside > capacity and is_uniform and interpolate_bracket(
            &bracket, values, rank, scratch
        ):
            is_uniform = 4 * (bracket.n_before_high - bracket.n_before_low) < n_inside
            continue
        picker = Picker(1, 0, 0, iteration, picked, 0, capacity)
        if n_inside > capacity:
            picker.spacing = ceil(n_inside / max(capacity / 8.0, 64.0))
        values.pick_between(values.data, bracket.low, bracket.high, &picker, scratch)
        n = picker.n_picked
        if n == 0 or is_cancelled(work):
            break
        if n_inside <= capacity:
            found = select(
                picked, picker.n_picked, min(rank - bracket.n_before_low, picker.n_picked)
            )
            break

        position = n * (rank - bracket.n_before_low) / n_inside
        margin = 1.3 * sqrt(n) + 1
        first = select(picked, picker.n_picked, <Py_ssize_t>max(position - margin, 1.0)).lower
        last = select(picked, picker.n_picked, <Py_ssize_t>min(position + margin, n)).lower
        found = OrderStatistics(first, first)
        if bracket.high.value - bracket.low.value <= values.resolution * (1 + fabs(first)):
            break
        narrow_bracket(&bracket, values, Cut(first, False), rank, scratch)
        narrow_bracket(&bracket, values, Cut(last, True), rank, scratch)
        # Little progress means many ties at the two cuts.
        if 2 * (bracket.n_before_high - bracket.n_before_low) > n_inside and first != last:
            narrow_bracket(&bracket, values, Cut(first, True), rank, scratch)
            narrow_bracket(&bracket, values, Cut(last, False), rank, scratch)
    if with_next and rank == bracket.n_before_high:
        found.upper = select_implicit(values, rank + 1, False, capacity, work).lower
    return found
