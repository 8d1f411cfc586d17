from fastrobust._kernels.design.model cimport FIXED, MAD, Design, Solution
from fastrobust._kernels.primitives.loss_functions cimport HUBER
from fastrobust._kernels.runtime.workspace cimport Workspace
from fastrobust._kernels.solvers.equations cimport Equations

cdef enum:
    SCREENING_BLOCK = 512
    MAX_BANDED_COEFFICIENTS = 64  # beyond which a Gram matrix costs more than the passes it saves

cdef void solve_huber_band(
    const Design* design, const Equations* equations, double half_width, Solution* fit,
    Workspace work,
) noexcept nogil


cdef inline bint can_use_huber_band(
    const Design* design, const Equations* equations
) noexcept nogil:
    """With that many rows, the band and its scratch memory need under 4 n doubles."""
    return (
        equations.loss.kind == HUBER and equations.scale.rule in (FIXED, MAD)
        and design.p <= MAX_BANDED_COEFFICIENTS
        and design.matrix.n_rows >= SCREENING_BLOCK * (design.p + 7)
    )
