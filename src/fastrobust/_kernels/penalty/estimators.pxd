from fastrobust._kernels.design.model cimport Scale
from fastrobust._kernels.penalty.problem cimport Iterate, PenalisedProblem
from fastrobust._kernels.runtime.workspace cimport Workspace
from fastrobust._kernels.solvers.convergence cimport StoppingRule

cdef double estimate_residual_scale(
    const PenalisedProblem* problem, const Iterate* iterate, const Scale* scale, Workspace work
) noexcept nogil
cdef void solve_with_scale(
    PenalisedProblem* problem, Iterate* iterate, const Scale* scale, StoppingRule rule,
    Workspace work,
) noexcept nogil
cdef void solve_quantile(
    const PenalisedProblem* original, Iterate* iterate, double tau, double* multipliers,
    StoppingRule rule, Workspace work,
) noexcept nogil
