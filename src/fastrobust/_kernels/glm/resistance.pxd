from fastrobust._kernels.design.model cimport Design
from fastrobust._kernels.glm.working_model cimport GLMModel
from fastrobust._kernels.runtime.workspace cimport Workspace

cdef void weigh_predictors(const Design* design, double* weights, Workspace work) noexcept nogil
cdef void weigh_responses(GLMModel* model, const double* predictor_weights) noexcept nogil
cdef double compute_deviance(const GLMModel* model, Py_ssize_t i, double mean) noexcept nogil
cdef void estimate_dispersion(GLMModel* model, double tolerance, Workspace work) noexcept nogil
