# What each estimator exports. regression/registry.pyx lists the descriptors.

from fastrobust._kernels.design.model cimport (
    OK, ROBUST_CONDITIONING, STANDARD_CONDITIONING, WRONG_MODEL, Conditioning, Data, Design, Fit,
    Method, Status,
)
from fastrobust._kernels.inference.request cimport FitState
from fastrobust._kernels.inference.scores cimport ScoreInput, Scores, compute_loss_scores
from fastrobust._kernels.primitives.loss_functions cimport get_loss_traits
from fastrobust._kernels.regression.task cimport FitTask
from fastrobust._kernels.runtime.workspace cimport Workspace

cdef struct Estimator:
    # Fill in `fit`, and `initial` (which may be NULL) if the estimator has a first stage.
    Status (*fit)(FitTask* task, Fit* fit, Fit* initial) noexcept nogil
    # The doubles that `fit` may allocate. Only the shape and the weights of `data` are set.
    Py_ssize_t (*get_workspace_size)(
        const Method* method, const Data* data, int workers
    ) noexcept nogil
    Conditioning (*get_conditioning)(const Method* method) noexcept nogil
    # The rows that one fit of n rows and q columns visits, in units of a Gram matrix update.
    double (*estimate_cost)(const Method* method, double n, double q) noexcept nogil
    # WRONG_MODEL if the method has no formula for its covariance. It may allocate 7 vectors.
    Status (*compute_scores)(
        const Method* method, const ScoreInput* rows, Scores* scores, Workspace work
    ) noexcept nogil
    # Whether a row's leverage counts only in proportion to its robust weight.
    bint (*rejects_rows)(const Method* method) noexcept nogil
    # NULL, unless the scores are not a function of the residuals. It sets rows.weights and
    # rows.model, and may keep 7 vectors.
    void (*prepare_scores)(
        const Method* method, const Design* design, const Data* data, const FitState* fit,
        ScoreInput* rows, Workspace* work,
    ) noexcept nogil


cdef inline Py_ssize_t count_coefficients(const Data* data) noexcept nogil:
    return data.n_predictors + data.intercept


cdef inline Conditioning get_standard_conditioning(const Method* _method) noexcept nogil:
    return STANDARD_CONDITIONING


cdef inline Conditioning get_robust_conditioning(const Method* _method) noexcept nogil:
    return ROBUST_CONDITIONING


cdef inline double estimate_descent_cost(const Method* _method, double n, double _q) noexcept nogil:
    return 4 * n


cdef inline double estimate_search_cost(const Method* _method, double n, double q) noexcept nogil:
    return 20 * n + 400 * min(n + 100, 200 + 10 * q)


cdef inline double estimate_iterative_cost(
    const Method* _method, double n, double _q
) noexcept nogil:
    """For an estimator that takes dozens of passes over the rows."""
    return 60 * n


cdef inline Status compute_no_scores(
    const Method* _method, const ScoreInput* _rows, Scores* _scores, Workspace _work
) noexcept nogil:
    return WRONG_MODEL


cdef inline Status compute_method_loss_scores(
    const Method* method, const ScoreInput* rows, Scores* scores, Workspace work
) noexcept nogil:
    compute_loss_scores(&method.loss, rows, scores, work)
    return OK


cdef inline bint rejects_always(const Method* _method) noexcept nogil:
    return True


cdef inline bint rejects_never(const Method* _method) noexcept nogil:
    return False


cdef inline bint rejects_if_redescending(const Method* method) noexcept nogil:
    return not get_loss_traits(method.loss.kind).is_convex
