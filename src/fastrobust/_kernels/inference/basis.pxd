from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.workspace cimport Workspace
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.simd.inference_loops cimport InfluenceMoments

cdef enum:
    BASIS_BLOCK = 128  # rows that are whitened at a time

# Whitened coordinates z = x @ inv(U), in which the weighted Gram matrix U'U is the identity.
cdef struct Basis:
    const Matrix* matrix
    Py_ssize_t p
    const double* weights  # of one copy of each row, or NULL
    double* factor         # U, with stride p + 1

# Unit vectors in whitened coordinates: the linear functions whose variances are estimated.
cdef struct Directions:
    double* vectors  # row-major
    Py_ssize_t count
    bint is_joint    # they are orthonormal, and share one df

cdef bint create_basis(
    Basis* basis, const Matrix* matrix, const double* weights, Workspace* work
) noexcept nogil
cdef void sum_whitened_products(
    const Basis* basis, double* row_weights, double* out, Workspace work
) noexcept nogil
cdef void whiten_gram(const Basis* basis, double* gram, double* out) noexcept nogil
cdef void whiten_row(const Basis* basis, Py_ssize_t i, double* out) noexcept nogil
cdef void compute_distances(const Basis* basis, double* out, Workspace work) noexcept nogil
cdef Py_ssize_t find_small_levels(
    const Basis* basis, const double* distances, double* levels, Workspace work
) noexcept nogil
cdef bint orthonormalise_row(double* rows, Py_ssize_t index, Py_ssize_t p) noexcept nogil
cdef void compute_row_df(
    const Basis* basis, const Directions* directions, const double* variance_factors, double* df,
    Workspace work,
) noexcept nogil


cdef inline double get_row_weight(const Basis* basis, Py_ssize_t i) noexcept nogil:
    return 1.0 if basis.weights == NULL else basis.weights[i]


cdef inline void add_outer_product(
    double* out, double factor, const double* v, Py_ssize_t p
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(p):
        simd.add_scaled(out + j * p, factor * v[j], v, p)


cdef inline double compute_satterthwaite_df(const InfluenceMoments* moments) noexcept nogil:
    """Bell and McCaffrey's, with the hat matrix replaced by its part along the direction.

    That is exact for the mean of a group, and costs O(n) instead of O(n p**2).
    """
    return 1 / (moments.c2 + max(moments.e * moments.e - moments.e2, 0.0))
