from fastrobust._kernels.regression.descriptor cimport Estimator

cdef Estimator GLM_ESTIMATOR
