# The step solver of irls.pyx: it minimises the quadratic model
# step @ H @ step / 2 - gradient @ step, where `gradient` points downhill.
#
# This variant uses the Cholesky factorisation H = U.T @ U.

from libc.math cimport sqrt
from libc.string cimport memcpy

from fastrobust._kernels.runtime.workspace cimport Workspace, allocate
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.design_operator cimport (
    DesignOperator, compute_design_gram, multiply_design_transposed,
)

cdef struct StepSolver:
    Py_ssize_t p
    double* system        # the Gram matrix of [X, r], with stride p + 1; factorised in place
    const double* factor  # U: `system`, or the factor of X.T @ X, or NULL while there is neither
    double* gradient
    double* whitened_gradient  # inv(U.T) @ gradient, set by `solve_step`


cdef inline StepSolver allocate_cholesky_solver(
    Workspace* work, Py_ssize_t p, const double* gram_factor
) noexcept nogil:
    """`gram_factor`, which may be NULL, is the factor of X.T @ X."""
    cdef StepSolver solver
    solver.p, solver.factor = p, gram_factor
    solver.system = allocate(work, (p + 1) * (p + 1))
    solver.gradient = allocate(work, p)
    solver.whitened_gradient = allocate(work, p)
    return solver


cdef inline bint has_hessian(const StepSolver* solver) noexcept nogil:
    return solver.factor != NULL


cdef inline bint has_weighted_hessian(const StepSolver* solver) noexcept nogil:
    return solver.factor == solver.system


cdef inline bint update_hessian(
    StepSolver* solver, const DesignOperator* design, const double* r, const double* weights
) noexcept nogil:
    """Set H = X.T @ W @ X and gradient = X.T @ W @ r. Return whether H is singular."""
    cdef Py_ssize_t j, p = solver.p
    compute_design_gram(design, r, weights, solver.system)
    for j in range(p):
        solver.gradient[j] = solver.system[j * (p + 1) + p]
    solver.factor = solver.system
    return simd.factor_cholesky(solver.system, p, p + 1, 1) > 0


cdef inline void update_gradient(
    StepSolver* solver, const DesignOperator* design, const double* v, double multiplier
) noexcept nogil:
    """Set gradient = multiplier * X.T @ v, and keep H."""
    cdef Py_ssize_t j
    multiply_design_transposed(design, v, solver.gradient)
    for j in range(solver.p):
        solver.gradient[j] *= multiplier


cdef inline void whiten_gradient(const StepSolver* solver, double* v) noexcept nogil:
    """v = inv(U.T) @ v"""
    simd.solve_lower(solver.factor, solver.p, solver.p + 1, v)


cdef inline void convert_whitened_to_step(const StepSolver* solver, double* v) noexcept nogil:
    """v = inv(U) @ v"""
    simd.solve_upper(solver.factor, solver.p, solver.p + 1, v)


cdef inline double solve_step(
    StepSolver* solver, const double* coef, double* next_coef
) noexcept nogil:
    """Write the minimiser of the model about `coef` to `next_coef`. Return the step's H-norm."""
    cdef Py_ssize_t p = solver.p
    memcpy(solver.whitened_gradient, solver.gradient, p * sizeof(double))
    whiten_gradient(solver, solver.whitened_gradient)
    memcpy(next_coef, solver.whitened_gradient, p * sizeof(double))
    convert_whitened_to_step(solver, next_coef)
    simd.add_scaled(next_coef, 1, coef, p)
    return sqrt(simd.dot(solver.whitened_gradient, solver.whitened_gradient, p))


cdef inline double compute_step_norm(const StepSolver* solver, const double* step) noexcept nogil:
    """The H-norm, norm(U @ step): the change in the weighted fitted values."""
    cdef double entry, squares = 0
    cdef const double* row
    cdef Py_ssize_t j, p = solver.p
    for j in range(p):
        row = solver.factor + j * (p + 1)
        if row[j] != 0:  # the factor holds the reciprocals of its diagonal
            entry = step[j] / row[j] + simd.dot(row + j + 1, step + j + 1, p - j - 1)
            squares += entry * entry
    return sqrt(squares)
