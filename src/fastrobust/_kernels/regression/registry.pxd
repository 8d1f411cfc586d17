from fastrobust._kernels.design.model cimport EstimatorKind
from fastrobust._kernels.regression.descriptor cimport Estimator

cdef const Estimator* get_estimator(EstimatorKind kind) noexcept nogil
cdef bint is_registered(int kind) noexcept nogil
