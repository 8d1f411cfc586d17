# Searches in sorted x, and the bandwidths that they give.

from libc.math cimport INFINITY, fabs, log, sqrt


cdef inline Py_ssize_t count_before(
    const double* x, Py_ssize_t n, double at, double offset, bint inclusive
) noexcept nogil:
    """The rows with x - at < offset, or <= offset if `inclusive`."""
    cdef Py_ssize_t middle, low = 0, high = n
    while low < high:
        middle = (low + high) // 2
        if x[middle] - at < offset or (inclusive and x[middle] - at == offset):
            low = middle + 1
        else:
            high = middle
    return low


cdef inline double find_neighbour_distance(
    const double* x, Py_ssize_t n, double at, Py_ssize_t rank, Py_ssize_t* first
) noexcept nogil:
    """The distance to the rank-th nearest row.

    `first` is the index of the leftmost of those rows. Its value on entry is a guess, which makes
    a sweep over increasing points linear.
    """
    cdef Py_ssize_t middle, low = first[0], high = min(low + 8, n - rank)
    if high < n - rank and at - x[high] > x[high + rank] - at:
        high = n - rank
    if low > 0 and not at - x[low - 1] > x[low - 1 + rank] - at:
        low = 0
    while low < high:
        middle = (low + high) // 2
        if at - x[middle] > x[middle + rank] - at:
            low = middle + 1
        else:
            high = middle
    first[0] = low
    return max(at - x[low], x[low + rank - 1] - at)


cdef inline double find_distinct_distance(
    const double* x, Py_ssize_t n, double at, int rank
) noexcept nogil:
    """The distance to the rank-th nearest distinct value, or to the farthest if there are fewer."""
    cdef Py_ssize_t right = count_before(x, n, at, 0, False), left = right - 1
    cdef double value = at
    cdef int _
    for _ in range(rank):
        if right < n and (left < 0 or x[right] - at < at - x[left]):
            value, right = x[right], right + 1
            if right < n and x[right] == value:
                right = count_before(x, n, value, 0, True)
        elif left >= 0:
            value, left = x[left], left - 1
            if left >= 0 and x[left] == value:
                left = count_before(x, n, value, 0, False) - 1
    return fabs(value - at)


cdef inline double widen_bandwidth(
    const double* x, Py_ssize_t n, double at, double bandwidth, double mass, int distinct_count,
    bint is_gaussian,
) noexcept nogil:
    """The least h >= bandwidth whose window has about that mass and that many distinct values.

    The j nearest rows have a Gaussian mass of at least j * K(distance / h). The least h over all
    j keeps a dense region in the kernel's tail from outweighing the rows near the point.
    """
    cdef Py_ssize_t first = 0, rank = min(<Py_ssize_t>(2 * mass + 0.5), n)
    cdef double distance, width = INFINITY
    at = min(max(at, x[0]), x[n - 1])
    distance = find_distinct_distance(x, n, at, distinct_count)
    if not is_gaussian:
        return max(bandwidth, 1.05 * max(distance, find_neighbour_distance(x, n, at, rank, &first)))
    bandwidth = max(bandwidth, distance / 3)
    while True:
        first = 0
        distance = find_neighbour_distance(x, n, at, rank, &first)
        width = min(width, distance / sqrt(2 * log(max(rank / mass, 2.0))))
        if width <= bandwidth or rank == n:
            return max(width, bandwidth)
        rank = min(2 * rank, n)
