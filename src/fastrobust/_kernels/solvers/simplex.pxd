from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace

cdef enum SimplexStatus:
    OPTIMAL
    UNBOUNDED
    ITERATION_LIMIT

# Minimise sum(count * r * (tau - (r < 0))) - linear_term @ coef.
cdef struct Simplex:
    const Matrix* matrix
    double tau
    double* linear_term
    double* coef
    double* residuals
    double* signs      # +1 or -1 for each row, even at a zero residual; 0 in the basis
    Py_ssize_t* basis  # the rows that the fit passes through; -1 for an empty slot
    double* edges      # row k moves the fit by 1 at basis[k], and by 0 at the rest of the basis
    double* gradient   # linear_term + sum(count * psi * x) outside the basis
    int n_pivots
    # Kept from one pivot to the next, since among factor levels a pivot changes few of them.
    double* edge_gradients   # edges @ priced_gradient
    double* edge_lengths
    double* priced_gradient  # the gradient, when the edges were last priced
    double* pivot_column     # nonzero for each edge that the last pivot changed

cdef Simplex allocate_simplex(
    Workspace* work, const Matrix* matrix, double tau, double* coef, double* residuals
) noexcept nogil
cdef void start_simplex(Simplex* simplex) noexcept nogil
cdef void compute_gradient(Simplex* simplex, Workspace work) noexcept nogil
cdef Py_ssize_t refresh_residual_signs(
    Simplex* simplex, Py_ssize_t* flipped, Workspace work
) noexcept nogil
cdef void pivot_once(Simplex* simplex, Workspace work) noexcept nogil
cdef SimplexStatus run_simplex(Simplex* simplex, Workspace work) noexcept nogil
cdef bint has_other_optima(Simplex* simplex, Workspace work) noexcept nogil


cdef inline Py_ssize_t get_simplex_size(Py_ssize_t n, Py_ssize_t p) noexcept nogil:
    """The doubles that `allocate_simplex` allocates."""
    return n + p * (p + 7) + PADDING_RESERVE


cdef inline Py_ssize_t get_pivoting_size(Py_ssize_t n, Py_ssize_t p) noexcept nogil:
    return 4 * n + 6 * p + PADDING_RESERVE
