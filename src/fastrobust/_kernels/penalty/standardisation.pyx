"""The exact median and MAD of a column. They define the penalty, so no sample of rows will do."""

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy

from fastrobust._kernels.penalty.columns cimport count_entries
from fastrobust._kernels.primitives.matrix cimport get_column, get_frequency
from fastrobust._kernels.runtime.workspace cimport allocate
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.selection cimport median, select_weighted

cdef double MAD_CONSISTENCY_FACTOR = 1.482602218505602


cdef double compute_counted_median(double* x, double* counts, Py_ssize_t n) noexcept nogil:
    """It reorders x and `counts` together. `counts` may be NULL."""
    if counts == NULL:
        return median(x, n)
    cdef double half = simd.sum_values(counts, NULL, n) / 2, upper = INFINITY
    cdef Py_ssize_t i, index = select_weighted(x, counts, NULL, n, half)
    if simd.sum_values(counts, NULL, index + 1) > half:
        return x[index]
    for i in range(index + 1, n):
        upper = min(upper, x[i])
    return (x[index] + upper) / 2


cdef LocationScale measure_column(
    const Columns* design, Py_ssize_t j, bint is_centred, Workspace work
) noexcept nogil:
    """The centre is the median, or 0 if not `is_centred`. The scale is 0 only if no value differs.

    If most values equal the centre, as in an indicator, the scale is the median of the other
    distances times the root of their fraction, which is near the standard deviation.
    """
    cdef Py_ssize_t i, count = count_entries(design, j), nonzero_count = 0
    cdef double* x = allocate(&work, count + 1)
    cdef double* counts = NULL
    cdef double total = design.matrix.total
    if design.starts == NULL:
        memcpy(x, get_column(&design.matrix, j), count * sizeof(double))
        if design.matrix.counts != NULL:
            counts = allocate(&work, count)
            memcpy(counts, design.matrix.counts, count * sizeof(double))
    else:
        counts = allocate(&work, count + 1)
        memcpy(x, design.matrix.values + design.starts[j], count * sizeof(double))
        for i in range(count):
            counts[i] = get_frequency(&design.matrix, design.rows[design.starts[j] + i])
        if count < design.matrix.n_rows:  # one entry stands for all implicit zeros
            x[count], counts[count] = 0, total - simd.sum_values(counts, NULL, count)
            count += 1
    cdef double centre = compute_counted_median(x, counts, count) if is_centred else 0
    for i in range(count):
        x[i] = fabs(x[i] - centre)
    cdef double scale = MAD_CONSISTENCY_FACTOR * compute_counted_median(x, counts, count)
    if scale > 0:
        return LocationScale(centre, scale, False)
    for i in range(count):
        if x[i] > 0:
            x[nonzero_count] = x[i]
            if counts != NULL:
                counts[nonzero_count] = counts[i]
            nonzero_count += 1
    if nonzero_count:
        scale = compute_counted_median(x, counts, nonzero_count) * sqrt(
            (nonzero_count if counts == NULL else simd.sum_values(counts, NULL, nonzero_count))
            / total
        )
    return LocationScale(centre, scale, True)
