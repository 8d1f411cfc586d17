# A positive semi-definite meat for two-way clusters, when B1 + B2 - B12 is indefinite.
#
# That difference is kept on the contrasts that have no part nested in a cluster, and among those
# on its eigenvectors with positive eigenvalues. The orthogonal complement gets B1 + B2. Cameron,
# Gelbach and Miller (2011) give it zero, which can report a standard error of zero. Orthogonality
# is in the metric of the bread, so the result is equivariant.
#
# `bread` is the Cholesky factor R of A = R'R, with its diagonal inverted. Matrices are row-major.

from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from fastrobust._kernels.inference.basis cimport add_outer_product, orthonormalise_row
from fastrobust._kernels.inference.eigenvectors cimport factor_with_pivots, orthogonalise_rows
from fastrobust._kernels.runtime.workspace cimport Workspace, allocate
from fastrobust._kernels.simd cimport loops as simd


cdef inline void transform_symmetric(
    const double* rows, Py_ssize_t count, const double* a, Py_ssize_t p, double* out, Workspace work
) noexcept nogil:
    """out = rows @ a @ rows.T, count by count."""
    cdef double* product = allocate(&work, p)
    cdef Py_ssize_t k
    for k in range(count):
        simd.multiply_rows(a, p, p, rows + k * p, product)
        simd.multiply_rows(rows, count, p, product, out + k * count)


cdef inline void subtract_from_identity(double* a, Py_ssize_t p) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(p * p):
        a[j] = (j % (p + 1) == 0) - a[j]


cdef inline Py_ssize_t find_unnested_basis(
    double* nested_span, const double* bread, Py_ssize_t p, double* rows
) noexcept nogil:
    """Write an orthonormal basis of inv(R.T) @ c, for c orthogonal to the range of `nested_span`,
    and return its size. It overwrites `nested_span`."""
    cdef Py_ssize_t k, count = factor_with_pivots(nested_span, p, 1e-9, rows)
    memset(nested_span, 0, p * p * sizeof(double))
    for k in range(count):
        orthonormalise_row(rows, k, p)
        add_outer_product(nested_span, 1, rows + k * p, p)
    subtract_from_identity(nested_span, p)
    count = factor_with_pivots(nested_span, p, 1e-9, rows)
    for k in range(count):
        simd.solve_lower(bread, p, p, rows + k * p)
        orthonormalise_row(rows, k, p)
    return count


cdef inline void add_oblique_projector(
    double* projector, double* v, const double* bread, Py_ssize_t p, Workspace work
) noexcept nogil:
    """projector += outer(R.T @ v, inv(R) @ v). It overwrites v."""
    cdef double* left = <double*>memset(allocate(&work, p), 0, p * sizeof(double))
    cdef Py_ssize_t j
    for j in range(p):
        left[j] += v[j] / bread[j * p + j]
        simd.add_scaled(left + j + 1, v[j], bread + j * p + j + 1, p - j - 1)
    simd.solve_upper(bread, p, p, v)
    for j in range(p):
        simd.add_scaled(projector + j * p, left[j], v, p)


cdef inline void compute_positive_projector(
    const double* difference, const double* rows, Py_ssize_t count, const double* bread,
    Py_ssize_t p, double* projector, Workspace work,
) noexcept nogil:
    """The projector of scores on the part of the span of `rows` where `difference` is positive."""
    cdef double* compressed = allocate(&work, count * count)
    cdef double* vectors = <double*>memcpy(allocate(&work, p * p), rows, count * p * sizeof(double))
    cdef double* v = allocate(&work, p)
    cdef double bound, eigenvalue
    cdef Py_ssize_t j, k
    for k in range(count):
        simd.solve_upper(bread, p, p, vectors + k * p)
    transform_symmetric(vectors, count, difference, p, compressed, work)
    # Scale and shift the eigenvalues into [1/4, 3/4], with zero at 1/2.
    bound = count * simd.find_max_magnitude(compressed, count * count) + 1e-300
    simd.affine_clip(compressed, 1, count * count, 0, 0.25 / bound, 1, compressed)
    for k in range(count):
        compressed[k * count + k] += 0.5
    count = count if factor_with_pivots(compressed, count, 0, vectors) == count else 0
    orthogonalise_rows(vectors, count, count, work)
    memset(projector, 0, p * p * sizeof(double))
    for k in range(count):
        eigenvalue = simd.dot(vectors + k * count, vectors + k * count, count)
        if eigenvalue > 0.5 + 1e-13:
            memset(v, 0, p * sizeof(double))
            for j in range(count):
                simd.add_scaled(v, vectors[k * count + j] / sqrt(eigenvalue), rows + j * p, p)
            add_oblique_projector(projector, v, bread, p, work)


cdef inline void combine_two_way_meats(
    double* meat, double* difference, double* nested_span, const double* bread, Py_ssize_t p,
    Workspace work,
) noexcept nogil:
    """`meat` holds B1 + B2 on entry. It overwrites `difference` and `nested_span`."""
    cdef double* scratch = allocate(&work, p * p)
    cdef double* projector = nested_span
    cdef Py_ssize_t count = find_unnested_basis(nested_span, bread, p, scratch)
    compute_positive_projector(difference, scratch, count, bread, p, projector, work)
    transform_symmetric(projector, p, difference, p, scratch, work)
    subtract_from_identity(projector, p)
    transform_symmetric(projector, p, meat, p, difference, work)
    memcpy(meat, difference, p * p * sizeof(double))
    simd.add_scaled(meat, 1, scratch, p * p)
