# Loops that map each element to one result.

ctypedef double (*LossFormula)(LossComponent component, double v, Loss loss) noexcept nogil


cdef inline void map_formula(
    LossFormula formula, LossComponent component, Loss loss, const double* r, Py_ssize_t n,
    double inverse_width, double factor, double* out,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = factor * formula(component, r[i] * inverse_width, loss)


cdef inline void map_loss(
    LossFormula formula, LossComponent component, Loss loss, const double* r, Py_ssize_t n,
    double scale, double* out,
) noexcept nogil:
    # Each call names its component, so that the compiler makes a loop with no switch inside.
    cdef double inverse_width = 1 / (loss.tuning * scale)
    if component == RHO:
        map_formula(formula, RHO, loss, r, n, inverse_width, loss.tuning * loss.tuning, out)
    elif component == PSI:
        map_formula(formula, PSI, loss, r, n, inverse_width, loss.tuning, out)
    elif component == DPSI:
        map_formula(formula, DPSI, loss, r, n, inverse_width, 1, out)
    else:
        map_formula(formula, WEIGHT, loss, r, n, inverse_width, 1, out)


cdef void evaluate_loss(
    const Loss* loss, LossComponent component, const double* r, Py_ssize_t n, double scale,
    double* out,
) noexcept nogil:
    """out = component(r / scale)"""
    if loss.kind == HUBER:
        map_loss(evaluate_huber, component, loss[0], r, n, scale, out)
    elif loss.kind == BISQUARE:
        map_loss(evaluate_bisquare, component, loss[0], r, n, scale, out)
    elif loss.kind == HAMPEL:
        map_loss(evaluate_hampel, component, loss[0], r, n, scale, out)
    elif loss.kind == WELSCH:
        map_loss(evaluate_welsch, component, loss[0], r, n, scale, out)
    elif loss.kind == CAUCHY:
        map_loss(evaluate_cauchy, component, loss[0], r, n, scale, out)
    elif loss.kind == LQQ:
        map_loss(evaluate_lqq, component, loss[0], r, n, scale, out)
    else:
        abort_with_message("unknown LossKind in evaluate_loss")


cdef void affine_clip(
    const double* x, Py_ssize_t step, Py_ssize_t n, double centre, double factor, double bound,
    double* out,
) noexcept nogil:
    """out = clip((x[::step] - centre) * factor, -bound, bound)"""
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = clip((x[i * step] - centre) * factor, bound)


cdef void mark_within(const double* r, Py_ssize_t n, double bound, double* out) noexcept nogil:
    """out = abs(r) <= bound"""
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = 1.0 if fabs(r[i]) <= bound else 0.0


cdef void classify_residuals(
    double* r, const double* leverages, Py_ssize_t n, HuberBand band, double* classes
) noexcept nogil:
    """The class is 2 in the band, sign(r) beyond the threshold, and 0 within it.

    r is set to zero where the class is not 0.
    """
    cdef Py_ssize_t i
    cdef double magnitude, distance, limit, row_class
    for i in range(n):
        magnitude = fabs(r[i])
        distance = min(fabs(magnitude - band.threshold), fabs(magnitude - band.median))
        row_class = copysign(1.0, r[i]) if magnitude > band.threshold else 0.0
        limit = band.base + band.gain * leverages[i]
        row_class = 2.0 if distance * distance <= limit else row_class
        classes[i] = row_class
        r[i] = r[i] if row_class == 0 else 0.0


cdef void compute_ramp(
    const double* r, Py_ssize_t n, double end, double slope, double* out
) noexcept nogil:
    """out = clip((end - abs(r)) * slope, 0, 1)"""
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = min(max((end - fabs(r[i])) * slope, 0.0), 1.0)


cdef void multiply(double* x, const double* factors, Py_ssize_t n) noexcept nogil:
    """x *= factors, where NULL stands for ones."""
    cdef Py_ssize_t i
    if factors != NULL:
        for i in range(n):
            x[i] *= factors[i]


cdef void add_scaled(double* y, double a, const double* x, Py_ssize_t n) noexcept nogil:
    """y += a * x"""
    cdef Py_ssize_t i
    for i in range(n):
        y[i] += a * x[i]


cdef void compute_signs(const double* r, Py_ssize_t n, double* out) noexcept nogil:
    """+1 or -1, even at zero."""
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = copysign(1.0, r[i])


cdef void compute_power_derivatives(
    const double* r, Py_ssize_t n, double power, double smoothing, double unit, double* slopes,
    double* curvatures,
) noexcept nogil:
    """Both derivatives of (r**2 + smoothing**2)**(power / 2), over power * unit**(power - 2).

    The unit must be such that the first is at most abs(r).
    """
    cdef double inverse = 1 / unit, floor = (smoothing * inverse) * (smoothing * inverse) + 1e-300
    cdef double v, square, weight
    cdef Py_ssize_t i
    for i in range(n):
        v = r[i] * inverse
        square = v * v + floor
        weight = exp_negative(max(min((power / 2 - 1) * log_positive(square), 0.0), -300.0))
        slopes[i] = weight * r[i]
        curvatures[i] = weight * (1 + (power - 2) * (v * v / square))


cdef void compute_logarithms(const double* x, Py_ssize_t n, double* out) noexcept nogil:
    """log(maximum(x, 1e-300))"""
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = log_positive(max(x[i], 1e-300))


cdef void mark_drawn(
    double* probabilities, double* uniforms, Py_ssize_t n, bint last
) noexcept nogil:
    """One outcome of a draw by inversion: 1 where it takes the uniform below zero, else 0."""
    cdef Py_ssize_t i
    cdef double before, extra = 2 * last  # so that rounding cannot leave a row with no outcome
    for i in range(n):
        before = uniforms[i]
        uniforms[i] = before - probabilities[i] - extra
        probabilities[i] = 1.0 if (before >= 0) & (uniforms[i] < 0) else 0.0


cdef double compute_distance_softmax(
    Matrix* matrix, const double* log_peaks, double* scratch
) noexcept nogil:
    """Turn squared distances into exp(log_peak - square / 2), normalised within each row.

    Returns the sum of the logs of the rows' totals. `scratch` has room for two columns.
    """
    cdef Py_ssize_t i, k, n = matrix.n_rows
    cdef double* row_maxima = scratch
    cdef double* sums = scratch + n
    cdef double* values
    cdef double log_peak
    for i in range(n):
        row_maxima[i], sums[i] = -1e308, 0
    for k in range(matrix.n_columns):
        values, log_peak = get_column(matrix, k), log_peaks[k]
        for i in range(n):
            values[i] = log_peak - values[i] / 2
            row_maxima[i] = max(values[i], row_maxima[i])
    for k in range(matrix.n_columns):
        values = get_column(matrix, k)
        for i in range(n):
            # Terms that would underflow in later products count as zero.
            values[i] = exp_negative(
                values[i] - row_maxima[i] if values[i] - row_maxima[i] > -600 else -1000.0
            )
            sums[i] += values[i]
    for i in range(n):
        row_maxima[i] += log_positive(sums[i])
        sums[i] = 1 / sums[i]
    for k in range(matrix.n_columns):
        multiply(get_column(matrix, k), sums, n)
    return sum_values(row_maxima, NULL, n)
