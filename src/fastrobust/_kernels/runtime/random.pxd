# SplitMix64 streams. A stream depends only on a seed and an index, never on the thread.

from libc.stdint cimport uint32_t, uint64_t

ctypedef uint64_t Stream


cdef inline uint64_t draw_bits(Stream* state) noexcept nogil:
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = state[0]
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline Stream create_substream(uint64_t seed, uint64_t index) noexcept nogil:
    cdef Stream state = draw_bits(&seed) ^ index
    return draw_bits(&state)


cdef inline double draw_uniform(Stream* state) noexcept nogil:
    """Uniform on [0, 1)."""
    return <long long>(draw_bits(state) >> 11) * (1.0 / 9007199254740992.0)


cdef inline Py_ssize_t draw_below(Stream* state, Py_ssize_t bound) noexcept nogil:
    """An unbiased integer in [0, bound), for bound < 2**32, by multiplication and rejection."""
    cdef uint32_t width = <uint32_t>bound
    cdef uint64_t product = (draw_bits(state) >> 32) * width
    while <uint32_t>product < width and <uint32_t>product < <uint32_t>(0 - width) % width:
        product = (draw_bits(state) >> 32) * width
    return <Py_ssize_t>(product >> 32)
