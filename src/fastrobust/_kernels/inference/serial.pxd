from fastrobust._kernels.inference.basis cimport Basis
from fastrobust._kernels.runtime.workspace cimport Workspace

cdef void compute_hac_meat(
    const Basis* basis, const double* psi, Py_ssize_t lags, double* meat, Workspace work
) noexcept nogil
