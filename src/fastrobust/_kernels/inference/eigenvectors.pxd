# Eigenvectors of a positive semi-definite matrix whose eigenvalues are of order 1 or less.

from libc.math cimport sqrt

from fastrobust._kernels.inference.basis cimport add_outer_product
from fastrobust._kernels.runtime.workspace cimport Workspace, is_cancelled
from fastrobust._kernels.simd cimport loops as simd


cdef inline Py_ssize_t factor_with_pivots(
    double* gram, Py_ssize_t p, double min_pivot, double* rows
) noexcept nogil:
    """Write R with R'R = gram to `rows`, and return its rank. It overwrites `gram`."""
    cdef Py_ssize_t j, pivot, rank
    for rank in range(p):
        pivot = 0
        for j in range(p):
            if gram[j * p + j] > gram[pivot * p + pivot]:
                pivot = j
        if not gram[pivot * p + pivot] > min_pivot:
            return rank
        simd.affine_clip(
            gram + pivot * p, 1, p, 0, 1 / sqrt(gram[pivot * p + pivot]), 2, rows + rank * p
        )
        add_outer_product(gram, -1, rows + rank * p, p)
    return p


cdef inline void orthogonalise_rows(
    double* rows, Py_ssize_t rank, Py_ssize_t p, Workspace work
) noexcept nogil:
    """Jacobi rotations, until each row is an eigenvector of R'R times sqrt(eigenvalue)."""
    cdef double product, gap, tangent, cosine, value
    cdef double* upper
    cdef double* lower
    cdef Py_ssize_t a, b, j
    cdef bint rotated
    cdef int _
    for _ in range(30):
        rotated = False
        for a in range(rank):
            if is_cancelled(work):
                return
            for b in range(a):
                upper, lower = rows + a * p, rows + b * p
                product = simd.dot(upper, lower, p)
                if product * product < 1e-28:
                    continue
                gap = (simd.dot(lower, lower, p) - simd.dot(upper, upper, p)) / (2 * product)
                tangent = 1 / (gap + sqrt(gap * gap + 1) * (1 if gap >= 0 else -1))
                cosine, rotated = 1 / sqrt(1 + tangent * tangent), True
                for j in range(p):
                    value = upper[j]
                    upper[j] = cosine * (value - tangent * lower[j])
                    lower[j] = cosine * (lower[j] + tangent * value)
        if not rotated:
            break
