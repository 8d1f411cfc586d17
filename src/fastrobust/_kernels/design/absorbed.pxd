from fastrobust._kernels.primitives.matrix cimport Matrix, get_matrix_size
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace

cdef enum:
    CENTRED_BLOCK = 256  # rows that are centred at a time

# Rows sorted by the level of one factor.
cdef struct LevelRuns:
    const Py_ssize_t* starts  # the first row of each level, and then the number of rows
    Py_ssize_t count
    const double* sqrt_weights  # each row's entry in its level's indicator, or NULL for ones
    const double* counts        # frequencies, or NULL

# The design [D, S, X]. D indicates the levels of the primary factor, which has no coefficients.
# S indicates those of the other factors. `coef` has those of S, and then those of X.
cdef struct AbsorbedDesign:
    Matrix matrix  # [X, y]
    LevelRuns levels
    const Py_ssize_t* codes   # for each secondary factor, each row's column of S, or -1
    Py_ssize_t factor_count   # secondary factors
    Py_ssize_t sparse_count   # columns of S

cdef void subtract_absorbed_product(
    const AbsorbedDesign* design, const double* coef, const double* minuend, double* out
) noexcept nogil
cdef void multiply_absorbed_transposed(
    const AbsorbedDesign* design, const double* v, double* out
) noexcept nogil
cdef void compute_within_gram(
    const AbsorbedDesign* design, const double* r, const double* weights, double* out,
    Workspace work,
) noexcept nogil


cdef inline double get_entry(const double* values, Py_ssize_t i) noexcept nogil:
    """NULL stands for ones."""
    return 1.0 if values == NULL else values[i]


cdef inline const double* advance_pointer(const double* values, Py_ssize_t first) noexcept nogil:
    return NULL if values == NULL else values + first


cdef inline Py_ssize_t count_absorbed_columns(const AbsorbedDesign* design) noexcept nogil:
    """The length of `coef`."""
    return design.sparse_count + design.matrix.n_columns - 1


cdef inline Py_ssize_t get_within_gram_size(const AbsorbedDesign* design) noexcept nogil:
    cdef Py_ssize_t q = design.matrix.n_columns
    return (
        design.matrix.n_rows + get_matrix_size(CENTRED_BLOCK, q) + q * (q + 1)
        + 3 * design.sparse_count + PADDING_RESERVE
    )
