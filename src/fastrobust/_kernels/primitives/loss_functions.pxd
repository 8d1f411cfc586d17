# Each loss is written at unit tuning, v = r / (tuning * scale), without
# branches that depend on v, and so that no v can make it overflow.

from libc.math cimport copysign, fabs, log, log1p

from fastrobust._kernels.primitives.elementary cimport clip, exp_negative
from fastrobust._kernels.runtime.errors cimport abort_with_message

cpdef enum LossKind:
    HUBER
    BISQUARE
    HAMPEL
    WELSCH
    CAUCHY
    LQQ

cpdef enum LossComponent:
    RHO
    PSI     # rho'
    DPSI    # rho''
    WEIGHT  # psi / v

cdef struct Loss:
    LossKind kind
    double tuning
    # For HAMPEL and LQQ, in units of `tuning`: where psi's last nonzero piece starts, and ends.
    double last_knot
    double cutoff

cdef struct LossTraits:
    bint is_convex   # psi is monotone, so the estimating equations have one solution
    bint is_bounded  # rho has a finite maximum


cdef inline LossTraits get_loss_traits(LossKind kind) noexcept nogil:
    if kind == HUBER:
        return LossTraits(is_convex=True, is_bounded=False)
    if kind in (BISQUARE, HAMPEL, LQQ, WELSCH):
        return LossTraits(is_convex=False, is_bounded=True)
    if kind != CAUCHY:
        abort_with_message("unknown LossKind in get_loss_traits")
    return LossTraits(is_convex=False, is_bounded=False)


cdef inline double compute_clipped_square(double v) noexcept nogil:
    return min(v * v, 1.0)


cdef inline double evaluate_huber(LossComponent component, double v, Loss loss) noexcept nogil:
    cdef double size = fabs(v)
    cdef double inner = min(size, 1.0)
    if component == RHO:
        return inner * (size - inner / 2)
    if component == PSI:
        return copysign(inner, v)
    if component == DPSI:
        return 1.0 if size <= 1 else (0.0 if size > 1 else size)
    return 1 / max(size, 1.0)


cdef inline double evaluate_bisquare(LossComponent component, double v, Loss loss) noexcept nogil:
    cdef double t = compute_clipped_square(v)
    if component == RHO:
        return t * (1.0 / 2 + t * (t * (1.0 / 6) - 1.0 / 2))
    if component == PSI:
        return clip(v, 1.0) * (1 - t) * (1 - t)
    if component == DPSI:
        return (1 - t) * (1 - 5 * t)
    return (1 - t) * (1 - t)


cdef inline double evaluate_hampel(LossComponent component, double v, Loss loss) noexcept nogil:
    cdef double size = min(fabs(v), loss.cutoff)
    cdef double slope = 1 / (loss.cutoff - loss.last_knot)
    cdef double descent = max(size - loss.last_knot, 0.0)
    cdef double height = min(min(size, 1.0), (loss.cutoff - size) * slope)
    if component == RHO:
        return evaluate_huber(RHO, size, loss) - slope * descent * descent / 2
    if component == PSI:
        return copysign(height, v)
    if component == DPSI:
        return -slope if descent > 0 and size < loss.cutoff else evaluate_huber(DPSI, size, loss)
    return 1.0 if size <= 1 else height / size


cdef inline double evaluate_lqq(LossComponent component, double v, Loss loss) noexcept nogil:
    """psi' is 1 up to 1, falls linearly to -max_descent at the knot, and rises linearly to 0."""
    cdef double tail_length = loss.cutoff - loss.last_knot
    cdef double max_descent = (loss.last_knot + 1) / (loss.cutoff - 1)
    cdef double fall = (1 + max_descent) / (loss.last_knot - 1), rise = max_descent / tail_length
    cdef double size = min(fabs(v), loss.cutoff)
    cdef double inner = min(size, loss.last_knot)
    cdef double bend = max(inner - 1, 0.0), tail = size - inner, remainder = loss.cutoff - size
    cdef double height = (
        rise / 2 * remainder * remainder if tail > 0 else size - fall / 2 * bend * bend
    )
    if component == RHO:
        return (
            inner * inner / 2 - fall / 6 * bend * bend * bend
            + rise / 6 * tail * (tail * tail + 3 * tail_length * remainder)
        )
    if component == PSI:
        return copysign(height, v)
    if component == DPSI:
        return -rise * remainder if tail > 0 else 1 - fall * bend
    return 1.0 if size <= 1 else height / size


cdef inline double evaluate_welsch(LossComponent component, double v, Loss loss) noexcept nogil:
    cdef double inner = clip(v, 40.0)
    cdef double t = inner * inner / 2
    cdef double weight = exp_negative(-t)
    if component == RHO:
        # The series avoids the cancellation in 1 - weight.
        return t * (1 - t / 2 * (1 - t / 3 * (1 - t / 4))) if t < 1e-3 else 1 - weight
    if component == PSI:
        return inner * weight
    if component == DPSI:
        return (1 - 2 * t) * weight
    return weight


cdef inline double evaluate_cauchy(LossComponent component, double v, Loss loss) noexcept nogil:
    cdef double inner = clip(v, 1e150)
    cdef double weight = 1 / (1 + inner * inner)
    if component == RHO:
        return log1p(v * v) / 2 if inner == v else log(fabs(v))
    if component == PSI:
        return inner * weight
    if component == DPSI:
        return weight * (2 * weight - 1)
    return weight
