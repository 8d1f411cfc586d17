"""The estimating equations of an M-estimator: their scale, and their terms for each row."""

from fastrobust._kernels.design.model cimport FIXED, MAD, S_SCALE
from fastrobust._kernels.primitives.elementary cimport clip
from fastrobust._kernels.primitives.loss_functions cimport RHO, WEIGHT
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.scale cimport CLIPPED_SQUARE, solve_loss_scale, solve_m_scale
from fastrobust._kernels.statistics.selection cimport compute_median_magnitude


cdef double update_scale(
    const Matrix* matrix, const Scale* scale, const double* r, double guess, double tolerance,
    Workspace work,
) noexcept nogil:
    if scale.rule == FIXED:
        return scale.constant
    if scale.rule == MAD:
        return scale.constant * compute_median_magnitude(matrix, r, guess / scale.constant, work)
    cdef double target = scale.constant * (matrix.total - (matrix.n_columns - 1))
    if scale.rule == S_SCALE:
        return solve_loss_scale(matrix, r, &scale.loss, target, guess, tolerance)
    return solve_m_scale(matrix, r, CLIPPED_SQUARE, scale.tuning, target, guess, tolerance)


cdef void evaluate(
    const Matrix* matrix, const Equations* equations, LossComponent component, const Solution* fit,
    double* out,
) noexcept nogil:
    """Write each row's rho, psi or weight, times its frequency, to `out`."""
    cdef const double* w = equations.leverage_weights
    cdef const double* r = fit.residuals
    cdef Py_ssize_t i, n = matrix.n_rows
    if equations.schweppe:
        for i in range(n):
            out[i] = clip(r[i] / w[i], 1e308)
        r = out
    simd.evaluate_loss(&equations.loss, component, r, n, fit.scale, out)
    if not equations.schweppe or component != WEIGHT:
        simd.multiply(out, w, n)
    if equations.schweppe and component == RHO:
        simd.multiply(out, w, n)
    simd.multiply(out, matrix.counts, n)
