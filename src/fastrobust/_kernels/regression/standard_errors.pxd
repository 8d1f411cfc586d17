from fastrobust._kernels.design.model cimport Data, Design, Method, Status
from fastrobust._kernels.inference.basis cimport Basis
from fastrobust._kernels.inference.request cimport (
    CovarianceKind, CovarianceRequest, CovarianceResult, FitState,
)
from fastrobust._kernels.inference.scores cimport Scores
from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.workspace cimport Workspace

cdef Status compute_covariance(
    const Method* method, const Design* design, const Data* data, const FitState* fit,
    const FitState* initial, const CovarianceRequest* request, CovarianceResult* out,
    Workspace work,
) noexcept nogil
cdef void summarise_scores(
    const Matrix* matrix, const Scores* scores, CovarianceResult* out
) noexcept nogil
cdef double compute_pooled_spread(
    const Basis* basis, CovarianceKind kind, Scores* scores, const CovarianceResult* summary
) noexcept nogil
cdef void clear_covariance(CovarianceResult* out, Py_ssize_t p, double value) noexcept nogil
cdef void compute_input_transform(
    const Design* design, const Data* data, const Basis* basis, double scale, double* out,
    Workspace work,
) noexcept nogil
cdef double* gather_input_rows(
    const Design* design, const double* values, Workspace* work
) noexcept nogil
cdef Py_ssize_t get_covariance_size(
    const Data* data, const CovarianceRequest* request
) noexcept nogil
