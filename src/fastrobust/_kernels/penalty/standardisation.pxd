from fastrobust._kernels.penalty.columns cimport Columns
from fastrobust._kernels.runtime.workspace cimport Workspace
from fastrobust._kernels.statistics.location_scale cimport LocationScale

cdef LocationScale measure_column(
    const Columns* design, Py_ssize_t j, bint is_centred, Workspace work
) noexcept nogil
