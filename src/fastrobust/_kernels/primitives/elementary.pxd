# Elementary functions, written so that loops over them vectorise.

from libc.stdint cimport uint64_t
from libc.string cimport memcpy


cdef inline double clip(double v, double bound) noexcept nogil:
    # The data comes first, so that NaN propagates.
    return max(min(v, bound), -bound)


cdef inline double exp_negative(double x) noexcept nogil:
    """exp(x) for x <= 0, to about one part in 1e15. Unlike libm's, it vectorises."""
    cdef double bounded = max(x, -708.0)
    # Adding 1.5 * 2**52 rounds to an integer k, and leaves k in the low bits.
    cdef double shifted = bounded * 1.4426950408889634 + 6755399441055744.0
    cdef double k = shifted - 6755399441055744.0
    cdef double r = (bounded - k * 0.6931471803691238) - k * 1.9082149292705877e-10
    cdef double r2 = r * r
    cdef double r4 = r2 * r2
    cdef double series = (
        (1 + r) + r2 * (1.0 / 2 + r * (1.0 / 6))
        + r4 * (
            (1.0 / 24 + r * (1.0 / 120)) + r2 * (1.0 / 720 + r * (1.0 / 5040))
            + r4 * (
                (1.0 / 40320 + r * (1.0 / 362880))
                + r2 * (1.0 / 3628800 + r * (1.0 / 39916800))
                + r4 * (1.0 / 479001600)
            )
        )
    )
    cdef uint64_t bits
    cdef double power_of_two
    memcpy(&bits, &shifted, sizeof(double))
    bits = (bits + 1023) << 52
    memcpy(&power_of_two, &bits, sizeof(double))
    return 0.0 if x < -708.0 else series * power_of_two


cdef inline double log_positive(double x) noexcept nogil:
    """log(x) for a normal, finite x > 0, to about 1e-15. Unlike libm's, it vectorises."""
    cdef uint64_t bits, exponent_bits
    cdef double mantissa, exponent
    memcpy(&bits, &x, sizeof(double))
    # Split x into 2**k * m, with m between sqrt(1/2) and sqrt(2).
    bits += 0x3FF0000000000000ULL - 0x3FE6A09E667F3BCDULL
    exponent_bits = bits >> 52 | 0x4330000000000000ULL
    bits = (bits & 0x000FFFFFFFFFFFFFULL) + 0x3FE6A09E667F3BCDULL
    memcpy(&mantissa, &bits, sizeof(double))
    memcpy(&exponent, &exponent_bits, sizeof(double))
    cdef double s = (mantissa - 1) / (mantissa + 1)
    cdef double t = s * s
    cdef double t2 = t * t
    cdef double series = (1 + t * (1.0 / 3)) + t2 * (1.0 / 5 + t * (1.0 / 7)) + t2 * t2 * (
        (1.0 / 9 + t * (1.0 / 11)) + t2 * (1.0 / 13 + t * (1.0 / 15) + t2 * (1.0 / 17))
    )
    return (exponent - (4503599627370496.0 + 1023)) * 0.6931471805599453 + 2 * s * series
