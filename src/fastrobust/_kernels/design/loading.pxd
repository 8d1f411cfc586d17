from fastrobust._kernels.design.model cimport Conditioning, Data, Design, Status
from fastrobust._kernels.primitives.matrix cimport get_matrix_size
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace
from fastrobust._kernels.simd.loops cimport FLOAT32_STRIDE

cdef enum:
    MIN_FLOAT32_GRAM_COLUMNS = 32

# One of the caller's columns. Both pointers are NULL for the intercept.
cdef struct InputColumn:
    const double* values
    const float* float32_values
    Py_ssize_t step

cdef Status load_predictors(
    Design* design, const Data* data, Conditioning conditioning, double* dependence, Workspace* work
) noexcept nogil
cdef Status load_response(Design* design, const Data* data, Workspace work) noexcept nogil
cdef void undo_preconditioner(const Design* design, const double* coef, double* out) noexcept nogil
cdef void convert_from_input_units(
    const Design* design, const double* coef, double* out
) noexcept nogil
cdef void convert_to_input_units(
    const Design* design, const double* coef, double* out
) noexcept nogil


cdef inline double get_clipping_bound() noexcept nogil:
    """Conditioned values are clipped here, so that no sum of their squares can overflow."""
    return 1e100


cdef inline InputColumn get_predictor(const Data* data, Py_ssize_t j) noexcept nogil:
    """The caller's column for coefficient j."""
    cdef InputColumn column
    cdef Py_ssize_t offset = (j - data.intercept) * data.column_step
    column.values, column.float32_values, column.step = NULL, NULL, data.row_step
    if j >= data.intercept and data.x_float32 != NULL:
        column.float32_values = data.x_float32 + offset
    elif j >= data.intercept:
        column.values = data.x + offset
    return column


cdef inline double get_value(InputColumn column, Py_ssize_t row) noexcept nogil:
    if column.values != NULL:
        return column.values[row * column.step]
    return 1.0 if column.float32_values == NULL else column.float32_values[row * column.step]


cdef inline Py_ssize_t get_input_row(const Design* design, Py_ssize_t i) noexcept nogil:
    return i if design.rows == NULL else design.rows[i]


cdef inline double get_sqrt_weight(const Design* design, Py_ssize_t i) noexcept nogil:
    return 1.0 if design.sqrt_weights == NULL else design.sqrt_weights[i]


cdef inline Py_ssize_t get_design_size(const Data* data) noexcept nogil:
    """The doubles that stay allocated after `load_predictors`."""
    cdef Py_ssize_t q = data.n_predictors + data.intercept + 1
    cdef bint weighted = data.weights != NULL, counted = data.counts != NULL
    return (
        get_matrix_size(data.n_rows, q + weighted + counted + (weighted or counted))
        + 2 * q * (q + 1) + PADDING_RESERVE
    )


cdef inline Py_ssize_t get_gram_float32_size(Py_ssize_t q) noexcept nogil:
    return (q + 2) * FLOAT32_STRIDE // 2


cdef inline Py_ssize_t get_loading_size(const Data* data) noexcept nogil:
    """The doubles of scratch memory that loading needs in addition."""
    cdef Py_ssize_t q = data.n_predictors + data.intercept + 1
    return 4 * data.n_rows + get_matrix_size(256, q + 2) + 2 * q * (q + 1) + 2 * PADDING_RESERVE
