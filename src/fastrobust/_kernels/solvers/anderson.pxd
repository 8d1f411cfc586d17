# Anderson acceleration of the iteration coef += inv(H) @ gradient, with a safeguard.
#
# The last few steps, and the changes in the gradient that they caused, predict where the gradient
# vanishes. That corrects both for H being an approximate Hessian and for the feedback through the
# scale, at a cost that does not depend on n.

from libc.string cimport memcpy

from fastrobust._kernels.runtime.workspace cimport Workspace, allocate
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.step_solver cimport (
    StepSolver, convert_whitened_to_step, whiten_gradient,
)

cdef enum:
    HISTORY_CAPACITY = 4

cdef struct Accelerator:
    Py_ssize_t p
    Py_ssize_t history_length
    double* coefs      # previous iterates, newest first
    double* gradients  # at those iterates
    double* gradient_changes  # scratch
    double* fallback_coef     # the result of the plain step that the last extrapolation replaced
    bint is_extrapolated      # whether the current iterate is an extrapolation
    int restart_count
    int plain_step_count      # plain steps to take before the next extrapolation


cdef inline Accelerator allocate_accelerator(Workspace* work, Py_ssize_t p) noexcept nogil:
    cdef Py_ssize_t size = HISTORY_CAPACITY * p
    cdef double* memory = allocate(work, 3 * size + p)
    return Accelerator(
        p=p, history_length=0, coefs=memory, gradients=memory + size,
        gradient_changes=memory + 2 * size, fallback_coef=memory + 3 * size,
        is_extrapolated=False, restart_count=0, plain_step_count=0,
    )


cdef inline void restart_acceleration(Accelerator* accelerator) noexcept nogil:
    accelerator.history_length, accelerator.is_extrapolated = 0, False
    accelerator.restart_count += 1


cdef inline void reject_extrapolation(Accelerator* accelerator, double* coef) noexcept nogil:
    """Restore the plain step's result. Each rejection delays the next extrapolation further."""
    memcpy(coef, accelerator.fallback_coef, accelerator.p * sizeof(double))
    restart_acceleration(accelerator)
    accelerator.plain_step_count = accelerator.restart_count


cdef inline void record_iterate(
    Accelerator* accelerator, const double* coef, const double* gradient, const double* next_coef
) noexcept nogil:
    """`next_coef` is the result of the plain step from `coef`."""
    cdef Py_ssize_t j, p = accelerator.p
    accelerator.history_length = min(
        accelerator.history_length + 1, p, <Py_ssize_t>HISTORY_CAPACITY
    )
    for j in range(accelerator.history_length * p - 1, p - 1, -1):
        accelerator.coefs[j] = accelerator.coefs[j - p]
        accelerator.gradients[j] = accelerator.gradients[j - p]
    memcpy(accelerator.coefs, coef, p * sizeof(double))
    memcpy(accelerator.gradients, gradient, p * sizeof(double))
    memcpy(accelerator.fallback_coef, next_coef, p * sizeof(double))


cdef inline void extrapolate_step(
    const Accelerator* accelerator, const StepSolver* solver, const double* coef, double* step
) noexcept nogil:
    """Write the accelerated step, after `solve_step`. With no history it is the plain step."""
    cdef double system[HISTORY_CAPACITY * (HISTORY_CAPACITY + 1)]
    cdef double mixing_weights[HISTORY_CAPACITY]
    cdef double* changes = accelerator.gradient_changes
    cdef Py_ssize_t a, b, j, p = accelerator.p, m = accelerator.history_length
    for a in range(m):
        for j in range(p):
            changes[a * p + j] = solver.gradient[j] - accelerator.gradients[a * p + j]
        whiten_gradient(solver, changes + a * p)
        for b in range(a + 1):
            system[b * (m + 1) + a] = simd.dot(changes + a * p, changes + b * p, p)
        system[a * (m + 1) + m] = simd.dot(changes + a * p, solver.whitened_gradient, p)
    simd.factor_cholesky(system, m, m + 1, 0)
    simd.read_solution(system, m, mixing_weights)

    memcpy(step, solver.whitened_gradient, p * sizeof(double))
    for a in range(m):
        for j in range(p):
            step[j] -= mixing_weights[a] * changes[a * p + j]
    convert_whitened_to_step(solver, step)
    for a in range(m):
        for j in range(p):
            step[j] -= mixing_weights[a] * (coef[j] - accelerator.coefs[a * p + j])
