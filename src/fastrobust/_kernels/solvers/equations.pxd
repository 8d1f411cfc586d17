from fastrobust._kernels.design.model cimport Scale, Solution
from fastrobust._kernels.primitives.loss_functions cimport Loss, LossComponent
from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.workspace cimport Workspace

# The equations sum(psi(r / s) * x) = 0, with s given by a rule.
cdef struct Equations:
    Loss loss
    Scale scale
    int max_iter
    double tolerance  # on the change in the fitted values, relative to s
    # For a GM-estimator, else NULL. Mallows's form weights psi(u) by w, and Schweppe's psi(u / w).
    const double* leverage_weights
    bint schweppe

cdef double update_scale(
    const Matrix* matrix, const Scale* scale, const double* r, double guess, double tolerance,
    Workspace work,
) noexcept nogil
cdef void evaluate(
    const Matrix* matrix, const Equations* equations, LossComponent component, const Solution* fit,
    double* out,
) noexcept nogil
