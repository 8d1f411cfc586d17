from fastrobust._kernels.regression.descriptor cimport Estimator

cdef Estimator DESIGN_ADAPTIVE_ESTIMATOR
