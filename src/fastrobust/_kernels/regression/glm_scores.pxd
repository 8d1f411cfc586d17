from fastrobust._kernels.design.model cimport Data, Design, Method, Status
from fastrobust._kernels.inference.request cimport FitState
from fastrobust._kernels.inference.scores cimport ScoreInput, Scores
from fastrobust._kernels.runtime.workspace cimport Workspace

cdef void prepare_glm_scores(
    const Method* method, const Design* design, const Data* data, const FitState* fit,
    ScoreInput* rows, Workspace* work,
) noexcept nogil
cdef Status compute_glm_scores(
    const Method* method, const ScoreInput* rows, Scores* scores, Workspace work
) noexcept nogil
