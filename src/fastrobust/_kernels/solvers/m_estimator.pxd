from fastrobust._kernels.design.model cimport Design, Method, Solution
from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace
from fastrobust._kernels.solvers.equations cimport Equations
from fastrobust._kernels.solvers.least_squares cimport get_least_squares_size

cdef void solve_equations(
    const Matrix* matrix, const Equations* equations, const double* gram_factor, Solution* fit,
    Workspace work,
) noexcept nogil
cdef bint start_from_least_squares(
    const Design* design, Solution* fit, Workspace work
) noexcept nogil
cdef void approximate_lad(
    const Matrix* matrix, double tolerance, Solution* fit, Workspace work
) noexcept nogil
cdef void start_regression(
    const Matrix* matrix, const double* weights, double* coef, Workspace work
) noexcept nogil
cdef void fit_m(
    const Design* design, const Method* method, Solution* fit, Workspace work
) noexcept nogil


cdef inline double get_convergence_tolerance() noexcept nogil:
    return 1e-8


cdef inline Py_ssize_t get_m_estimator_size(Py_ssize_t n, Py_ssize_t p) noexcept nogil:
    return n + get_least_squares_size(n, p) + (p + 1) * (p + 24) + 2 * PADDING_RESERVE
