# The data fit of irls.pyx: the working residuals r and the working weights W at some coefficients.
# The objective's negative gradient is X.T @ W @ r, and X.T @ W @ X approximates its Hessian.
#
# For a loss of the residual, r = y - X @ coef and W = psi(r / s) / (r / s). Any other model
# supplies a function that sets both.

from libc.string cimport memcpy

from fastrobust._kernels.design.model cimport FIXED, Solution
from fastrobust._kernels.primitives.loss_functions cimport PSI, WEIGHT, get_loss_traits
from fastrobust._kernels.primitives.matrix cimport Matrix, get_response
from fastrobust._kernels.runtime.workspace cimport Workspace
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.design_operator cimport DesignOperator, subtract_design_product
from fastrobust._kernels.solvers.equations cimport Equations, evaluate, update_scale

cdef struct DataFit:
    const Matrix* matrix  # supplies the response and the frequencies
    const Equations* equations
    # For a model that is not a loss, else NULL. It may shorten the step that led to fit.coef.
    void (*update)(void* model, const DesignOperator* design, Solution* fit) noexcept nogil
    void* model
    const double* working_weights  # where `update` writes W
    bint is_convex
    bint estimates_scale  # if so, a scale of zero is an exact fit


cdef inline DataFit create_loss_fit(
    const Matrix* matrix, const Equations* equations
) noexcept nogil:
    return DataFit(
        matrix=matrix, equations=equations, update=NULL, model=NULL, working_weights=NULL,
        is_convex=get_loss_traits(equations.loss.kind).is_convex,
        estimates_scale=equations.scale.rule != FIXED,
    )


cdef inline void update_working_residuals(
    const DataFit* data_fit, const DesignOperator* design, Solution* fit, Workspace work
) noexcept nogil:
    """Set fit.residuals and fit.scale from fit.coef. The previous scale is the initial guess."""
    if data_fit.update != NULL:
        data_fit.update(data_fit.model, design, fit)
        return
    subtract_design_product(design, fit.coef, get_response(data_fit.matrix), fit.residuals)
    fit.scale = update_scale(
        data_fit.matrix, &data_fit.equations.scale, fit.residuals, fit.scale, 1e-5, work
    )


cdef inline void compute_working_weights(
    const DataFit* data_fit, const Solution* fit, double* out
) noexcept nogil:
    """The diagonal of W, including the frequencies."""
    if data_fit.update != NULL:
        memcpy(out, data_fit.working_weights, data_fit.matrix.n_rows * sizeof(double))
    else:
        evaluate(data_fit.matrix, data_fit.equations, WEIGHT, fit, out)


cdef inline double compute_weighted_residuals(
    const DataFit* data_fit, const Solution* fit, double* out
) noexcept nogil:
    """Write `out`, and return the multiplier, such that W @ r = multiplier * out."""
    if data_fit.update != NULL:
        compute_working_weights(data_fit, fit, out)
        simd.multiply(out, fit.residuals, data_fit.matrix.n_rows)
        return 1
    evaluate(data_fit.matrix, data_fit.equations, PSI, fit, out)
    return fit.scale


cdef inline double estimate_newton_multiplier(
    const DataFit* data_fit, const Solution* fit
) noexcept nogil:
    """For a convex fit, the ratio of Newton's step to the step with the Hessian X.T @ X.

    Huber's Hessian is about X.T @ X times the fraction of rows in the loss's quadratic region.
    """
    cdef const Matrix* matrix = data_fit.matrix
    cdef double quadratic_count = simd.count_within(
        fit.residuals, matrix.counts, matrix.n_rows, data_fit.equations.loss.tuning * fit.scale
    )
    return min(matrix.total / quadratic_count, 2.0)
