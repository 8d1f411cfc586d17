"""The vectorised loops that only the smoothers use."""

from libc.math cimport NAN, fabs
from libc.string cimport memset

from fastrobust._kernels.primitives.elementary cimport clip

# Four doubles are QUAD_PARTS vectors. Compilers do not vectorise such short loops reliably.
cdef extern from *:
    """
    #if defined(__GNUC__) && defined(__AVX__)
    typedef double Quad __attribute__((vector_size(32), aligned(8), may_alias));
    #define pack_quad(x, part) ((Quad){x[0], x[1], x[2], x[3]})
    #elif defined(__GNUC__)
    typedef double Quad __attribute__((vector_size(16), aligned(8), may_alias));
    #define pack_quad(x, part) ((Quad){x[2 * part], x[2 * part + 1]})
    #else
    typedef double Quad;
    #define pack_quad(x, part) x[part]
    #endif
    #define QUAD_PARTS (Py_ssize_t)(32 / sizeof(Quad))
    static const Quad QUAD_ZEROS = {0};
    """
    ctypedef double Quad
    const Py_ssize_t QUAD_PARTS
    const Quad QUAD_ZEROS
    # In registers: a vector load of recent scalar stores would stall.
    Quad pack_quad(const double* x, Py_ssize_t part) noexcept nogil

include "tricube.pxi"


cdef void add_to_bins(
    const double* x, const double* weights, Py_ssize_t n, double start, double spacing, int last,
    double* bins,
) noexcept nogil:
    """Add each weight, and its product with the value's offset in its bin, to bins[2 * k:].

    Values outside the bins before `last` are added to bin `last`, with an offset of zero.
    """
    cdef int indices[256]
    cdef double terms[512]
    cdef double position, weight, inverse = 1 / spacing
    cdef double* target
    cdef Py_ssize_t block, i, first, size
    for block in range((n + 255) // 256):
        first, size = 256 * block, min(n - 256 * block, 256)
        for i in range(size):
            position = (x[first + i] - start) * inverse
            position = position if (position >= 0) & (position < last) else last
            weight = 1.0 if weights == NULL else weights[first + i]
            indices[i] = <int>position
            terms[2 * i], terms[2 * i + 1] = weight, weight * (position - <int>position)
        for i in range(size):
            target = bins + 2 * indices[i]
            target[0], target[1] = target[0] + terms[2 * i], target[1] + terms[2 * i + 1]


cdef double sum_weights_below(
    const double* x, const double* weights, Py_ssize_t n, double bound
) noexcept nogil:
    cdef double[8] sums = [0, 0, 0, 0, 0, 0, 0, 0]  # independent, so that the loop vectorises
    cdef double weight, total = 0
    cdef Py_ssize_t block, k
    for block in range(n // 8):
        for k in range(8):
            weight = weights[8 * block + k]
            sums[k] += weight if x[8 * block + k] < bound else 0.0
    for k in range(n - n % 8, n):
        total += weights[k] if x[k] < bound else 0.0
    for k in range(8):
        total += sums[k]
    return total
