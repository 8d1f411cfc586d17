# The design operator of irls.pyx: every product with the predictors X that the solver needs.
#
# The default variant holds X as the dense columns of a Matrix. Any other has a table of functions,
# as absorbed_operator.pyx does.

from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.workspace cimport Workspace
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.least_squares cimport estimate_rounding_error, fit_null_space

# Each function has the contract of the inline function that calls it.
cdef struct OperatorTable:
    void (*subtract_product)(
        void* state, const double* coef, const double* minuend, double* out
    ) noexcept nogil
    void (*multiply_transposed)(void* state, const double* v, double* out) noexcept nogil
    void (*compute_gram)(
        void* state, const double* r, const double* weights, double* out
    ) noexcept nogil
    double (*estimate_rounding_error)(void* state, const double* coef) noexcept nogil

cdef struct DesignOperator:
    const Matrix* matrix
    const OperatorTable* table  # NULL for the dense variant
    void* state
    Py_ssize_t n_rows
    Py_ssize_t p  # the number of coefficients
    double total  # the sum of the rows' frequencies


cdef inline DesignOperator create_dense_operator(const Matrix* matrix) noexcept nogil:
    return DesignOperator(
        matrix=matrix, table=NULL, state=NULL, n_rows=matrix.n_rows, p=matrix.n_columns - 1,
        total=matrix.total,
    )


cdef inline void subtract_design_product(
    const DesignOperator* design, const double* coef, const double* minuend, double* out
) noexcept nogil:
    """out = minuend - X @ coef. A NULL `minuend` is zero."""
    if design.table == NULL:
        simd.subtract_matvec(design.matrix, design.p, coef, minuend, out)
    else:
        design.table.subtract_product(design.state, coef, minuend, out)


cdef inline void multiply_design_transposed(
    const DesignOperator* design, const double* v, double* out
) noexcept nogil:
    """out = X.T @ v"""
    if design.table == NULL:
        simd.multiply_transposed(design.matrix, design.p, v, out)
    else:
        design.table.multiply_transposed(design.state, v, out)


cdef inline void compute_design_gram(
    const DesignOperator* design, const double* r, const double* weights, double* out
) noexcept nogil:
    """The upper triangle of [X, r].T @ W @ [X, r], row-major with stride p + 1."""
    if design.table == NULL:
        simd.compute_gram(design.matrix, r, weights, out)
    else:
        design.table.compute_gram(design.state, r, weights, out)


cdef inline bint fit_design_null_space(
    const DesignOperator* design, const double* factor, const double* r, double* step,
    Workspace work,
) noexcept nogil:
    """Extend `step` along the null space of a singular `factor`. Return whether it changed."""
    return design.table == NULL and fit_null_space(design.matrix, factor, r, step, work)


cdef inline double estimate_design_rounding_error(
    const DesignOperator* design, const double* coef
) noexcept nogil:
    """The rounding error of a typical element of X @ coef."""
    if design.table == NULL:
        return estimate_rounding_error(design.matrix, coef)
    return design.table.estimate_rounding_error(design.state, coef)
