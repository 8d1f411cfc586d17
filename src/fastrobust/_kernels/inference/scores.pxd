from fastrobust._kernels.inference.request cimport CovarianceKind
from fastrobust._kernels.primitives.loss_functions cimport Loss
from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.workspace cimport Workspace

# A fit's rows of positive weight. Each vector is padded, and describes one copy of each row.
cdef struct ScoreInput:
    const Matrix* matrix
    const double* u                # residuals over the scale
    const double* weights          # robust weights; NULL if the method rejects no rows
    const double* distances        # x' inv(X'WX) x; NULL for the kinds with no leverage correction
    const double* initial_u        # of the first stage, over the final scale; or NULL
    const double* initial_weights
    double initial_scale           # over the final scale
    double bandwidth               # over the scale
    double zero_tolerance          # the rounding error of `u`
    CovarianceKind kind
    void* model                    # the estimator's own

# Each row's term in the estimating equations sum(psi * x) = 0.
cdef struct Scores:
    double* psi
    double* slopes       # derivatives of psi with respect to u
    double* psi_means    # for a "model" sandwich whose psi is not centred; else NULL
    double known_spread  # the standard deviation of psi, if theory gives it; else 0
    double inflation     # multiplies the standard errors
    double location_inflation  # and that of the mean fitted value again
    bint depends_on_x    # psi does, so only a sandwich is valid

cdef double estimate_leverage_rejection(
    const Loss* loss, const ScoreInput* rows, Workspace work
) noexcept nogil
cdef void compute_loss_scores(
    const Loss* loss, const ScoreInput* rows, Scores* scores, Workspace work
) noexcept nogil
cdef void bound_slopes(const ScoreInput* rows, Scores* scores) noexcept nogil
cdef void smooth_slopes(
    double tuning, double pooling, const ScoreInput* rows, Scores* scores, Workspace work
) noexcept nogil
