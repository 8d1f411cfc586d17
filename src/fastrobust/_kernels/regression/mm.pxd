from fastrobust._kernels.regression.descriptor cimport Estimator
from fastrobust._kernels.regression.task cimport FitTask
from fastrobust._kernels.solvers.m_estimator cimport Equations

cdef Estimator MM_ESTIMATOR

cdef void descend_from_s(FitTask* task, const Equations* equations) noexcept nogil
