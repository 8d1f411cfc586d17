from fastrobust._kernels.design.model cimport Solution
from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace
from fastrobust._kernels.solvers.equations cimport Equations
from fastrobust._kernels.solvers.m_estimator cimport get_m_estimator_size

cdef double compute_objective(
    const Matrix* matrix, const Equations* equations, const Solution* fit, Workspace work
) noexcept nogil
cdef void minimise_objective(
    const Matrix* matrix, const Equations* equations, Solution* fit, Workspace work
) noexcept nogil


cdef inline Py_ssize_t get_damped_newton_size(Py_ssize_t n, Py_ssize_t q) noexcept nogil:
    return max(2 * n + 3 * q * (q + 1) + PADDING_RESERVE, get_m_estimator_size(n, q))
