"""The scores of reweighted LTS, with the variance that it inherits from the raw fit."""

from libc.math cimport M_SQRT1_2, erf, pow, sqrt

from fastrobust._kernels.design.model cimport OK, WRONG_MODEL
from fastrobust._kernels.inference.scores cimport estimate_leverage_rejection, smooth_slopes
from fastrobust._kernels.primitives.loss_functions cimport BISQUARE, Loss
from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.regression.coverage cimport get_reweighting_cutoff
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.normal cimport compute_normal_density, solve_central_bound


cdef inline double compute_edge_mass(double z) noexcept nogil:
    """2 z phi(z): how strongly a mean over |Z| < z follows a shift of its window."""
    return 2 * z * compute_normal_density(z)


cdef Status compute_reweighted_scores(
    const Method* method, const ScoreInput* rows, Scores* scores, Workspace work
) noexcept nogil:
    """Each row's influence, directly and through the raw fit.

    An error in the raw fit shifts the window of retained rows, and a fraction 2 z phi(z) of it
    passes to the final fit. The densities come from a normal curve fitted to the retained rows.
    """
    if not method.reweight or rows.initial_u == NULL:
        return WRONG_MODEL
    cdef const Matrix* matrix = rows.matrix
    cdef Py_ssize_t i, n = matrix.n_rows
    cdef double h = simd.sum_values(rows.initial_weights, matrix.counts, n)
    cdef double window = min(max(get_reweighting_cutoff() * rows.initial_scale, 1.5), 8.0)
    cdef double regular_count = (
        simd.sum_values(rows.weights, matrix.counts, n) / erf(window * M_SQRT1_2)
    )
    cdef double coverage = min(h / regular_count, 0.999)
    cdef double inherited = compute_edge_mass(window) / (
        coverage - compute_edge_mass(solve_central_bound(coverage))
    )
    # Rows that a fit has selected understate its errors. The constants come from simulation.
    cdef double ratio = (matrix.n_columns - 1) / matrix.total
    cdef double trimming = sqrt(2 * (1 - h / matrix.total))
    cdef double correction = 1 + 0.72 * pow(ratio, 0.4) * trimming
    for i in range(n):
        scores.slopes[i] = rows.weights[i]
        scores.psi[i] = correction * (
            rows.weights[i] * rows.u[i] + inherited * rows.initial_weights[i] * rows.initial_u[i]
        )
    cdef Loss smooth_loss = Loss(BISQUARE, 2.3, 0, 0)
    if rows.distances != NULL:
        smooth_slopes(smooth_loss.tuning, 1, rows, scores, work)
        # One normal curve overstates the density of the residuals where the variance is high.
        scores.inflation += trimming * min(
            0.5 * estimate_leverage_rejection(&smooth_loss, rows, work), 0.1
        )
    return OK
