from fastrobust._kernels.design.model cimport Design
from fastrobust._kernels.inference.basis cimport BASIS_BLOCK, Basis, Directions
from fastrobust._kernels.inference.request cimport Clustering
from fastrobust._kernels.primitives.matrix cimport get_matrix_size
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace

cdef void compute_cluster_meat(
    const Basis* basis, const Design* design, const Clustering* clustering, const double* psi,
    bint is_bias_reduced, const Directions* directions, double* meat, double* df, Workspace work,
    double* nested_span=*,
) noexcept nogil


cdef inline Py_ssize_t get_cluster_size(Py_ssize_t n, Py_ssize_t p, Py_ssize_t m) noexcept nogil:
    """For n rows and m directions."""
    return (
        2 * n + get_matrix_size(BASIS_BLOCK, p + m + 4) + 6 * (p + 1) * (p + 2) + 2 * m * (m + 3)
        + PADDING_RESERVE
    )
