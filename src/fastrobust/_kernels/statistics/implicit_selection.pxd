from fastrobust._kernels.runtime.random cimport Stream, draw_uniform
from fastrobust._kernels.runtime.workspace cimport Workspace
from fastrobust._kernels.statistics.selection cimport OrderStatistics

# A position in sorted order: just after the values equal to `value` if inclusive, else just before.
cdef struct Cut:
    double value
    bint inclusive

# A systematic sampler: it picks one value at random from each run of `spacing` values.
cdef struct Picker:
    double spacing
    double next  # the number of values to skip before the next pick
    double run_remainder  # the values of the current run that follow the next pick
    Stream stream
    double* picked
    Py_ssize_t n_picked
    Py_ssize_t capacity

# A set too large to store, such as all the differences between two of n numbers.
cdef struct ImplicitSet:
    const void* data
    long long size
    long long (*count_before)(const void* data, Cut cut, Workspace work) noexcept nogil
    void (*pick_between)(
        const void* data, Cut low, Cut high, Picker* picker, Workspace work
    ) noexcept nogil
    double resolution  # values closer than this, relative to 1 + their size, count as equal

cdef OrderStatistics select_implicit(
    const ImplicitSet* values, long long rank, bint with_next, Py_ssize_t capacity, Workspace work
) noexcept nogil


cdef inline void pick(Picker* picker, double value) noexcept nogil:
    """Take the value at picker.next, and choose the next."""
    cdef double offset = 0
    if picker.n_picked < picker.capacity:
        picker.picked[picker.n_picked] = value
        picker.n_picked += 1
    if picker.spacing > 1:
        offset = <long long>(draw_uniform(&picker.stream) * picker.spacing)
    picker.next += 1 + picker.run_remainder + offset
    picker.run_remainder = picker.spacing - 1 - offset
