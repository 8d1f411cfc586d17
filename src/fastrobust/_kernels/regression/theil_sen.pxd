from fastrobust._kernels.regression.descriptor cimport Estimator
from fastrobust._kernels.runtime.workspace cimport Workspace
from fastrobust._kernels.statistics.implicit_selection cimport Cut

cdef Estimator THEIL_SEN_ESTIMATOR

cdef double count_slopes(
    const double* x, const double* y, Py_ssize_t n, Cut cut, Workspace work
) noexcept nogil
cdef double select_slope(
    const double* x, const double* y, Py_ssize_t n, long long rank, Workspace work
) noexcept nogil
cdef Py_ssize_t get_theil_sen_size(Py_ssize_t n) noexcept nogil
