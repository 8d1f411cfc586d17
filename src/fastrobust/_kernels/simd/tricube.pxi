# Local polynomials under the tricube kernel, in constant amortised time for each point.
#
# With u = (x - t) / h, the kernel is 1 + 3u**6 - sign(u) * (3u**3 + u**9): a polynomial on each
# side of t. The normal equations are therefore combinations of the power sums of the rows on each
# side. h is 1-Lipschitz in t, so every boundary t + c * h with abs(c) <= 1 only moves right, and
# the power sums are differences of running sums. To bound the cancellation, the sums restart with
# a new origin for each block of points that spans less than half a bandwidth. A block is split
# into four lanes of consecutive points, which advance together in one vector.

# Cleveland's weights are 1 below the first fraction of their range, and 0 above the second.
cdef double INNER_CUTOFF = 0.001
cdef double OUTER_CUTOFF = 0.999
cdef double BLOCK_WIDTH = 0.4  # in bandwidths
# Rows that have left the window may exceed those in it by this factor before the sums restart.
cdef double MAX_CANCELLATION = 1e3

cdef enum:
    MAX_POWERS = 14
    KERNEL_TERMS = 10
    # The inner cutoff changes a weight by under 3e-9, which in a larger window averages out to a
    # rounding error. Without it, the middle boundaries advance by one row for each row fitted.
    MAX_INNER_CUTOFF_ROWS = 5000

# Four sums of weight * v**k, of weight * v**k * y, and of weight * (1 + abs(y)).
cdef struct PowerSums:
    double powers[MAX_POWERS][4]
    double y_powers[MAX_POWERS][4]
    double magnitudes[4]

# sums[b] covers the rows before ends[b], for the window's four boundaries from left to right and
# for each lane. v = (x - origin) * inverse_unit.
cdef struct TricubeBlock:
    PowerSums sums[4]
    Py_ssize_t ends[4][4]
    double origin
    double inverse_unit


cdef inline void add_rows(
    const TricubeTask* task, const TricubeBlock* block, const Py_ssize_t* rows,
    const Py_ssize_t* is_active, int max_degree, PowerSums* sums,
) noexcept nogil:
    """Add rows[k] to sum k, if is_active[k] is 1."""
    cdef double vs[4]
    cdef double ys[4]
    cdef double weights[4]
    cdef double magnitudes[4]
    cdef Quad v, y, even, odd
    cdef Py_ssize_t k, part
    for k in range(4):
        # An inactive row may be so distant that its powers would overflow.
        vs[k] = clip((task.x[rows[k]] - block.origin) * block.inverse_unit, 4)
        ys[k], weights[k] = task.y[rows[k]], task.weights[rows[k]] * is_active[k]
        magnitudes[k] = 1 + fabs(ys[k])
    for part in range(QUAD_PARTS):
        v, y, even = pack_quad(vs, part), pack_quad(ys, part), pack_quad(weights, part)
        (<Quad*>sums.magnitudes)[part] += even * pack_quad(magnitudes, part)
        odd, v = even * v, v * v
        for k in range(0, KERNEL_TERMS + 2 * max_degree, 2):
            (<Quad*>sums.powers[k])[part] += even
            (<Quad*>sums.powers[k + 1])[part] += odd
            (<Quad*>sums.y_powers[k])[part] += even * y
            (<Quad*>sums.y_powers[k + 1])[part] += odd * y
            even, odd = even * v, odd * v


cdef inline Py_ssize_t is_before_boundary(
    const TricubeTask* task, Py_ssize_t row, Py_ssize_t point, int boundary
) noexcept nogil:
    cdef double inner = INNER_CUTOFF if task.neighbour_count <= MAX_INNER_CUTOFF_ROWS else 0
    cdef double cutoff = OUTER_CUTOFF if boundary == 0 or boundary == 3 else inner
    cdef double offset = task.x[row] - task.at[point], radius = cutoff * task.bandwidths[point]
    return offset < -radius if boundary < 2 else offset <= radius


cdef inline Py_ssize_t find_boundary(
    const TricubeTask* task, Py_ssize_t low, Py_ssize_t point, int boundary
) noexcept nogil:
    cdef Py_ssize_t middle, high = task.n_rows
    while low < high:
        middle = (low + high) // 2
        if is_before_boundary(task, middle, point, boundary):
            low = middle + 1
        else:
            high = middle
    return low


cdef inline double sum_four(const double* x) noexcept nogil:
    return (x[0] + x[1]) + (x[2] + x[3])


cdef inline void start_block(
    const TricubeTask* task, TricubeBlock* block, const Py_ssize_t* points, int max_degree
) noexcept nogil:
    """Set the sums for each lane's first point, in one pass over the rows."""
    cdef Py_ssize_t rows[4]
    cdef Py_ssize_t is_active[4]
    cdef Py_ssize_t k, end, first = find_boundary(task, 0, points[0], 0)
    cdef int[4] next_lanes = [0, 0, 0, 0]
    cdef int _, lane, boundary
    cdef PowerSums partial
    for boundary in range(4):
        for lane in range(4):
            block.ends[boundary][lane] = find_boundary(task, first, points[lane], boundary)
    memset(&partial, 0, sizeof(PowerSums))
    for _ in range(16):  # merge the four increasing lists of ends
        end = task.n_rows + 1
        for k in range(4):
            if next_lanes[k] < 4 and block.ends[k][next_lanes[k]] < end:
                boundary, end = k, block.ends[k][next_lanes[k]]
        while first < end:
            for k in range(4):
                rows[k], is_active[k] = min(first + k, end - 1), first + k < end
            add_rows(task, block, rows, is_active, max_degree, &partial)
            first = min(first + 4, end)
        lane = next_lanes[boundary]
        next_lanes[boundary] += 1
        block.ends[boundary][lane] = first  # differs from `end` only by rounding
        block.sums[boundary].magnitudes[lane] = sum_four(partial.magnitudes)
        for k in range(KERNEL_TERMS + 2 * max_degree):
            block.sums[boundary].powers[k][lane] = sum_four(partial.powers[k])
            block.sums[boundary].y_powers[k][lane] = sum_four(partial.y_powers[k])


cdef inline void move_boundary(
    const TricubeTask* task, TricubeBlock* block, const Py_ssize_t* points, int boundary,
    int max_degree,
) noexcept nogil:
    cdef Py_ssize_t* ends = block.ends[boundary]
    cdef Py_ssize_t rows[4]
    cdef Py_ssize_t is_active[4]
    cdef int k
    while True:
        for k in range(4):
            rows[k] = min(ends[k], task.n_rows - 1)
            is_active[k] = is_before_boundary(task, rows[k], points[k], boundary)
            is_active[k] &= rows[k] == ends[k]
            ends[k] += is_active[k]
        if not (is_active[0] | is_active[1] | is_active[2] | is_active[3]):
            return
        add_rows(task, block, rows, is_active, max_degree, &block.sums[boundary])


cdef inline void apply_kernel(
    const Quad* even, const Quad* odd, const double* first_sums, int count, Py_ssize_t part,
    double* out,
) noexcept nogil:
    """The first `count` power sums under the kernel 1 + even(v) - sign(u) * odd(v).

    `first_sums` is an array of the first boundary's PowerSums.
    """
    cdef Py_ssize_t j, k, stride = sizeof(PowerSums) // sizeof(Quad)
    cdef const Quad* sums = <const Quad*>first_sums + part
    cdef Quad totals[MAX_POWERS]
    cdef Quad differences[MAX_POWERS]
    cdef Quad left, right, even_sum, odd_sum
    for k in range(KERNEL_TERMS + count - 1):
        j = k * QUAD_PARTS
        left, right = sums[j + stride] - sums[j], sums[j + 3 * stride] - sums[j + 2 * stride]
        totals[k], differences[k] = right + left, right - left
    for j in range(count):
        even_sum, odd_sum = sums[j * QUAD_PARTS + 3 * stride] - sums[j * QUAD_PARTS], QUAD_ZEROS
        for k in range(7):
            even_sum += even[k] * totals[j + k]
        for k in range(KERNEL_TERMS):
            odd_sum += odd[k] * differences[j + k]
        (<Quad*>(out + 4 * j))[part] = even_sum - odd_sum


cdef inline void compute_normal_equations(
    const TricubeTask* task, const TricubeBlock* block, const Py_ssize_t* points, int max_degree,
    double* s, double* t,
) noexcept nogil:
    """s[4 * j + lane] is the kernel-weighted sum of v**j, and t that of v**j * y."""
    cdef double bandwidths[4]
    cdef double offsets[4]
    cdef Quad cube[4]
    cdef Quad even[7]
    cdef Quad odd[KERNEL_TERMS]
    cdef Quad slope, shift  # u = shift + slope * v
    cdef Py_ssize_t k, part
    for k in range(4):  # with a bandwidth of zero, only the middle boundaries enclose any rows
        bandwidths[k] = task.bandwidths[points[k]] * block.inverse_unit if block.inverse_unit else 1
        offsets[k] = (block.origin - task.at[points[k]]) * block.inverse_unit
    for part in range(QUAD_PARTS):
        slope = 1 / pack_quad(bandwidths, part)
        shift = pack_quad(offsets, part) * slope
        cube[0], cube[1] = shift * shift * shift, 3 * shift * shift * slope
        cube[2], cube[3] = 3 * shift * slope * slope, slope * slope * slope
        multiply_by_cubic(cube, 4, cube, even)
        multiply_by_cubic(even, 7, cube, odd)
        for k in range(7):
            even[k] *= 3
        for k in range(4):
            odd[k] += 3 * cube[k]
        apply_kernel(even, odd, block.sums[0].powers[0], 2 * max_degree + 1, part, s)
        apply_kernel(even, odd, block.sums[0].y_powers[0], max_degree + 1, part, t)


cdef inline void multiply_by_cubic(
    const Quad* coef, Py_ssize_t count, const Quad* cubic, Quad* out
) noexcept nogil:
    cdef Py_ssize_t j, k
    for k in range(count + 3):
        out[k] = QUAD_ZEROS
    for k in range(count):
        for j in range(4):
            out[j + k] += coef[k] * cubic[j]


cdef inline double solve_window(
    const TricubeTask* task, const TricubeBlock* block, Py_ssize_t point, Py_ssize_t lane,
    const double* lane_sums, const double* lane_y_sums, int max_degree,
) noexcept nogil:
    """The fitted value, by Gram-Schmidt on 1, v and v**2. An undetermined term is left out."""
    cdef const PowerSums* unweighted = &block.sums[3]
    cdef double s[5]
    cdef double t[3]
    cdef double v = (task.at[point] - block.origin) * block.inverse_unit
    cdef Py_ssize_t k
    if unweighted.magnitudes[lane] == 0:
        return NAN
    for k in range(2 * max_degree + 1):
        s[k] = lane_sums[4 * k + lane]
    for k in range(max_degree + 1):
        t[k] = lane_y_sums[4 * k + lane]
    cdef double inverse = 1 / s[0], mean = s[1] * inverse, value = t[0] * inverse
    cdef double pivot = s[2] - mean * s[1], product = t[1] - mean * t[0]
    cdef double min_spread = task.min_spread * block.inverse_unit
    cdef double min_pivot = max(min_spread * min_spread * s[0], 1e-13 * unweighted.powers[2][lane])
    if task.degree == 0 or not pivot > min_pivot:
        return value
    value += (v - mean) * product / pivot
    if max_degree == 1:
        return value
    cdef double mean_square = s[2] * inverse, ratio = (s[3] - mean_square * s[1]) / pivot
    cdef double square_pivot = s[4] - mean_square * s[2] - ratio * ratio * pivot
    if not square_pivot > 1e-12 * unweighted.powers[4][lane]:
        return value
    product = t[2] - mean_square * t[0] - ratio * product
    return value + (v * v - mean_square - ratio * (v - mean)) * product / square_pivot


cdef inline void sweep_block(
    const TricubeTask* task, Py_ssize_t first, Py_ssize_t end, Py_ssize_t* lane_ends,
    Py_ssize_t* failures, int max_degree,
) noexcept nogil:
    """Fit each lane's points, up to the index in `failures` where its sums lose precision."""
    cdef TricubeBlock block
    cdef Py_ssize_t points[4]
    cdef double s[20]
    cdef double t[12]
    cdef double departed, h = task.bandwidths[first]
    cdef Py_ssize_t step, k, length = (end - first + 3) // 4
    block.origin = task.at[first] + (task.at[end - 1] - task.at[first]) / 2
    block.inverse_unit = 1 / h if h > 0 else 0
    for k in range(4):
        points[k] = min(first + k * length, end - 1)
        failures[k] = lane_ends[k] = min(first + (k + 1) * length, end)
    start_block(task, &block, points, max_degree)
    for step in range(length):
        for k in range(4):
            points[k] = min(first + k * length + step, end - 1)
        move_boundary(task, &block, points, 0, max_degree)
        move_boundary(task, &block, points, 1, max_degree)
        move_boundary(task, &block, points, 2, max_degree)
        move_boundary(task, &block, points, 3, max_degree)
        compute_normal_equations(task, &block, points, max_degree, s, t)
        for k in range(4):
            departed = block.sums[0].magnitudes[k]
            if first + k * length + step >= failures[k]:
                continue
            if departed > MAX_CANCELLATION * (block.sums[3].magnitudes[k] - departed):
                failures[k] = points[k]
            else:
                task.out[points[k]] = solve_window(task, &block, points[k], k, s, t, max_degree)


cdef void fit_block(TricubeTask task, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    """The first point cannot fail, and each recursive call has a quarter of the points."""
    cdef Py_ssize_t lane_ends[4]
    cdef Py_ssize_t failures[4]
    cdef Py_ssize_t k
    if task.at[first] == task.at[end - 1] and end - first > 1:
        fit_block(task, first, first + 1)
        for k in range(first + 1, end):
            task.out[k] = task.out[first]
        return
    # Constant arguments let the compiler unroll each copy.
    if task.degree < 2:
        sweep_block(&task, first, end, lane_ends, failures, 1)
    else:
        sweep_block(&task, first, end, lane_ends, failures, 2)
    for k in range(4):
        if failures[k] < lane_ends[k]:
            fit_block(task, failures[k], lane_ends[k])


cdef void fit_tricube(const TricubeTask* task) noexcept nogil:
    cdef Py_ssize_t first = 0, end
    for end in range(1, task.n_points + 1):
        if end == task.n_points or (
            task.at[end] - task.at[first] > BLOCK_WIDTH * task.bandwidths[first]
        ):
            fit_block(task[0], first, end)
            first = end


cdef void compute_robustness_weights(
    const double* r, Py_ssize_t n, double cutoff, double* out
) noexcept nogil:
    """The bisquare weights of r / cutoff."""
    cdef double u, weight, inner = INNER_CUTOFF, outer = OUTER_CUTOFF, inverse = 1 / cutoff
    cdef Py_ssize_t i
    for i in range(n):
        u = fabs(r[i]) * inverse
        weight = 1.0 if u <= inner else (1 - u * u) * (1 - u * u)
        out[i] = weight if u <= outer else 0.0
