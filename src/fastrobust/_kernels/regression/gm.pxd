from fastrobust._kernels.regression.descriptor cimport Estimator

cdef Estimator GM_ESTIMATOR
