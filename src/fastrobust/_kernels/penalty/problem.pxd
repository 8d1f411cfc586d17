# The problem that every penalised estimator reduces to. With u = (y - X @ coef) / scale, minimise
#
#     mean(scale**2 * (rho(u) + tilt * u)) + sum(l1 * abs(f * coef) + l2 * (f * coef)**2 / 2),
#
# where f is `factors`, and the mean is weighted by the design's counts.

from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy

from fastrobust._kernels.penalty.columns cimport Columns, subtract_product
from fastrobust._kernels.primitives.loss_functions cimport HUBER, PSI, Loss
from fastrobust._kernels.runtime.workspace cimport Workspace, allocate, allocate_indices
from fastrobust._kernels.simd cimport loops as simd

cdef struct PenalisedProblem:
    Columns design
    const double* y
    const double* factors  # 0 for the intercept
    double l1
    double l2
    Loss loss
    double scale
    double tilt

# A point, and what the solver carries from one problem to a similar one.
cdef struct Iterate:
    double* coef
    double* residuals
    double* activities      # abs(gradient) / (its L1 bound); over 1, a zero coefficient must move
    double screening_bound  # the activity that admits a column; NaN if `activities` is stale
    double damping          # of Newton's step, relative to the diagonal of X.T @ W @ X
    bint prefers_cholesky   # conjugate gradients were slower
    int n_iter              # counts only the iterations that moved by more than the tolerance
    bint converged

# The columns that may be nonzero.
cdef struct WorkingSet:
    Py_ssize_t* indices
    Py_ssize_t size
    double* curvatures  # by column: the diagonal of X.T @ W @ X, set wherever coef is nonzero


cdef inline void set_squared_loss(PenalisedProblem* problem) noexcept nogil:
    """Huber's loss, with its corners beyond any residual."""
    problem.loss.kind, problem.loss.tuning, problem.scale, problem.tilt = HUBER, 1, 1e120, 0


cdef inline double get_l1_weight(const PenalisedProblem* problem, Py_ssize_t j) noexcept nogil:
    """The multiplier of abs(coef[j]), when the loss is a sum and not a mean."""
    return problem.design.matrix.total * problem.l1 * problem.factors[j]


cdef inline double get_l2_weight(const PenalisedProblem* problem, Py_ssize_t j) noexcept nogil:
    return problem.design.matrix.total * problem.l2 * problem.factors[j] * problem.factors[j]


cdef inline double compute_penalty(
    const PenalisedProblem* problem, const double* coef
) noexcept nogil:
    cdef double size, total = 0
    cdef Py_ssize_t j
    for j in range(problem.design.matrix.n_columns):
        size = fabs(problem.factors[j] * coef[j])
        total += size * (problem.l1 + problem.l2 * size / 2)
    return total


cdef inline double count_parameters(
    const PenalisedProblem* problem, const double* coef
) noexcept nogil:
    """The degrees of freedom: exact for a lasso, and with a ridge as for uncorrelated columns."""
    cdef Py_ssize_t j, p = problem.design.matrix.n_columns
    cdef double total = 0, support_size = p - simd.count_within(coef, NULL, p, 0)
    cdef double eigenvalue = max(support_size / problem.design.matrix.total, 1.0)
    for j in range(p):
        if coef[j]:
            total += 1 / (eigenvalue + problem.l2 * problem.factors[j] * problem.factors[j])
    return total


cdef inline void compute_scores(
    const PenalisedProblem* problem, const double* residuals, double* out
) noexcept nogil:
    """The derivative of the summed loss by each residual. `out` may be `residuals`."""
    cdef Py_ssize_t n = problem.design.matrix.n_rows
    simd.evaluate_loss(&problem.loss, PSI, residuals, n, problem.scale, out)
    simd.affine_clip(out, 1, n, -problem.tilt, problem.scale, INFINITY, out)
    simd.multiply(out, problem.design.matrix.counts, n)


cdef inline void update_residuals(
    const PenalisedProblem* problem, Iterate* iterate, Workspace work
) noexcept nogil:
    cdef Py_ssize_t j, count = 0, p = problem.design.matrix.n_columns
    cdef Py_ssize_t* support = allocate_indices(&work, p)
    cdef double* values = allocate(&work, p)
    for j in range(p):
        if iterate.coef[j]:
            support[count], values[count] = j, iterate.coef[j]
            count += 1
    memcpy(iterate.residuals, problem.y, problem.design.matrix.n_rows * sizeof(double))
    subtract_product(&problem.design, support, values, count, iterate.residuals)
