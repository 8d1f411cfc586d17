from fastrobust._kernels.primitives.loss_functions cimport Loss
from fastrobust._kernels.primitives.matrix cimport Matrix

# The bounded function whose sum defines an M-scale. Each rises from 0 to 1.
cdef enum ScaleLoss:
    BISQUARE_RHO
    CLIPPED_SQUARE
    OTHER_RHO  # only through solve_loss_scale

cdef double solve_m_scale(
    const Matrix* matrix, const double* r, ScaleLoss loss, double tuning, double target,
    double guess, double tolerance,
) noexcept nogil
cdef double solve_loss_scale(
    const Matrix* matrix, const double* r, const Loss* loss, double target, double guess,
    double tolerance,
) noexcept nogil
