from fastrobust._kernels.regression.descriptor cimport Estimator

cdef Estimator LP_ESTIMATOR
