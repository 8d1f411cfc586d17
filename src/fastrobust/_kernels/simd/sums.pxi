# Sums over one vector. `counts` may be NULL, for ones.

cdef enum:
    ACCUMULATORS = 8  # independent sums, which let a loop vectorise without reassociation

ctypedef double (*Summand)(double x, double parameter) noexcept nogil

# A window of eight on this masks all but the last few values of a block.
cdef double[16] TAIL_MASK = [0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1]


cdef inline double compute_term(
    Summand summand, const double* x, const double* counts, Py_ssize_t i, double parameter
) noexcept nogil:
    cdef double value = summand(x[i], parameter)
    if counts == NULL:
        return value
    return counts[i] * value if counts[i] else 0.0


cdef inline double accumulate(
    Summand summand, const double* x, const double* counts, Py_ssize_t n, double parameter
) noexcept nogil:
    cdef double s[ACCUMULATORS]
    cdef const double* mask = &TAIL_MASK[n & 7]
    cdef Py_ssize_t block, k
    cdef double value = 0
    if n < ACCUMULATORS:
        for k in range(n):
            value += compute_term(summand, x, counts, k, parameter)
        return value
    for k in range(ACCUMULATORS):
        value = compute_term(summand, x, counts, n - ACCUMULATORS + k, parameter)
        s[k] = value if mask[k] else 0.0
    for block in range(n >> 3):
        for k in range(ACCUMULATORS):
            s[k] += compute_term(summand, x, counts, ACCUMULATORS * block + k, parameter)
    return ((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7]))


cdef inline double sum_over(
    Summand summand, const double* x, const double* counts, Py_ssize_t n, double parameter
) noexcept nogil:
    if counts == NULL:  # the literal lets the compiler drop the multiplication
        return accumulate(summand, x, NULL, n, parameter)
    return accumulate(summand, x, counts, n, parameter)


cdef inline double get_identity(double x, double unused) noexcept nogil:
    return x


cdef inline double compute_square(double x, double unused) noexcept nogil:
    return x * x


cdef inline double get_sign(double x, double unused) noexcept nogil:
    return copysign(1.0, x)


cdef inline double compute_capped_square(double r, double bound) noexcept nogil:
    return compute_square(min(fabs(r), bound), 0)


cdef inline double is_within(double r, double bound) noexcept nogil:
    return 1.0 if fabs(r) <= bound else 0.0


cdef inline double compute_check_loss(double r, double tau) noexcept nogil:
    return max(r * tau, r * (tau - 1))


cdef inline double is_below(double x, double bound) noexcept nogil:
    return 1.0 if x < bound else 0.0


cdef inline double compute_squared_deviation(double x, double centre) noexcept nogil:
    return (x - centre) * (x - centre)


cdef inline double compute_deviation(double x, double centre) noexcept nogil:
    return x - centre


cdef inline double compute_bisquare_rho(double r, double inverse_width) noexcept nogil:
    return evaluate_bisquare(RHO, r * inverse_width, Loss(BISQUARE, 1, 0, 0))


cdef inline double compute_bisquare_slope(double r, double inverse_width) noexcept nogil:
    cdef double t = compute_clipped_square(r * inverse_width)
    return t * (1 - t) * (1 - t)


cdef double sum_values(const double* x, const double* counts, Py_ssize_t n) noexcept nogil:
    return sum_over(get_identity, x, counts, n, 0)


cdef double sum_squares(const double* x, const double* counts, Py_ssize_t n) noexcept nogil:
    return sum_over(compute_square, x, counts, n, 0)


cdef double sum_signs(const double* x, const double* counts, Py_ssize_t n) noexcept nogil:
    return sum_over(get_sign, x, counts, n, 0)


cdef double sum_capped_squares(
    const double* r, const double* counts, Py_ssize_t n, double bound
) noexcept nogil:
    """sum(minimum(r**2, bound**2))"""
    return sum_over(compute_capped_square, r, counts, n, bound)


cdef double count_within(
    const double* r, const double* counts, Py_ssize_t n, double bound
) noexcept nogil:
    """sum(abs(r) <= bound)"""
    return sum_over(is_within, r, counts, n, bound)


cdef double count_below(const double* x, Py_ssize_t n, double bound) noexcept nogil:
    return sum_over(is_below, x, NULL, n, bound)


cdef void add_moments(const double* x, Py_ssize_t n, double centre, double* sums) noexcept nogil:
    """Add the sums of x - centre and of its square."""
    sums[0] += sum_over(compute_deviation, x, NULL, n, centre)
    sums[1] += sum_over(compute_squared_deviation, x, NULL, n, centre)


cdef double sum_check_loss(
    const double* r, const double* counts, Py_ssize_t n, double tau
) noexcept nogil:
    """sum(r * (tau - (r < 0)))"""
    return sum_over(compute_check_loss, r, counts, n, tau)


cdef double sum_bisquare(
    const double* r, const double* counts, Py_ssize_t n, double width
) noexcept nogil:
    """sum(rho(r / width)), for the bisquare that rises from 0 to 1."""
    return 6 * sum_over(compute_bisquare_rho, r, counts, n, 1 / width)


cdef double sum_bisquare_slope(
    const double* r, const double* counts, Py_ssize_t n, double width
) noexcept nogil:
    """How fast `sum_bisquare` falls with log(width)."""
    return 6 * sum_over(compute_bisquare_slope, r, counts, n, 1 / width)


cdef double find_max_magnitude(const double* r, Py_ssize_t n) noexcept nogil:
    # Magnitudes order like their bit patterns, and an integer maximum vectorises.
    cdef int64_t bits, largest = 0
    cdef double value
    cdef Py_ssize_t i
    for i in range(n):
        memcpy(&bits, r + i, sizeof(double))
        largest = max(largest, bits & 0x7FFFFFFFFFFFFFFFLL)
    memcpy(&value, &largest, sizeof(double))
    return value
