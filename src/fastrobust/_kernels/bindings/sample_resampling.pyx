"""Python bindings that resample one or more samples.

Resample number b depends only on the seed and b. Each function computes the `count` resamples from
number `first`, and returns a row for each.
"""

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.string cimport memset

from fastrobust._kernels.bindings.arrays cimport create_vector, get_data
from fastrobust._kernels.bindings.statistics cimport CompiledStatistic
from fastrobust._kernels.runtime.random cimport Stream, create_substream, draw_below
from fastrobust._kernels.runtime.workspace cimport (
    PADDING_RESERVE, Workspace, allocate, allocate_indices, create_workspace,
)
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.correlation cimport (
    CorrelationKind, compute_correlation, get_correlation_size,
)
from fastrobust._kernels.statistics.univariate cimport (
    Statistic, evaluate_sorted, get_statistic_size,
)

cnp.import_array()


cdef inline void repeat_values(
    const double* x, const Py_ssize_t* counts, Py_ssize_t n, double* out
) noexcept nogil:
    """numpy.repeat. It writes four copies at once, so `out` needs four spare entries."""
    cdef Py_ssize_t i, k
    for i in range(n):
        out[0] = out[1] = out[2] = out[3] = x[i]
        for k in range(4, counts[i]):
            out[k] = x[i]
        out += counts[i]


def resample_statistics(
    list statistics, const double[::1] sorted_x, const Py_ssize_t[::1] ranks, uint64_t seed,
    Py_ssize_t first, Py_ssize_t count,
):
    """Each statistic of each bootstrap resample of x, where x[i] is sorted_x[ranks[i]].

    Counting the draws of each rank yields the resample in sorted order.
    """
    cdef Py_ssize_t _, b, j, size = 0, n = len(sorted_x), m = len(statistics)
    cdef CompiledStatistic compiled
    for compiled in statistics:
        size = max(size, get_statistic_size(&compiled.statistic, n))
    size += 3 * n + m + PADDING_RESERVE
    results, memory = create_vector(m * count), create_vector(size)
    cdef double* out = get_data(results)
    cdef Workspace work = create_workspace(get_data(memory), size, NULL)
    cdef double* x = allocate(&work, n + 4)
    cdef Py_ssize_t* counts = allocate_indices(&work, n)
    cdef const Statistic** pointers = <const Statistic**>allocate(&work, m)
    cdef Stream stream
    for j, compiled in enumerate(statistics):
        pointers[j] = &compiled.statistic
    with nogil:
        for b in range(count):
            stream = create_substream(seed, first + b)
            memset(counts, 0, n * sizeof(Py_ssize_t))
            for _ in range(n):
                counts[ranks[draw_below(&stream, n)]] += 1
            repeat_values(&sorted_x[0], counts, n, x)
            for j in range(m):
                out[b * m + j] = evaluate_sorted(pointers[j], x, n, work)
    return results.reshape(count, m)


cdef double compute_weighted_variance(
    const double* sorted_x, const double* weights, Py_ssize_t n, double tail, double* scratch
) noexcept nogil:
    """The variance after Winsorizing a weight of `tail` at each end."""
    cdef Py_ssize_t i, low = 0, high = n - 1
    cdef double below = weights[0], above = weights[n - 1]
    cdef double total = simd.sum_values(weights, NULL, n)
    tail += 1e-12 * total  # rounding in fractional weights must not move a bound
    while below <= tail:
        low += 1
        below += weights[low]
    while above <= tail:
        high -= 1
        above += weights[high]
    for i in range(n):
        scratch[i] = min(max(sorted_x[i], sorted_x[low]), sorted_x[high]) - sorted_x[low]
    simd.affine_clip(scratch, 1, n, simd.dot(scratch, weights, n) / total, 1, INFINITY, scratch)
    return simd.sum_squares(scratch, weights, n) / (total - 1)


def compute_pooled_variance(const double[::1] sorted_x, const double[::1] weights, double tail):
    """The Winsorized variance of sorted values with frequency weights."""
    scratch = create_vector(len(sorted_x))
    return compute_weighted_variance(
        &sorted_x[0], &weights[0], len(sorted_x), tail, get_data(scratch)
    )


def resample_pooled_variance(
    const double[::1] sorted_x, const double[::1] weights, double tail,
    const Py_ssize_t[::1] ranks, const Py_ssize_t[::1] sizes, uint64_t seed, Py_ssize_t first,
    Py_ssize_t count,
):
    """`compute_pooled_variance` when each group is resampled separately.

    `ranks` lists the groups, of `sizes` values, in turn. Group j is drawn as by
    `resample_statistics` with seed ^ j.
    """
    cdef Py_ssize_t _, b, j, start, rank, n = len(sorted_x), size = 2 * n + PADDING_RESERVE
    results, memory = create_vector(count), create_vector(size)
    cdef double* out = get_data(results)
    cdef Workspace work = create_workspace(get_data(memory), size, NULL)
    cdef double* drawn = allocate(&work, n)
    cdef double* scratch = allocate(&work, n)
    cdef Stream stream
    with nogil:
        for b in range(count):
            memset(drawn, 0, n * sizeof(double))
            start = 0
            for j in range(sizes.shape[0]):
                stream = create_substream(seed ^ j, first + b)
                for _ in range(sizes[j]):
                    rank = ranks[start + draw_below(&stream, sizes[j])]
                    drawn[rank] += weights[rank]
                start += sizes[j]
            out[b] = compute_weighted_variance(&sorted_x[0], drawn, n, tail, scratch)
    return results


cdef inline void draw_pairs(
    const double* x, const double* y, Py_ssize_t n, bint permute, Stream stream, double* out
) noexcept nogil:
    """Write a bootstrap resample, or x with a permutation of y, to out[:n] and out[n:]."""
    cdef Py_ssize_t i, index
    for i in range(n):
        if permute:
            index = draw_below(&stream, i + 1)
            out[i], out[n + i] = x[i], y[i]
            out[n + i], out[n + index] = out[n + index], out[n + i]
        else:
            index = draw_below(&stream, n)
            out[i], out[n + i] = x[index], y[index]


def resample_pairs(
    const double[::1] x, const double[::1] y, bint permute, uint64_t seed, Py_ssize_t first,
    Py_ssize_t count,
):
    """The resampled pairs themselves, with shape (count, 2, n)."""
    cdef Py_ssize_t b, n = len(x)
    results = create_vector(2 * n * count)
    cdef double* out = get_data(results)
    with nogil:
        for b in range(count):
            draw_pairs(&x[0], &y[0], n, permute, create_substream(seed, first + b), out + 2 * n * b)
    return results.reshape(count, 2, n)


def correlate_pairs(CorrelationKind kind, double fraction, double[:, :, ::1] pairs):
    """The correlation of each of the samples `pairs[b]`, of shape (2, n), which it overwrites."""
    cdef Py_ssize_t b, n = pairs.shape[2], size = get_correlation_size(n)
    results, memory = create_vector(pairs.shape[0]), create_vector(size)
    cdef double* out = get_data(results)
    cdef Workspace work = create_workspace(get_data(memory), size, NULL)
    with nogil:
        for b in range(pairs.shape[0]):
            out[b] = compute_correlation(kind, fraction, &pairs[b, 0, 0], &pairs[b, 1, 0], n, work)
    return results
