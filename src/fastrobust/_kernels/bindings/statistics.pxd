cimport numpy as cnp

from fastrobust._kernels.statistics.univariate cimport Statistic


cdef class CompiledStatistic:
    cdef Statistic statistic
    cdef cnp.ndarray weights
