from fastrobust._kernels.regression.descriptor cimport Estimator
from fastrobust._kernels.search.multistart cimport Criterion

cdef Estimator LTS_ESTIMATOR
cdef Criterion create_lts_criterion(double coverage, Py_ssize_t p) noexcept nogil
