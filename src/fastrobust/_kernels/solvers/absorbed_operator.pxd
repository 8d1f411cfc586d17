from fastrobust._kernels.design.absorbed cimport (
    AbsorbedDesign, count_absorbed_columns, get_within_gram_size,
)
from fastrobust._kernels.design.model cimport Solution
from fastrobust._kernels.primitives.matrix cimport Matrix, get_response
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace
from fastrobust._kernels.solvers.equations cimport Equations
from fastrobust._kernels.solvers.level_effects cimport get_level_size
from fastrobust._kernels.solvers.m_estimator cimport get_m_estimator_size

cdef void solve_absorbed_equations(
    const AbsorbedDesign* design, Py_ssize_t rank, const Equations* equations, Solution* fit,
    double* effects, Workspace work,
) noexcept nogil


cdef inline Matrix describe_full_design(const Matrix* matrix, Py_ssize_t rank) noexcept nogil:
    """The rows of `matrix`, for code that reads only y, the counts and the number of columns."""
    cdef Matrix full = matrix[0]
    full.values, full.stride, full.n_columns = get_response(matrix), 0, rank + 1
    return full


cdef inline Py_ssize_t get_absorbed_solver_size(const AbsorbedDesign* design) noexcept nogil:
    cdef Py_ssize_t n = design.matrix.n_rows
    return (
        2 * n + get_within_gram_size(design) + get_level_size(n) + PADDING_RESERVE
        + get_m_estimator_size(n, count_absorbed_columns(design))
    )
