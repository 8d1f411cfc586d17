from fastrobust._kernels.design.model cimport Solution
from fastrobust._kernels.runtime.workspace cimport Workspace
from fastrobust._kernels.solvers.convergence cimport StoppingRule
from fastrobust._kernels.solvers.data_fit cimport DataFit
from fastrobust._kernels.solvers.design_operator cimport DesignOperator
from fastrobust._kernels.solvers.step_solver cimport StepSolver

cdef double run_irls(
    const DesignOperator* design, const DataFit* data_fit, StepSolver* solver, StoppingRule rule,
    bint takes_last_step, Solution* fit, Workspace work,
) noexcept nogil
