from fastrobust._kernels.regression.descriptor cimport Estimator

cdef Estimator M_ESTIMATOR
