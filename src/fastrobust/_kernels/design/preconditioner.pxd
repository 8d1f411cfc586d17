from fastrobust._kernels.design.model cimport Conditioning, Design
from fastrobust._kernels.runtime.workspace cimport Workspace

cdef bint precondition(
    Design* design, Conditioning conditioning, double* dependence, Workspace work
) noexcept nogil


cdef inline void invert_gram_diagonal(
    const double* factor, Py_ssize_t p, double* out
) noexcept nogil:
    """1 / diag(X.T @ X), from design.factor.

    X**2 @ out gives the leverages that uncorrelated columns would have, in O(n p).
    """
    cdef Py_ssize_t j, k
    cdef double squares
    for j in range(p):
        squares = 1 / (factor[j * (p + 1) + j] * factor[j * (p + 1) + j])
        for k in range(j):
            squares += factor[k * (p + 1) + j] * factor[k * (p + 1) + j]
        out[j] = 1 / squares
