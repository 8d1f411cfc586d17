from fastrobust._kernels.regression.descriptor cimport Estimator

cdef Estimator QUANTILE_ESTIMATOR
