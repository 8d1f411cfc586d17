"""An approximate, robust location and scale for a column."""

from libc.math cimport INFINITY, NAN, fabs, isfinite

from fastrobust._kernels.primitives.matrix cimport get_frequency
from fastrobust._kernels.runtime.workspace cimport allocate, allocate_indices
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.selection cimport select_weighted, sort_small

cdef enum:
    BLOCK_SIZE = 128


cdef void select_sample_rows(const Matrix* matrix, Py_ssize_t* sample_rows) noexcept nogil:
    """One row from each stratum of the repeated rows, at irregular offsets for periodic data."""
    cdef Py_ssize_t i, position, row = 0, n = matrix.n_rows
    cdef double target, block_count, preceding_count = 0
    for i in range(SAMPLE_SIZE):
        position = 16 * i + i * i * 7 % 16
        if matrix.counts == NULL:
            sample_rows[i] = position * n // (16 * SAMPLE_SIZE)
            continue
        target = position * matrix.total / (16 * SAMPLE_SIZE)
        while row + BLOCK_SIZE < n:
            block_count = simd.sum_values(matrix.counts + row, NULL, BLOCK_SIZE)
            if preceding_count + block_count > target:
                break
            row, preceding_count = row + BLOCK_SIZE, preceding_count + block_count
        while row < n - 1 and preceding_count + matrix.counts[row] <= target:
            row, preceding_count = row + 1, preceding_count + matrix.counts[row]
        sample_rows[i] = row


cdef LocationScale estimate_from_sample(double* ordered, bint centred) noexcept nogil:
    cdef double span = ordered[SAMPLE_SIZE - 1] - ordered[0], centre = ordered[SAMPLE_SIZE // 2]
    cdef double gap, min_gap = span, half_width = span
    cdef bint has_ties = False
    cdef int i, distinct_count = 1
    for i in range(SAMPLE_SIZE - 3):
        gap = ordered[i + 3] - ordered[i]
        has_ties |= gap == 0
        min_gap = min(min_gap, gap if gap else span)
    for i in range(SAMPLE_SIZE - 1):
        distinct_count += ordered[i + 1] > ordered[i]
    for i in range(SAMPLE_SIZE - SAMPLE_SIZE // 2):
        half_width = min(half_width, (ordered[i + SAMPLE_SIZE // 2] - ordered[i]) / 2)
    if distinct_count < 4 or not half_width > 1e-5 * span < min_gap:
        return LocationScale(centre, 0, has_ties)
    if centred:
        return LocationScale(centre, half_width, has_ties)
    return LocationScale(0, max(fabs(centre), half_width), has_ties)


cdef LocationScale estimate_location_scale(double* sample, bint centred) noexcept nogil:
    """The location and scale of a column, from its values at `select_sample_rows`.

    The scale is 0 if those rows are unreliable, as with many ties or an extreme value.
    """
    cdef Py_ssize_t i
    for i in range(SAMPLE_SIZE):
        if not isfinite(sample[i]):
            return LocationScale(0, NAN, False)
    sort_small(sample, SAMPLE_SIZE)
    cdef LocationScale estimate = estimate_from_sample(sample, centred)
    if not 1e-300 < estimate.scale < INFINITY:
        estimate.scale = 0
    return estimate


cdef double compute_column_median(
    const Matrix* matrix, const double* x, Workspace work
) noexcept nogil:
    cdef Py_ssize_t i, n = matrix.n_rows
    cdef double* values = allocate(&work, n)
    cdef double* counts = allocate(&work, n)
    for i in range(n):
        values[i], counts[i] = x[i], get_frequency(matrix, i)
    return values[select_weighted(values, counts, NULL, n, matrix.total / 2)]


cdef LocationScale measure_location_scale(
    const Matrix* matrix, const double* x, double guess, bint centred, Workspace work
) noexcept nogil:
    """The median, and the lower quartile of the distances from it that are not zero."""
    cdef Py_ssize_t i, n = matrix.n_rows
    cdef Workspace scratch = work
    cdef Py_ssize_t* rows = allocate_indices(&scratch, n)
    cdef double centre = guess if centred else 0
    cdef Py_ssize_t found_count = simd.find_outside(x, n, centre, centre, rows)
    if centred and (matrix.counts != NULL or 2 * found_count > n):  # else most rows equal the guess
        centre = compute_column_median(matrix, x, work)
        found_count = simd.find_outside(x, n, centre, centre, rows)
    if found_count == 0:
        return LocationScale(centre, 1 if isfinite(centre) else NAN, False)

    cdef Py_ssize_t size = found_count if matrix.counts != NULL else min(found_count, 100)
    cdef double* distances = allocate(&scratch, size)
    cdef double* counts = allocate(&scratch, size)
    cdef Py_ssize_t row
    for i in range(size):
        row = rows[i if size == found_count else i * found_count // size]
        distances[i], counts[i] = fabs(x[row] - centre), get_frequency(matrix, row)
    cdef double scale = distances[
        select_weighted(distances, counts, NULL, size, simd.sum_values(counts, NULL, size) / 4)
    ]
    # A column that decays smoothly to almost zero, like a radial basis function, has no outliers.
    cdef double peak = simd.find_max_magnitude(x, n)
    if 1e30 * scale < peak < INFINITY and (
        simd.count_within(x, NULL, n, 0.1 * peak) - simd.count_within(x, NULL, n, 1e-12 * peak) > 1
    ):
        scale = peak
    return LocationScale(centre, max(scale, 1e-300) if isfinite(scale + centre) else NAN, False)
