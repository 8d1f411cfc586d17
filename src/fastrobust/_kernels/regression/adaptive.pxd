from fastrobust._kernels.regression.descriptor cimport Estimator

cdef Estimator ADAPTIVE_ESTIMATOR
