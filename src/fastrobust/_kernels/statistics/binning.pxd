# Linear binning: each value divides its weight between the two nearest points of a grid.

from libc.string cimport memset

from fastrobust._kernels.simd cimport smoothing_loops


cdef inline void bin_linearly(
    const double* x, const double* weights, Py_ssize_t n, double start, double spacing,
    Py_ssize_t n_bins, double* bins,
) noexcept nogil:
    """Values off the grid are left out. `bins` must hold 2 * n_bins numbers."""
    cdef double moved, carried = 0
    cdef Py_ssize_t k
    memset(bins, 0, 2 * n_bins * sizeof(double))
    smoothing_loops.add_to_bins(x, weights, n, start, spacing, n_bins - 1, bins)
    bins[2 * n_bins - 2] = 0
    for k in range(n_bins):
        moved = bins[2 * k + 1]
        bins[k], carried = bins[2 * k] - moved + carried, moved
