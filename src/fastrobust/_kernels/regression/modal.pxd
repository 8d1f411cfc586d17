from fastrobust._kernels.regression.descriptor cimport Estimator

cdef Estimator MODAL_ESTIMATOR
