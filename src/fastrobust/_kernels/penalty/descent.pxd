from fastrobust._kernels.penalty.problem cimport Iterate, PenalisedProblem
from fastrobust._kernels.runtime.workspace cimport Workspace
from fastrobust._kernels.solvers.convergence cimport StoppingRule

cdef void minimise_penalised(
    const PenalisedProblem* problem, Iterate* iterate, StoppingRule rule, Workspace work
) noexcept nogil
cdef Py_ssize_t get_descent_size(Py_ssize_t n, Py_ssize_t p, bint is_sparse) noexcept nogil
