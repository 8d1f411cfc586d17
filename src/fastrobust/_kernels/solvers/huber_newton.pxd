from fastrobust._kernels.design.model cimport Design, Solution
from fastrobust._kernels.runtime.workspace cimport Workspace
from fastrobust._kernels.solvers.equations cimport Equations

cdef void solve_weighted_huber(
    const Design* design, const Equations* equations, Solution* fit, Workspace work
) noexcept nogil
