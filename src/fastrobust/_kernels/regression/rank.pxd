from fastrobust._kernels.regression.descriptor cimport Estimator

cdef Estimator RANK_ESTIMATOR
