from fastrobust._kernels.design.model cimport Design
from fastrobust._kernels.inference.basis cimport Basis, Directions
from fastrobust._kernels.inference.request cimport CovarianceRequest
from fastrobust._kernels.inference.scores cimport Scores
from fastrobust._kernels.runtime.workspace cimport Workspace

cdef bint compute_sandwich(
    const Basis* basis, const Design* design, const CovarianceRequest* request,
    const double* distances, Scores* scores, Directions* directions, double* factor, double* df,
    Workspace work,
) noexcept nogil
