"""The entry point of every linear fit."""

from fastrobust._kernels.design.loading cimport (
    convert_from_input_units, get_design_size, get_loading_size, load_predictors, load_response,
)
from fastrobust._kernels.design.model cimport CANCELLED, NOT_CONVERGED, OK, Solution
from fastrobust._kernels.primitives.matrix cimport allocate_vector
from fastrobust._kernels.regression.descriptor cimport count_coefficients
from fastrobust._kernels.regression.registry cimport get_estimator
from fastrobust._kernels.regression.task cimport FitTask
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, allocate, is_cancelled
from fastrobust._kernels.simd cimport loops as simd


cdef Conditioning get_conditioning(const Method* method) noexcept nogil:
    return get_estimator(method.estimator).get_conditioning(method)


cdef Status fit_loaded(
    const Method* method, Design* design, const Data* data, Fit* fit, Fit* initial, Workspace work
) noexcept nogil:
    cdef FitTask task
    task.method, task.design, task.data = method, design, data
    task.solution = Solution(
        allocate(&work, design.p), allocate_vector(&work, design.matrix.n_rows), 0, 0, False
    )
    task.weights = allocate_vector(&work, design.matrix.n_rows)
    task.work = work
    cdef Status status = get_estimator(method.estimator).fit(&task, fit, initial)
    if is_cancelled(work):
        return CANCELLED
    return NOT_CONVERGED if status == OK and not fit.converged else status


cdef Status fit_response(
    const Method* method, Design* design, const Data* data, Fit* fit, Fit* initial, Workspace work
) noexcept nogil:
    """Fit data.y to a design whose predictors are loaded."""
    cdef Status status = load_response(design, data, work)
    cdef double* start = allocate(&work, design.p)
    if status != OK:
        return status
    design.start = NULL
    if data.start != NULL:
        convert_from_input_units(design, data.start, start)
        if simd.find_max_magnitude(start, design.p) < 1e150:
            design.start = start
    return fit_loaded(method, design, data, fit, initial, work)


cdef Status fit_linear(
    const Method* method, const Data* data, Fit* fit, Fit* initial, Workspace work
) noexcept nogil:
    """Fit one model. `initial`, which may be NULL, gets the first stage of a method with two.

    If the status is COLLINEAR, fit.coef is nonzero at the columns that depend on each other.
    """
    cdef Design design
    cdef Status status = load_predictors(&design, data, get_conditioning(method), fit.coef, &work)
    if status != OK or is_cancelled(work):
        return CANCELLED if is_cancelled(work) else status
    return fit_response(method, &design, data, fit, initial, work)


cdef Py_ssize_t get_linear_size(const Method* method, const Data* data, int workers) noexcept nogil:
    """The doubles of workspace that `fit_linear` needs."""
    cdef Py_ssize_t fit_size = 2 * (data.n_rows + data.n_predictors + 1)
    fit_size += get_estimator(method.estimator).get_workspace_size(method, data, workers)
    return get_design_size(data) + PADDING_RESERVE + max(get_loading_size(data), fit_size)


cdef double estimate_fit_seconds(const Method* method, const Data* data) noexcept nogil:
    """An order of magnitude, which only decides how work is scheduled."""
    cdef double q = count_coefficients(data) + 1
    cdef double row_visits = get_estimator(method.estimator).estimate_cost(method, data.n_rows, q)
    return 2e-6 + 1e-10 * row_visits * (q * (q + 8) + 30)
