"""The bandwidth at which a modal fit is most efficient, given its residuals."""

from libc.math cimport INFINITY

from fastrobust._kernels.primitives.loss_functions cimport DPSI, PSI, WELSCH, Loss
from fastrobust._kernels.runtime.workspace cimport allocate
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.binning cimport bin_linearly

cdef Loss GAUSSIAN = Loss(WELSCH, 1, 0, 0)


cdef double select_efficient_bandwidth(
    const Matrix* matrix, const double* r, double scale, double p, Workspace work
) noexcept nogil:
    """The h, from 1 to 10 scales, with the least estimated variance E[psi**2] / E[psi']**2.

    A penalty on small h keeps it from fitting the noise in that estimate.
    """
    cdef Py_ssize_t _, j, n = min(matrix.n_rows, <Py_ssize_t>RESIDUAL_BINS)
    cdef const double* counts = matrix.counts
    cdef double* values = allocate(&work, n)
    cdef double* nodes
    cdef double* bins
    cdef double slope, risk, min_risk = INFINITY, h = scale, best = 2.11 * scale
    if matrix.n_rows > n:
        nodes, bins = allocate(&work, n), allocate(&work, 2 * n)
        for j in range(n):
            nodes[j] = (j - n / 2.0) * 80.0 / n * scale
        bin_linearly(r, counts, matrix.n_rows, nodes[0], nodes[1] - nodes[0], n, bins)
        r, counts = nodes, bins
    for _ in range(48):
        simd.evaluate_loss(&GAUSSIAN, DPSI, r, n, h, values)
        slope = simd.sum_values(values, counts, n)
        simd.evaluate_loss(&GAUSSIAN, PSI, r, n, h, values)
        risk = simd.sum_squares(values, counts, n) * (
            (h / scale) * (h / scale) + 10 * p / matrix.total
        ) / (slope * slope)
        if slope > 0 and risk < min_risk:
            min_risk, best = risk, h
        h *= 1.05
    return best
