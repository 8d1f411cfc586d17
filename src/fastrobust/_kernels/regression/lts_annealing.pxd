from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.workspace cimport Workspace
from fastrobust._kernels.search.multistart cimport Candidate, Criterion

cdef void anneal_lts(
    const Criterion* criterion, const Matrix* matrix, Candidate* candidate, bint is_coarse,
    Workspace work,
) noexcept nogil
cdef Py_ssize_t get_annealing_size(Py_ssize_t n, Py_ssize_t q) noexcept nogil
