"""The effect of one factor level, given all other coefficients: a problem in one variable."""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, ceil, fabs, sqrt

from fastrobust._kernels.design.absorbed cimport get_entry
from fastrobust._kernels.primitives.elementary cimport clip
from fastrobust._kernels.primitives.loss_functions cimport DPSI, RHO, WEIGHT, get_loss_traits
from fastrobust._kernels.runtime.workspace cimport allocate
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.selection cimport select, select_weighted

# On the change in a level's fitted values, relative to the scale.
cdef double TOLERANCE = 1e-10
# As in irls.pyx: until a step is this short, plain reweighting selects the local optimum.
cdef double NEWTON_THRESHOLD = 0.02

cdef enum:
    MAX_STEPS = 100
    MAX_STARTS = 64
    STEPS_PER_START = 3


cdef double select_level_quantile(LevelRows rows, double tau, Workspace work) noexcept nogil:
    """The least effect that minimises the check loss."""
    cdef Py_ssize_t i, n = rows.n
    cdef double* values = allocate(&work, n)
    cdef double* weights = allocate(&work, n)
    for i in range(n):
        values[i] = rows.values[i] / get_entry(rows.sqrt_weights, i)
    if rows.sqrt_weights == NULL and rows.counts == NULL:
        return select(values, n, <Py_ssize_t>ceil(tau * n)).lower
    for i in range(n):
        weights[i] = get_entry(rows.sqrt_weights, i) * get_entry(rows.counts, i)
    i = select_weighted(values, weights, NULL, n, tau * simd.sum_values(weights, NULL, n))
    return values[i]


cdef inline void subtract_effect(LevelRows rows, double effect, double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(rows.n):
        out[i] = rows.values[i] - effect * get_entry(rows.sqrt_weights, i)


cdef inline void multiply_by_indicator(LevelRows rows, double* x) noexcept nogil:
    if rows.counts != NULL:
        simd.multiply(x, rows.counts, rows.n)
    if rows.sqrt_weights != NULL:
        simd.multiply(x, rows.sqrt_weights, rows.n)


cdef void weigh_level(
    LevelRows rows, const Loss* loss, double scale, double effect, double* residuals,
    double* weights,
) noexcept nogil:
    """Write the residuals, and their robust weights times counts and sqrt_weights."""
    subtract_effect(rows, effect, residuals)
    simd.evaluate_loss(loss, WEIGHT, residuals, rows.n, scale, weights)
    multiply_by_indicator(rows, weights)


cdef double solve_level(
    LevelRows rows, const Loss* loss, double scale, double* residuals, double* weights,
    Workspace work,
) noexcept nogil:
    """Return a local minimiser of sum(count * rho(residual / scale)), by bracketed Newton steps.

    It starts from the mean under `weights`, or from the median if those are all zero. `residuals`
    and `weights` are left as by `weigh_level`.
    """
    cdef Py_ssize_t n = rows.n
    cdef double* slopes = allocate(&work, n)
    cdef double total = simd.sum_values(weights, rows.sqrt_weights, n)
    cdef double low = -INFINITY, high = INFINITY, step, unit, effect, curvature
    cdef bint is_convex = get_loss_traits(loss.kind).is_convex
    cdef int iteration
    if total > 0:
        effect = simd.dot(weights, rows.values, n) / total
    else:
        effect = select_level_quantile(rows, 0.5, work)
    if not scale > 0:
        subtract_effect(rows, effect, residuals)
        return effect

    for iteration in range(MAX_STEPS + 1):
        weigh_level(rows, loss, scale, effect, residuals, weights)
        total = simd.sum_values(weights, rows.sqrt_weights, n)
        if iteration == MAX_STEPS:
            break
        if not total > 0:
            effect, low, high = select_level_quantile(rows, 0.5, work), -INFINITY, INFINITY
            continue
        step, unit = simd.dot(weights, residuals, n) / total, scale * sqrt(n / total)
        if not fabs(step) > TOLERANCE * unit + 4 * DBL_EPSILON * fabs(effect):
            break
        if step > 0:
            low = effect
        else:
            high = effect
        if is_convex or fabs(step) < NEWTON_THRESHOLD * unit:
            simd.evaluate_loss(loss, DPSI, residuals, n, scale, slopes)
            multiply_by_indicator(rows, slopes)
            curvature = simd.sum_values(slopes, rows.sqrt_weights, n) / total
            step /= max(curvature, 0.01) if curvature > 0 else 0.5
            if not is_convex:
                step = clip(step, 5 * NEWTON_THRESHOLD * unit)
        effect = effect + step if low < effect + step < high else (low + high) / 2
    return effect


cdef inline double sum_level_loss(
    LevelRows rows, const Loss* loss, double scale, double effect, double* scratch
) noexcept nogil:
    subtract_effect(rows, effect, scratch)
    simd.evaluate_loss(loss, RHO, scratch, rows.n, scale, scratch)
    return simd.sum_values(scratch, rows.counts, rows.n)


cdef double search_level(
    LevelRows rows, const Loss* loss, double scale, Workspace work
) noexcept nogil:
    """Return the best effect from starts at single rows, or 0 if none improves on that."""
    cdef Py_ssize_t i, j, k, n = rows.n, start_count = min(n, <Py_ssize_t>MAX_STARTS)
    cdef Py_ssize_t tried_count = 0
    cdef double* residuals = allocate(&work, n)
    cdef double* weights = allocate(&work, n)
    cdef double tried[MAX_STARTS]
    cdef double effect, spacing, value, best_effect = 0
    cdef double best_value = (1 - 1e-9) * sum_level_loss(rows, loss, scale, 0, residuals)
    cdef int _
    for k in range(start_count):
        i = k * n // start_count
        effect = rows.values[i] / get_entry(rows.sqrt_weights, i)
        spacing = 0.3 * loss.tuning * scale / get_entry(rows.sqrt_weights, i)
        for j in range(tried_count):
            if fabs(effect - tried[j]) < spacing:
                break
        else:
            tried[tried_count] = effect
            tried_count += 1
            for _ in range(STEPS_PER_START):
                weigh_level(rows, loss, scale, effect, residuals, weights)
                effect += simd.dot(weights, residuals, n) / simd.sum_values(
                    weights, rows.sqrt_weights, n
                )
            value = sum_level_loss(rows, loss, scale, effect, residuals)
            if value < best_value and fabs(effect) < INFINITY:
                best_value, best_effect = value, effect
    return best_effect
