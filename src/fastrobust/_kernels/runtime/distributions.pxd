# NumPy's samplers, driven by a Stream.

from libc.stdint cimport int64_t, uint32_t, uint64_t

from fastrobust._kernels.runtime.random cimport Stream, draw_bits, draw_uniform

cdef extern from "numpy/random/distributions.h" nogil:
    ctypedef struct bitgen_t:
        void* state
        uint64_t (*next_uint64)(void* state) noexcept nogil
        uint32_t (*next_uint32)(void* state) noexcept nogil
        double (*next_double)(void* state) noexcept nogil
        uint64_t (*next_raw)(void* state) noexcept nogil

    ctypedef struct binomial_t:
        int has_binomial

    double random_standard_normal(bitgen_t* source)
    double random_standard_gamma(bitgen_t* source, double shape)
    int64_t random_binomial(bitgen_t* source, double p, int64_t n, binomial_t* cache)


cdef inline uint64_t draw_uint64(void* stream) noexcept nogil:
    return draw_bits(<Stream*>stream)


cdef inline uint32_t draw_uint32(void* stream) noexcept nogil:
    return draw_bits(<Stream*>stream) >> 32


cdef inline double draw_double(void* stream) noexcept nogil:
    return draw_uniform(<Stream*>stream)


cdef inline bitgen_t create_bit_generator(Stream* stream) noexcept nogil:
    return bitgen_t(stream, draw_uint64, draw_uint32, draw_double, draw_uint64)
