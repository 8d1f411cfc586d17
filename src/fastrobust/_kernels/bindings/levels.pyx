"""Find the factor levels of a fit that have too few rows apart from outliers."""

cimport numpy as cnp
from libc.math cimport INFINITY, NAN, fabs, isnan, sqrt

from fastrobust._kernels.bindings.arrays cimport create_vector, get_data, get_step
from fastrobust._kernels.simd cimport loops as simd

cnp.import_array()

cdef enum:
    BLOCK_SIZE = 256

cdef struct RowFrequencies:
    const double* frequencies   # 0 for a row of zero weight
    const double* outlier_frequencies  # 0 unless the row is an outlier
    Py_ssize_t n
    Py_ssize_t step

cdef struct LevelCounts:
    double rows
    double outliers

# A column that may be an indicator. Its level is the rows that hold the higher of its two values.
cdef struct Level:
    Py_ssize_t column
    const double* x
    double first
    double other
    LevelCounts level_counts  # of the rows that hold the other value


cdef inline bint is_weak(LevelCounts level_counts) noexcept:
    return level_counts.outliers > 0 and level_counts.rows - level_counts.outliers < max(
        level_counts.outliers, 2.0
    )


cdef inline bint count_block(Level* level, RowFrequencies rows, Py_ssize_t start) noexcept:
    """Return False if the column has a third distinct value."""
    cdef double block[BLOCK_SIZE]
    cdef Py_ssize_t found[BLOCK_SIZE]
    cdef Py_ssize_t k, row, n = min(rows.n - start, <Py_ssize_t>BLOCK_SIZE)
    simd.affine_clip(level.x + start * rows.step, rows.step, n, 0, 1, INFINITY, block)
    for k in range(simd.find_outside(block, n, level.first, level.first, found)):
        row = start + found[k]
        if rows.frequencies[row] > 0:
            if block[found[k]] != level.other and not isnan(level.other):
                return False
            level.other = block[found[k]]
            level.level_counts.rows += rows.frequencies[row]
            level.level_counts.outliers += rows.outlier_frequencies[row]
    return True


cdef Py_ssize_t select_indicators(Level* levels, Py_ssize_t count, RowFrequencies rows) noexcept:
    """Count the levels, in blocks that suit any layout. Return how many have two values."""
    cdef Py_ssize_t j, start, kept
    for start in range(0, rows.n, 256):
        kept = 0
        for j in range(count):
            if count_block(levels + j, rows, start):
                levels[kept] = levels[j]
                kept += start + BLOCK_SIZE < rows.n or not isnan(levels[j].other)
        count = kept
    return count


cdef bint is_in_no_level(const Level* levels, Py_ssize_t count, Py_ssize_t offset) noexcept:
    cdef Py_ssize_t j
    for j in range(count):
        if levels[j].x[offset] == max(levels[j].first, levels[j].other):
            return False
    return True


cdef LevelCounts count_reference_level(
    const Level* levels, Py_ssize_t count, RowFrequencies rows
) noexcept:
    """The rows in no level, which are counted only until they prove to be enough."""
    cdef LevelCounts level_counts = LevelCounts(0, 0)
    cdef Py_ssize_t i
    for i in range(rows.n):
        if rows.outlier_frequencies[i] and is_in_no_level(levels, count, i * rows.step):
            level_counts.outliers += rows.outlier_frequencies[i]
    level_counts.rows = level_counts.outliers
    for i in range(rows.n):
        if not is_weak(level_counts):
            break
        if is_in_no_level(levels, count, i * rows.step):
            level_counts.rows += rows.frequencies[i] - rows.outlier_frequencies[i]
    return level_counts


def find_weak_levels(
    cnp.ndarray x not None, cnp.ndarray residuals not None, cnp.ndarray robust_weights not None,
    cnp.ndarray weights, cnp.ndarray counts, double cutoff,
):
    """(column, outliers, rows) where at most one row, or under half, is not an outlier.

    Column −1 stands for the rows in no indicator. A cutoff of zero stands for an exact fit.
    """
    cdef Py_ssize_t i, j, first_active_row = 0, n = x.shape[0], k = x.shape[1]
    memory = create_vector(2 * n + k * sizeof(Level) // sizeof(double))
    cdef double* frequencies = get_data(memory)
    cdef double* outlier_frequencies = frequencies + n
    cdef Level* levels = <Level*>(outlier_frequencies + n)
    cdef RowFrequencies rows = RowFrequencies(frequencies, outlier_frequencies, n, get_step(x, 0))
    cdef LevelCounts level_counts, total = LevelCounts(0, 0)
    cdef double precision
    for i in range(n - 1, -1, -1):
        precision = 1 if weights is None else get_data(weights)[i]
        frequencies[i] = (1 if counts is None else get_data(counts)[i]) * (precision > 0)
        outlier_frequencies[i] = frequencies[i] * (
            fabs(get_data(residuals)[i]) * sqrt(precision) > cutoff if cutoff
            else get_data(robust_weights)[i] == 0
        )
        total = LevelCounts(total.rows + frequencies[i], total.outliers + outlier_frequencies[i])
        first_active_row = i if frequencies[i] else first_active_row
    for j in range(k):
        levels[j] = Level(j, get_data(x) + j * get_step(x, 1), NAN, NAN, LevelCounts(0, 0))
        levels[j].first = levels[j].x[first_active_row * rows.step]

    cdef Py_ssize_t count = select_indicators(levels, k, rows) if total.outliers else 0
    weak = []
    for j in range(count + 1 if count else 0):
        level_counts = levels[j].level_counts if j < count else count_reference_level(
            levels, count, rows
        )
        if j < count and levels[j].first > levels[j].other:
            level_counts = LevelCounts(
                total.rows - level_counts.rows, total.outliers - level_counts.outliers
            )
        if is_weak(level_counts):
            weak.append(
                (levels[j].column if j < count else -1, level_counts.outliers, level_counts.rows)
            )
    return weak
