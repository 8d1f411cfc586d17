"""The median and the MAD of a sliding window.

The window is kept sorted. The values nearest its median are then contiguous, and their first index
changes little from one step to the next, so the MAD needs no selection.
"""

from libc.math cimport INFINITY, NAN, isnan
from libc.string cimport memmove

from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, allocate, is_cancelled
from fastrobust._kernels.statistics.selection cimport sort
from fastrobust._kernels.statistics.univariate cimport get_mad_factor

cdef struct Window:
    double* values      # sorted, between the sentinels -inf and +inf
    Py_ssize_t size
    Py_ssize_t nearest  # the first index of the half that is nearest the median


cdef inline Py_ssize_t count_smaller(const Window* window, double value) noexcept nogil:
    """Binary search without branches."""
    cdef Py_ssize_t half, first = 0, n = window.size
    while n > 1:
        half = n >> 1
        first += half if window.values[first + half - 1] < value else 0
        n -= half
    return first + (window.values[first] < value)


cdef inline void replace_value(Window* window, double outgoing, double incoming) noexcept nogil:
    """Remove one value and insert another. NaN stands for none."""
    cdef double* values = window.values
    # An absent value is treated as the upper sentinel.
    cdef Py_ssize_t source = window.size if isnan(outgoing) else count_smaller(window, outgoing)
    cdef Py_ssize_t target = window.size if isnan(incoming) else count_smaller(window, incoming)
    if target > source:
        target -= 1
        memmove(values + source, values + source + 1, (target - source) * sizeof(double))
    else:
        memmove(values + target + 1, values + target, (source - target) * sizeof(double))
    values[target] = incoming
    window.size += (not isnan(incoming)) - (not isnan(outgoing))
    values[window.size] = INFINITY


cdef inline double compute_window_mad(Window* window, double centre) noexcept nogil:
    cdef const double* values = window.values
    cdef Py_ssize_t count = (window.size + 1) >> 1
    cdef Py_ssize_t first = min(window.nearest, window.size - count)
    while values[first + count] - centre < centre - values[first]:
        first += 1
    while centre - values[first - 1] < values[first + count - 1] - centre:
        first -= 1
    window.nearest = first
    cdef double lower = max(centre - values[first], values[first + count - 1] - centre)
    if window.size & 1:
        return lower
    return lower / 2 + min(centre - values[first - 1], values[first + count] - centre) / 2


cdef void compute_running_median_mad(
    const double* x, Py_ssize_t n, Py_ssize_t half_width, double* medians, double* mads,
    Workspace work,
) noexcept nogil:
    """For each i, over the values of x[i - half_width : i + half_width + 1] that are not NaN."""
    cdef double* storage = allocate(&work, min(2 * half_width + 1, n) + 2)
    cdef Window window = Window(storage + 1, 0, 0)
    cdef Py_ssize_t i
    for i in range(min(half_width, n)):
        window.values[window.size] = x[i]
        window.size += not isnan(x[i])
    sort(window.values, window.size)
    storage[0], window.values[window.size] = -INFINITY, INFINITY
    for i in range(n):
        if i & 1023 == 0 and is_cancelled(work):
            return
        replace_value(
            &window, x[i - half_width - 1] if i > half_width else NAN,
            x[i + half_width] if i + half_width < n else NAN,
        )
        if window.size == 0:
            medians[i] = mads[i] = NAN
            continue
        medians[i] = window.values[(window.size - 1) >> 1] / 2 + window.values[window.size >> 1] / 2
        mads[i] = get_mad_factor() * compute_window_mad(&window, medians[i])


cdef Py_ssize_t get_running_median_size(Py_ssize_t n, Py_ssize_t half_width) noexcept nogil:
    return min(2 * half_width + 1, n) + PADDING_RESERVE
