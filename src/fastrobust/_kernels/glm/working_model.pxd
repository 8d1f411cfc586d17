from fastrobust._kernels.design.model cimport Data, Design, Method, Solution
from fastrobust._kernels.primitives.families cimport LIKELIHOOD, POISSON
from fastrobust._kernels.runtime.workspace cimport Workspace
from fastrobust._kernels.simd.glm_loops cimport GLM_BLOCK

# A GLM on a loaded design. Each vector has one value for each row that has weight.
cdef struct GLMModel:
    const Method* method
    const Design* design
    const double* y
    const double* precisions  # trials or prior weights, or NULL
    const double* offset      # or NULL
    double* row_weights       # against outliers, from 0 to 1
    double* eta               # the linear predictor at `coef`
    double* coef              # design coordinates, in units of `eta_unit`
    double eta_unit
    double gain_unit          # a typical gain, which scales the working weights
    double dispersion         # of a gamma response, or the overdispersion of counts
    bint is_binary
    double* working_weights

# Some rows, evaluated at their linear predictor.
cdef struct GLMBlock:
    Py_ssize_t n
    double mean[GLM_BLOCK]
    double complement[GLM_BLOCK]   # 1 - mean, for the binomial
    double residuals[GLM_BLOCK]    # Pearson's
    double gains[GLM_BLOCK]        # d mean / d eta, over the standard deviation at precision 1
    double psi_means[GLM_BLOCK]    # the fields of HuberMoments
    double psi_slopes[GLM_BLOCK]
    double psi_squares[GLM_BLOCK]

cdef const double* select_rows(
    const Design* design, const double* values, Workspace* work
) noexcept nogil
cdef GLMModel load_model(
    const Method* method, const Design* design, const Data* data, Workspace* work
) noexcept nogil
cdef Design create_link_design(const GLMModel* model, Workspace* work) noexcept nogil
cdef double average_dispersion_gains(const GLMModel* model, const double* weights) noexcept nogil
cdef void set_predictor(GLMModel* model, const double* coef) noexcept nogil
cdef void evaluate_residuals(
    const GLMModel* model, Py_ssize_t index, GLMBlock* block
) noexcept nogil
cdef void evaluate_block(const GLMModel* model, Py_ssize_t index, GLMBlock* block) noexcept nogil
cdef void solve_glm(GLMModel* model, double tolerance, Solution* fit, Workspace work) noexcept nogil


cdef inline Py_ssize_t count_blocks(const GLMModel* model) noexcept nogil:
    return (model.design.matrix.n_rows + GLM_BLOCK - 1) // GLM_BLOCK


cdef inline double get_precision(const GLMModel* model, Py_ssize_t i) noexcept nogil:
    return 1.0 if model.precisions == NULL else model.precisions[i]


cdef inline double get_tuning(const GLMModel* model) noexcept nogil:
    return 1e150 if model.method.equations == LIKELIHOOD else model.method.loss.tuning


cdef inline double get_dispersion_gain(
    const GLMModel* model, Py_ssize_t i, double mean
) noexcept nogil:
    """A count's variance is multiplied by 1 + dispersion times this, as for the negative binomial
    and the beta-binomial."""
    if model.method.family == POISSON:
        return get_precision(model, i) * mean
    return max(get_precision(model, i) - 1, 0.0)
