from fastrobust._kernels.design.absorbed cimport LevelRuns, advance_pointer
from fastrobust._kernels.primitives.loss_functions cimport Loss
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace

# The rows of one level. Its residuals are values - effect * sqrt_weights.
cdef struct LevelRows:
    const double* values
    const double* sqrt_weights  # or NULL
    const double* counts        # or NULL
    Py_ssize_t n

cdef double select_level_quantile(LevelRows rows, double tau, Workspace work) noexcept nogil
cdef void weigh_level(
    LevelRows rows, const Loss* loss, double scale, double effect, double* residuals,
    double* weights,
) noexcept nogil
cdef double solve_level(
    LevelRows rows, const Loss* loss, double scale, double* residuals, double* weights,
    Workspace work,
) noexcept nogil
cdef double search_level(
    LevelRows rows, const Loss* loss, double scale, Workspace work
) noexcept nogil


cdef inline LevelRows get_level_rows(
    const LevelRuns* levels, Py_ssize_t level, const double* values
) noexcept nogil:
    cdef Py_ssize_t first = levels.starts[level]
    return LevelRows(
        values=values + first, sqrt_weights=advance_pointer(levels.sqrt_weights, first),
        counts=advance_pointer(levels.counts, first), n=levels.starts[level + 1] - first,
    )


cdef inline Py_ssize_t get_level_size(Py_ssize_t n) noexcept nogil:
    """The workspace of any function here, for a level of at most n rows."""
    return 3 * n + PADDING_RESERVE
