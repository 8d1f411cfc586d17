# The inputs and outputs of a linear fit.

from libc.stdint cimport uint64_t

from fastrobust._kernels.primitives.families cimport Family, GLMEquations, Link
from fastrobust._kernels.primitives.loss_functions cimport BISQUARE, Loss
from fastrobust._kernels.primitives.matrix cimport Matrix

cpdef enum Status:
    """How one fit of a batch, or through `capi`, ended.

    Only `OK` and `NOT_CONVERGED` come with coefficients. Each other member names the cause of a
    failure, such as `COLLINEAR` or `TOO_FEW_ROWS`.

    Examples
    --------
    >>> x = np.arange(9.0)
    >>> batch = fr.fit_batch(x, [np.sin(x), np.cos(x)], method="huber")
    >>> [fr.Status(code).name for code in batch.status]
    ['OK', 'OK']
    """
    OK = 0
    NOT_CONVERGED = 1
    NOT_FINITE = 2
    BAD_WEIGHTS = 3
    TOO_FEW_ROWS = 4
    COLLINEAR = 5
    TOO_EXTREME = 6
    BAD_COVERAGE = 7
    WRONG_MODEL = 8  # the method does not apply to these columns or weights
    CANCELLED = 9
    SMALL_WORKSPACE = 10
    BAD_ARGUMENT = 11
    BAD_RESPONSE = 12  # outside the range of a GLM's family
    SEPARATED = 13     # a GLM's coefficients diverge

# The key of a descriptor in regression/registry.pyx.
cpdef enum EstimatorKind:
    LS
    M
    S
    MM
    LTS
    LMS
    GM
    QUANTILE
    LP
    THEIL_SEN
    MODAL
    ADAPTIVE
    RANK
    GLM
    DESIGN_ADAPTIVE

cpdef enum ScaleRule:
    FIXED       # s = constant
    MAD         # s = constant * median(abs(r))
    PROPOSAL_2  # sum(min(v**2, 1)) = constant * (n - p), at v = r / (tuning * s)
    S_SCALE     # the same equation, with the rho of `loss` scaled to a maximum of 1

cdef struct Scale:
    ScaleRule rule
    double constant
    double tuning  # for S_SCALE, of the bisquare with the same breakdown, which screens starts
    Loss loss

# The constants of the design-adaptive scale, which depend only on the loss. A row of leverage h has
# tau = sqrt(1 - variance_slope * h) * (1 - shape_slope * h).
cdef struct ScaleAdaptation:
    double kappa
    double variance_slope
    double shape_slope

# An estimator and its options. It holds no pointer, so it can be copied between processes.
cdef struct Method:
    EstimatorKind estimator
    Loss loss
    Scale scale
    int max_iter
    double h             # LTS, LMS: the size of the subset, or 0
    double fraction      # LTS, LMS: h / n, or 0
    bint reweight        # LTS
    bint schweppe        # GM: Schweppe's form instead of Mallows's
    double tau           # QUANTILE
    double power         # LP
    double bandwidth     # MODAL: in the units of y, or 0 to select it
    EstimatorKind pilot  # MODAL: LS, M or MM
    bint seeks_mode      # MODAL: estimate the conditional mode
    Family family        # GLM, as are the next two
    Link link
    GLMEquations equations
    ScaleAdaptation adaptation  # DESIGN_ADAPTIVE

# The caller's arrays, which are only read. Steps count elements.
cdef struct Data:
    const double* x
    Py_ssize_t row_step
    Py_ssize_t column_step
    const double* y
    const double* weights  # precisions, or NULL
    const double* counts   # frequencies, or NULL
    Py_ssize_t n_rows
    Py_ssize_t n_predictors
    bint intercept
    uint64_t seed
    const double* start    # coefficients for an M or quantile fit to start from, or NULL
    const double* offset   # added to a GLM's linear predictor, or NULL
    const float* x_float32  # read in place of x, unless NULL

# The caller sets the pointers and `check_uniqueness`. The per-row pointers may all be NULL.
cdef struct Fit:
    double* coef
    double* fitted
    double* residuals
    double* robust_weights
    bint check_uniqueness  # whether to compute `non_unique`
    double scale
    double objective
    double bandwidth  # of a modal or an adaptive fit, else NaN
    int n_iter
    bint converged
    bint exact_fit
    bint non_unique  # a quantile fit has other optima
    bint has_ties  # some predictor is discrete, like the indicator of a factor level

# How the design is preconditioned for an estimator.
cdef enum Conditioning:
    STANDARD_CONDITIONING  # well conditioned over all rows
    ROBUST_CONDITIONING    # well conditioned over the rows that are not extreme
    NO_CONDITIONING        # columns are centred and scaled, but not combined

# Column j of the matrix is ((x_j - centre[j]) / unit[j]) * sqrt_weights, and the predictors are
# then multiplied by inv(preconditioner). Index p describes the response.
cdef struct Design:
    Matrix matrix
    Py_ssize_t p
    double* centre
    double* unit
    Py_ssize_t intercept_index       # the constant column, which absorbs the centres, or -1
    Py_ssize_t* rows        # the caller's rows of positive weight, or NULL for all
    double* sqrt_weights    # or NULL
    double min_sqrt_weight
    double weight_unit      # sqrt(weights) = weight_unit * sqrt_weights
    double* preconditioner  # p by p, or NULL
    double* factor          # of the predictors' Gram matrix, to 7 digits or more; stride p + 1
    double x_extent         # at least the largest magnitude among the predictors
    double y_extent
    bint has_ties
    const double* start     # conditioned coefficients to start from, or NULL

# A fit in conditioned units.
cdef struct Solution:
    double* coef
    double* residuals
    double scale
    int n_iter
    bint converged


cdef inline Scale create_scale(ScaleRule rule, double constant, double tuning) noexcept nogil:
    # With Scale(...) here, Cython 3.3 cannot convert a ScaleRule to Python in any other module.
    cdef Scale scale
    scale.rule, scale.constant, scale.tuning = rule, constant, tuning
    scale.loss = Loss(BISQUARE, tuning, 0, 0)
    return scale
