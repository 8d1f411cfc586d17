from fastrobust._kernels.penalty.problem cimport Iterate, PenalisedProblem, WorkingSet
from fastrobust._kernels.runtime.workspace cimport Workspace

cdef bint take_newton_step(
    const PenalisedProblem* problem, const WorkingSet* working_set, Iterate* iterate,
    double forcing, Workspace work,
) noexcept nogil
cdef Py_ssize_t get_newton_size(Py_ssize_t n, Py_ssize_t p, bint is_sparse) noexcept nogil
