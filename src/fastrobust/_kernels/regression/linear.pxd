from fastrobust._kernels.design.model cimport Conditioning, Data, Design, Fit, Method, Status
from fastrobust._kernels.runtime.workspace cimport Workspace

cdef Status fit_linear(
    const Method* method, const Data* data, Fit* fit, Fit* initial, Workspace work
) noexcept nogil
cdef Py_ssize_t get_linear_size(const Method* method, const Data* data, int workers) noexcept nogil
cdef double estimate_fit_seconds(const Method* method, const Data* data) noexcept nogil

# The stages of `fit_linear`, for drivers that load a design once and fit it many times.
cdef Conditioning get_conditioning(const Method* method) noexcept nogil
cdef Status fit_response(
    const Method* method, Design* design, const Data* data, Fit* fit, Fit* initial, Workspace work
) noexcept nogil
cdef Status fit_loaded(
    const Method* method, Design* design, const Data* data, Fit* fit, Fit* initial, Workspace work
) noexcept nogil
