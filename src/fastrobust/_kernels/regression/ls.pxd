from fastrobust._kernels.regression.descriptor cimport Estimator

cdef Estimator LS_ESTIMATOR
