from libc.stdint cimport uint64_t

from fastrobust._kernels.design.model cimport Design, Solution
from fastrobust._kernels.regression.descriptor cimport Estimator
from fastrobust._kernels.runtime.workspace cimport Workspace
from fastrobust._kernels.solvers.equations cimport Equations

cdef Estimator S_ESTIMATOR

cdef void solve_globally(
    const Design* design, const Equations* equations, uint64_t seed, Solution* fit, Workspace work
) noexcept nogil
