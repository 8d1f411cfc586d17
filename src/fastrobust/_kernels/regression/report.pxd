from fastrobust._kernels.design.model cimport Data, Design, Fit, Solution
from fastrobust._kernels.runtime.workspace cimport Workspace

cdef bint refit_exact_plane(
    const Design* design, double min_row_count, Solution* solution, double* weights, Workspace work
) noexcept nogil
cdef void rescale_clipped_coefficients(
    const Design* design, const Data* data, double* coef
) noexcept nogil
cdef void restore_clipped_residuals(
    const Design* design, const Data* data, const double* coef, double* residuals
) noexcept nogil
cdef void report_rows(
    const Design* design, const Data* data, const double* residuals, const double* weights,
    Fit* fit,
) noexcept nogil
cdef double predict_row(const Data* data, const double* coef, Py_ssize_t i) noexcept nogil
