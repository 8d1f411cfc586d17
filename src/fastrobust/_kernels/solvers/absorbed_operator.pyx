"""The design operator with absorbed factors, which solves sum(psi(r / s) * [D, S, X]) = 0.

The primary factor's effects are profiled out. Each product solves every level's own equation, so
irls.pyx iterates only on the coefficients of S and X, with the Gram matrix within the levels. A
level whose rows converge slowly under reweighting then costs no passes over X.

It stops when irls.pyx does and the scale is consistent with the effects, to the same tolerance.
"""

from libc.math cimport fabs

from fastrobust._kernels.design.absorbed cimport (
    LevelRuns, compute_within_gram, multiply_absorbed_transposed, subtract_absorbed_product,
)
from fastrobust._kernels.primitives.matrix cimport allocate_vector
from fastrobust._kernels.runtime.workspace cimport allocate, create_workspace, is_cancelled
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.convergence cimport StoppingRule
from fastrobust._kernels.solvers.data_fit cimport DataFit, create_loss_fit
from fastrobust._kernels.solvers.design_operator cimport DesignOperator, OperatorTable
from fastrobust._kernels.solvers.equations cimport update_scale
from fastrobust._kernels.solvers.irls cimport run_irls
from fastrobust._kernels.solvers.least_squares cimport estimate_rounding_error
from fastrobust._kernels.solvers.level_effects cimport get_level_rows, solve_level, weigh_level
from fastrobust._kernels.solvers.step_solver cimport StepSolver, allocate_cholesky_solver

cdef enum:
    MAX_SWEEPS = 20  # over all levels, for one product

cdef struct Profile:
    const AbsorbedDesign* design
    const Matrix* full_design
    const Equations* equations
    Solution* fit
    double* effects
    double* partial_residuals  # y - [S, X] @ coef
    double* weights            # from the previous sweep; they select each level's local optimum
    double scale_change        # relative, in the last sweep
    Workspace work


cdef void sweep_levels(Profile* profile, double* residuals) noexcept nogil:
    """Solve for each effect at the current scale, and then for the scale."""
    cdef const LevelRuns* levels = &profile.design.levels
    cdef double scale = profile.fit.scale
    cdef Py_ssize_t level
    for level in range(levels.count):
        profile.effects[level] = solve_level(
            get_level_rows(levels, level, profile.partial_residuals), &profile.equations.loss,
            scale, residuals + levels.starts[level], profile.weights + levels.starts[level],
            profile.work,
        )
    profile.fit.scale = update_scale(
        profile.full_design, &profile.equations.scale, residuals, scale, 1e-5, profile.work
    )
    profile.scale_change = fabs(profile.fit.scale / scale - 1) if scale > 0 else 0


cdef void subtract_product(
    void* state, const double* coef, const double* minuend, double* out
) noexcept nogil:
    cdef Profile* profile = <Profile*>state
    cdef int _
    subtract_absorbed_product(profile.design, coef, minuend, profile.partial_residuals)
    sweep_levels(profile, out)
    cdef double tolerance = max(0.05 * profile.scale_change, 0.1 * profile.equations.tolerance)
    for _ in range(MAX_SWEEPS - 1):
        if not profile.scale_change > tolerance or is_cancelled(profile.work):
            break
        sweep_levels(profile, out)


cdef void multiply_transposed(void* state, const double* v, double* out) noexcept nogil:
    """Profiling has made the scores `v` orthogonal to D, so no centring is needed."""
    multiply_absorbed_transposed((<Profile*>state).design, v, out)


cdef void compute_gram(
    void* state, const double* r, const double* weights, double* out
) noexcept nogil:
    compute_within_gram((<Profile*>state).design, r, weights, out, (<Profile*>state).work)


cdef double estimate_profile_rounding_error(void* state, const double* coef) noexcept nogil:
    cdef const AbsorbedDesign* design = (<Profile*>state).design
    cdef double effect_size = 0
    if design.sparse_count:
        effect_size = min(simd.find_max_magnitude(coef, design.sparse_count), 100.0)
    return (1 + effect_size) * estimate_rounding_error(&design.matrix, coef + design.sparse_count)


cdef OperatorTable TABLE = OperatorTable(
    subtract_product=subtract_product, multiply_transposed=multiply_transposed,
    compute_gram=compute_gram, estimate_rounding_error=estimate_profile_rounding_error,
)


cdef void start_profile(Profile* profile) noexcept nogil:
    """Set the scale and the weights from the starting residuals."""
    cdef const LevelRuns* levels = &profile.design.levels
    cdef Solution* fit = profile.fit
    cdef Py_ssize_t level
    fit.scale = update_scale(
        profile.full_design, &profile.equations.scale, fit.residuals, fit.scale, 1e-5, profile.work
    )
    for level in range(levels.count):
        weigh_level(
            get_level_rows(levels, level, fit.residuals), &profile.equations.loss,
            max(fit.scale, 1e-15), 0, profile.partial_residuals,
            profile.weights + levels.starts[level],
        )


cdef void solve_absorbed_equations(
    const AbsorbedDesign* design, Py_ssize_t rank, const Equations* equations, Solution* fit,
    double* effects, Workspace work,
) noexcept nogil:
    """Iterate from fit.coef and the padded fit.residuals. `rank` is that of [D, S, X]."""
    cdef Py_ssize_t n = design.matrix.n_rows, p = count_absorbed_columns(design)
    cdef Py_ssize_t scratch_size = max(get_within_gram_size(design), get_level_size(n))
    cdef Matrix full_design = describe_full_design(&design.matrix, rank)
    cdef Profile profile = Profile(
        design=design, full_design=&full_design, equations=equations, fit=fit, effects=effects,
        partial_residuals=allocate_vector(&work, n), weights=allocate_vector(&work, n),
        scale_change=0,
        work=create_workspace(allocate(&work, scratch_size), scratch_size, work.runtime),
    )
    cdef DesignOperator profiled = DesignOperator(
        matrix=&full_design, table=&TABLE, state=&profile, n_rows=n, p=p, total=full_design.total
    )
    cdef DataFit data_fit = create_loss_fit(&full_design, equations)
    cdef StepSolver solver = allocate_cholesky_solver(&work, p, NULL)
    start_profile(&profile)
    fit.n_iter = 0
    while True:
        run_irls(
            &profiled, &data_fit, &solver,
            StoppingRule(equations.max_iter - fit.n_iter, equations.tolerance), False, fit, work,
        )
        if not fit.converged or profile.scale_change * fit.scale <= max(
            equations.tolerance * fit.scale, estimate_profile_rounding_error(&profile, fit.coef)
        ) or fit.scale <= estimate_profile_rounding_error(&profile, fit.coef):
            break
