from fastrobust._kernels.regression.descriptor cimport Estimator

cdef Estimator LMS_ESTIMATOR
