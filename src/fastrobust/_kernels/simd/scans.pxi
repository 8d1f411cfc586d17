# Scans for the few elements that meet a condition. Testing 64 of them into a word of bits
# vectorises, and only the bits that are set cost anything more.

cdef uint64_t[64] BIT
BIT[:] = [1 << <object>index for index in range(64)]


cdef inline Py_ssize_t pop_lowest_bit(uint64_t* bits) noexcept nogil:
    """Clear the lowest set bit, and read its index from the exponent of a double."""
    cdef double power = <int64_t>(bits[0] & (0 - bits[0]))
    cdef uint64_t pattern
    memcpy(&pattern, &power, sizeof(double))
    bits[0] &= bits[0] - 1
    return (pattern >> 52 & 0x7FF) - 1023


# The operands of a predicate.
cdef struct Scan:
    const double* a
    const double* b
    const double* c
    double low
    double high

ctypedef bint (*Predicate)(Scan scan, Py_ssize_t i) noexcept nogil


cdef inline Py_ssize_t find_where(
    Predicate predicate, Scan scan, Py_ssize_t n, Py_ssize_t max_count, Py_ssize_t* rows,
    double* magnitudes,
) noexcept nogil:
    """List the matching rows, or else abs(scan.a) at them. Stop at max_count + 1."""
    cdef Py_ssize_t first, i, found_count = 0
    cdef uint64_t bit, bits
    for first in range(0, n, 64):
        bits = 0
        for i in range(min(n - first, 64)):
            bit = BIT[i]
            bits |= bit if predicate(scan, first + i) else 0
        while bits:
            if found_count == max_count:
                return max_count + 1
            i = first + pop_lowest_bit(&bits)
            if magnitudes == NULL:
                rows[found_count] = i
            else:
                magnitudes[found_count] = fabs(scan.a[i])
            found_count += 1
    return found_count


cdef inline bint is_in_band(Scan scan, Py_ssize_t i) noexcept nogil:
    return (fabs(scan.a[i]) > scan.low) & (fabs(scan.a[i]) <= scan.high)


cdef inline bint is_in_interval(Scan scan, Py_ssize_t i) noexcept nogil:
    return (scan.a[i] >= scan.low) & (scan.a[i] <= scan.high)


cdef inline bint is_outside_interval(Scan scan, Py_ssize_t i) noexcept nogil:
    return not is_in_interval(scan, i)


cdef inline bint is_different(Scan scan, Py_ssize_t i) noexcept nogil:
    return scan.a[i] != scan.b[i]


cdef inline bint is_nonzero(Scan scan, Py_ssize_t i) noexcept nogil:
    return scan.a[i] != 0


cdef inline bint has_sign_mismatch(Scan scan, Py_ssize_t i) noexcept nogil:
    return scan.a[i] * scan.b[i] < scan.low


cdef inline bint may_cross_cutoff(Scan scan, Py_ssize_t i) noexcept nogil:
    cdef double magnitude = fabs(scan.a[i]), count = 1 if scan.c == NULL else scan.c[i]
    return (
        (scan.b[i] > 0) & (magnitude > scan.low) | (scan.b[i] < count) & (magnitude <= scan.high)
    )


cdef inline bint changes_sign(Scan scan, Py_ssize_t i) noexcept nogil:
    cdef double approach = -scan.b[i] * scan.c[i]
    return (approach > scan.low) & (scan.a[i] * scan.c[i] <= scan.high * approach)


cdef Py_ssize_t collect_band(
    const double* r, Py_ssize_t n, double low, double high, Py_ssize_t max_count, double* out
) noexcept nogil:
    """Copy and count the magnitudes in (low, high]. Stop at max_count + 1."""
    return find_where(is_in_band, Scan(r, NULL, NULL, low, high), n, max_count, NULL, out)


cdef Py_ssize_t find_band(
    const double* r, Py_ssize_t n, double low, double high, Py_ssize_t* rows
) noexcept nogil:
    """List where the magnitudes are in (low, high], and count them."""
    return find_where(is_in_band, Scan(r, NULL, NULL, low, high), n, n, rows, NULL)


cdef Py_ssize_t find_inside(
    const double* x, Py_ssize_t n, double low, double high, Py_ssize_t* rows
) noexcept nogil:
    """List where x is in [low, high], and count them."""
    return find_where(is_in_interval, Scan(x, NULL, NULL, low, high), n, n, rows, NULL)


cdef Py_ssize_t find_outside(
    const double* x, Py_ssize_t n, double low, double high, Py_ssize_t* rows
) noexcept nogil:
    """List where x is not in [low, high], and count them."""
    return find_where(is_outside_interval, Scan(x, NULL, NULL, low, high), n, n, rows, NULL)


cdef Py_ssize_t find_changes(
    const double* before, const double* after, Py_ssize_t n, Py_ssize_t max_count, Py_ssize_t* rows
) noexcept nogil:
    """List where two vectors differ, and count them. Stop at max_count + 1."""
    return find_where(is_different, Scan(before, after, NULL, 0, 0), n, max_count, rows, NULL)


cdef Py_ssize_t find_nonzero(
    const double* x, Py_ssize_t n, Py_ssize_t max_count, Py_ssize_t* rows
) noexcept nogil:
    """List where x is not zero, and count them. Stop at max_count + 1."""
    return find_where(is_nonzero, Scan(x, NULL, NULL, 0, 0), n, max_count, rows, NULL)


cdef Py_ssize_t find_sign_mismatches(
    const double* r, const double* signs, Py_ssize_t n, double tolerance, Py_ssize_t* rows
) noexcept nogil:
    """List where r * signs < -tolerance, and count them."""
    return find_where(has_sign_mismatch, Scan(r, signs, NULL, -tolerance, 0), n, n, rows, NULL)


cdef Py_ssize_t find_crossings(
    const double* r, const double* slopes, const double* signs, Py_ssize_t n, double max_distance,
    double min_slope, Py_ssize_t* rows,
) noexcept nogil:
    """List and count the rows where r + max_distance * slopes does not have the given sign."""
    return find_where(
        changes_sign, Scan(r, slopes, signs, min_slope, max_distance), n, n, rows, NULL
    )


cdef Py_ssize_t find_cutoff_crossings(
    const double* r, const double* weights, const double* counts, Py_ssize_t n, double low,
    double high, Py_ssize_t max_count, Py_ssize_t* rows,
) noexcept nogil:
    """List where `weights` may differ from counts * (abs(r) <= cutoff) for a cutoff in (low, high].

    Stop at max_count + 1.
    """
    cdef Scan scan = Scan(r, weights, NULL, low, high)
    if counts == NULL:
        return find_where(may_cross_cutoff, scan, n, max_count, rows, NULL)
    scan.c = counts
    return find_where(may_cross_cutoff, scan, n, max_count, rows, NULL)
