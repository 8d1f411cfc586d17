from fastrobust._kernels.design.model cimport Method, Status
from fastrobust._kernels.inference.scores cimport ScoreInput, Scores
from fastrobust._kernels.runtime.workspace cimport Workspace

cdef Status compute_reweighted_scores(
    const Method* method, const ScoreInput* rows, Scores* scores, Workspace work
) noexcept nogil
