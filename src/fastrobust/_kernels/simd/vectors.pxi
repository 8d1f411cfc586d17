# The compiler's vector types.

# Compilers do not keep a tile of sums in registers unless the vector type is spelled out.
cdef extern from *:
    """
    #if defined(__GNUC__)
    #if defined(__AVX512F__)
    #define LANES 8
    #elif defined(__AVX__)
    #define LANES 4
    #else
    #define LANES 2
    #endif
    typedef double Vector __attribute__((vector_size(8 * LANES), aligned(8), may_alias));
    typedef float Singles __attribute__((vector_size(8 * LANES), aligned(4), may_alias));
    typedef float FourSingles __attribute__((vector_size(16), aligned(4), may_alias));
    #else
    #define LANES 1
    typedef double Vector;
    typedef float Singles, FourSingles;
    #endif
    #if LANES > 4
    typedef double Narrow __attribute__((vector_size(32), aligned(8), may_alias));
    #else
    typedef Vector Narrow;
    #endif
    static const Vector ZEROS = {0};
    #if LANES > 4 && !defined(__clang__)
    #define keep_in_register(v) __asm__("" : "+v"(v))
    #else
    #define keep_in_register(v) ((void)0)
    #endif
    """
    ctypedef double Vector
    ctypedef float Singles
    ctypedef float FourSingles
    ctypedef double Narrow  # at most four lanes
    const Py_ssize_t LANES
    const Vector ZEROS
    void keep_in_register(...) noexcept nogil  # or GCC loads it again for each product

ctypedef fused AnyVector:
    Vector
    Singles


cdef inline double sum_lanes(AnyVector v) noexcept nogil:
    cdef double doubles[8]
    cdef float singles[16]
    if AnyVector is Vector:
        lanes = &doubles[0]
    else:
        lanes = &singles[0]
    cdef Py_ssize_t k, count = sizeof(v) // sizeof(lanes[0])
    cdef FourSingles* fours = <FourSingles*>singles
    memcpy(lanes, &v, sizeof(v))
    if AnyVector is Singles and count > 4:  # the compiler would add them one by one
        for k in range(2 if count > 8 else 0):
            fours[k] += fours[k + 2]
        fours[0], count = fours[0] + fours[1], 4
    for k in range(4 if count > 4 else 0):
        lanes[k] += lanes[k + 4]
    for k in range(2 if count > 2 else 0):
        lanes[k] += lanes[k + 2]
    return lanes[0] + lanes[1] if count > 1 else lanes[0]


cdef inline const Vector* as_vectors(const double* values) noexcept nogil:
    return <const Vector*>values
