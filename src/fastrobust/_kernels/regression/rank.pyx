"""Wilcoxon rank regression: minimise Jaeckel's dispersion, a multiple of sum(abs(r[i] - r[j])).

The absolute value is replaced by Huber's loss of width h, and Newton's method follows the minimiser
as h decreases. On sorted residuals the pairs within h form a sliding window, so a step costs
O(n log n + n p**2), however many pairs are tied. Once the set of those pairs stops changing, the
minimiser is linear in h. The iteration stops when h is 1e-11 of the scale, or rounding error, and
extrapolates to h = 0. When h is small, most rows have no neighbour within it. Their ranks are then
held fixed, as a linear term, and the iteration continues on the other rows.

The dispersion does not depend on the location, which is the Hodges-Lehmann estimate of the
residuals. If the columns do not span a constant, it is projected onto them by least squares.
"""

from libc.math cimport INFINITY, ceil, fabs, pow, sqrt
from libc.string cimport memcpy, memset

from fastrobust._kernels.design.model cimport OK, Data, Design, Fit, Method, Solution, Status
from fastrobust._kernels.inference.scores cimport ScoreInput, Scores, bound_slopes
from fastrobust._kernels.primitives.matrix cimport (
    Matrix, allocate_matrix, allocate_vector, gather_rows, gather_vector, get_column, get_frequency,
    get_matrix_size, get_response,
)
from fastrobust._kernels.regression.descriptor cimport (
    count_coefficients, estimate_iterative_cost, get_standard_conditioning, rejects_never,
)
from fastrobust._kernels.regression.task cimport (
    FitTask, get_matrix, get_residual_unit, report_with_median_scale,
)
from fastrobust._kernels.runtime.workspace cimport (
    PADDING_RESERVE, Workspace, allocate, allocate_indices, is_cancelled,
)
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.least_squares cimport (
    apply_weighted_step, compute_residuals, estimate_rounding_error, get_least_squares_size,
)
from fastrobust._kernels.solvers.m_estimator cimport (
    approximate_lad, get_m_estimator_size, start_from_least_squares,
)
from fastrobust._kernels.statistics.selection cimport (
    OrderStatistics, compute_median_magnitude, select_magnitude,
)

cdef enum:
    INSERTION_SORT_SIZE = 12
    MAX_LINE_SEARCH_STEPS = 200
    MIN_REDUCIBLE_ROWS = 256

# A row's residual is high + low. The second term keeps rows with the same extreme y in order, and
# lets steps accumulate without rounding error.
cdef struct Residual:
    double high
    double low
    double slope  # the change in the fitted value along the current step
    Py_ssize_t row

cdef struct Ranking:
    const Matrix* matrix
    Residual* residuals  # in increasing order
    Residual* buffer     # for n // 2 of them
    double* row_values   # scratch, padded
    # In a reduced problem, the scores of the pairs with an omitted row, times X. Otherwise NULL.
    const double* linear_term
    double linear_slope  # linear_term @ step

# The settings of the iteration, which a reduced problem inherits.
cdef struct Continuation:
    const double* damping
    double scale
    double min_width
    double pair_weight  # the typical product of two counts
    double pair_total   # the number of pairs in `damping`
    Py_ssize_t max_iter

cdef struct PairSums:
    double slope       # sum(score * slope)
    double pair_count  # within the width

# The sorted positions [first, end) whose residuals are within the width of the current one.
cdef struct Window:
    Py_ssize_t first
    Py_ssize_t end


cdef inline double subtract_residuals(const Residual* a, const Residual* b) noexcept nogil:
    return (a.high - b.high) + (a.low - b.low)


cdef void sort_residuals(Residual* r, Py_ssize_t n, Residual* buffer) noexcept nogil:
    """Merge sort. It merges only where the halves overlap, so nearly sorted input costs O(n)."""
    cdef Py_ssize_t i, j, middle = n // 2, first = middle
    cdef Residual value
    if n <= INSERTION_SORT_SIZE:
        for i in range(1, n):
            value, j = r[i], i
            while j > 0 and subtract_residuals(&value, r + j - 1) < 0:
                r[j], j = r[j - 1], j - 1
            r[j] = value
        return
    sort_residuals(r, middle, buffer)
    sort_residuals(r + middle, n - middle, buffer)
    while first > 0 and subtract_residuals(r + middle, r + first - 1) < 0:
        first -= 1
    memcpy(buffer, r + first, (middle - first) * sizeof(Residual))
    cdef const Residual* left = buffer
    cdef const Residual* right = r + middle
    cdef Py_ssize_t is_right_smaller
    cdef Residual* out = r + first
    while out < right and right < r + n:
        is_right_smaller = subtract_residuals(right, left) < 0
        out[0] = left[(right - left) * is_right_smaller]
        out, left, right = out + 1, left + 1 - is_right_smaller, right + is_right_smaller
    memcpy(out, left, (right - out) * sizeof(Residual))


cdef void load_residuals(Ranking* ranking, const double* values) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(ranking.matrix.n_rows):
        ranking.residuals[i] = Residual(high=values[i], low=0, slope=0, row=i)


cdef void set_step(Ranking* ranking, const double* step) noexcept nogil:
    cdef const Matrix* matrix = ranking.matrix
    cdef Py_ssize_t i
    simd.subtract_matvec(matrix, matrix.n_columns - 1, step, NULL, ranking.row_values)
    for i in range(matrix.n_rows):
        ranking.residuals[i].slope = -ranking.row_values[ranking.residuals[i].row]
    if ranking.linear_term != NULL:
        ranking.linear_slope = simd.dot(ranking.linear_term, step, matrix.n_columns - 1)


cdef void advance_residuals(Ranking* ranking, double length) noexcept nogil:
    """Subtract `length` times each slope, by Knuth's two-sum, and restore the order."""
    cdef Residual* r
    cdef double change, total, rounded_change
    cdef Py_ssize_t i
    for i in range(ranking.matrix.n_rows):
        r = ranking.residuals + i
        change = -length * r.slope
        total = r.high + change
        rounded_change = total - r.high
        r.low += (r.high - (total - rounded_change)) + (change - rounded_change)
        r.high = total + r.low
        r.low -= r.high - total
    sort_residuals(ranking.residuals, ranking.matrix.n_rows, ranking.buffer)


cdef inline double get_count(const Ranking* ranking, Py_ssize_t position) noexcept nogil:
    return get_frequency(ranking.matrix, ranking.residuals[position].row)


cdef PairSums compute_pair_scores(
    const Ranking* ranking, double width, double saturation
) noexcept nogil:
    """Write the scores to ranking.row_values.

    A row's score sums its differences from all rows; those beyond `width` count as +-`saturation`.
    """
    cdef const Residual* r = ranking.residuals
    cdef Py_ssize_t i, n = ranking.matrix.n_rows
    cdef Window window = Window(0, 0)
    cdef double count, score, inner_sum = 0, inner_count = 0, below_count = 0
    cdef double slope = saturation * ranking.linear_slope, pair_count = 0
    for i in range(n):
        if window.end == i:  # no earlier row is within the width
            window.first, below_count, inner_sum, inner_count = i, below_count + inner_count, 0, 0
        else:
            inner_sum += inner_count * subtract_residuals(r + i, r + i - 1)
        while subtract_residuals(r + i, r + window.first) > width:
            count = get_count(ranking, window.first)
            inner_sum -= count * subtract_residuals(r + i, r + window.first)
            inner_count, below_count = inner_count - count, below_count + count
            window.first += 1
        while window.end < n and not subtract_residuals(r + window.end, r + i) > width:
            count = get_count(ranking, window.end)
            inner_sum -= count * subtract_residuals(r + window.end, r + i)
            inner_count += count
            window.end += 1
        count = get_count(ranking, i)
        score = count * (
            inner_sum + saturation * (2 * below_count + inner_count - ranking.matrix.total)
        )
        slope += score * r[i].slope
        pair_count += count * (inner_count - count)
        ranking.row_values[r[i].row] = score
    return PairSums(slope, pair_count / 2)


cdef inline void add_row(
    const Ranking* ranking, Py_ssize_t position, double factor, const double* origin, double* out
) noexcept nogil:
    """out += factor * (x - origin), for the row at a sorted position."""
    cdef const Matrix* matrix = ranking.matrix
    cdef const double* x = matrix.values + ranking.residuals[position].row
    cdef Py_ssize_t j
    for j in range(matrix.n_columns - 1):
        out[j] += factor * (x[j * matrix.stride] - origin[j])


cdef double compute_pair_gram(
    const Ranking* ranking, double width, double* gram, Workspace work
) noexcept nogil:
    """Sum outer(x[i] - x[j]) over the pairs within `width`, and return their number.

    `gram` gets the upper triangle, with stride p. Rows are taken relative to the first of each
    chain of overlapping windows, so a column that is constant on each chain gives exact zeros.
    """
    cdef const Residual* r = ranking.residuals
    cdef Py_ssize_t i, j, k, n = ranking.matrix.n_rows, p = ranking.matrix.n_columns - 1
    cdef double* origin = allocate(&work, p)
    cdef double* window_sum = allocate(&work, p)
    cdef double* x = allocate(&work, p)
    cdef double* differences = allocate(&work, p)
    cdef Window window = Window(0, 0)
    cdef double count, inner_count = 0, pair_count = 0
    memset(gram, 0, p * p * sizeof(double))
    for i in range(n):
        if window.end <= i:
            if i + 1 == n or subtract_residuals(r + i + 1, r + i) > width:
                continue
            window, inner_count = Window(i, i), 0
            for j in range(p):
                origin[j], window_sum[j] = get_column(ranking.matrix, j)[r[i].row], 0
        if i % 1024 == 0 and is_cancelled(work):
            break
        while subtract_residuals(r + i, r + window.first) > width:
            add_row(ranking, window.first, -get_count(ranking, window.first), origin, window_sum)
            inner_count -= get_count(ranking, window.first)
            window.first += 1
        while window.end < n and not subtract_residuals(r + window.end, r + i) > width:
            add_row(ranking, window.end, get_count(ranking, window.end), origin, window_sum)
            inner_count += get_count(ranking, window.end)
            window.end += 1
        count = get_count(ranking, i)
        pair_count += count * (inner_count - count) / 2
        for j in range(p):
            x[j] = get_column(ranking.matrix, j)[r[i].row] - origin[j]
            differences[j] = count * (inner_count * x[j] - window_sum[j])
        for j in range(p):
            for k in range(j, p if x[j] else j):
                gram[j * p + k] += x[j] * differences[k]
    return pair_count


cdef double compute_damping_matrix(
    const Ranking* ranking, double* damping, Workspace work
) noexcept nogil:
    """The Gram matrix of all pairs, and their number. The residuals need not be sorted.

    Its diagonal is 0 at a column that only adds a constant.
    """
    cdef Py_ssize_t j, p = ranking.matrix.n_columns - 1
    cdef double pair_count = compute_pair_gram(ranking, INFINITY, damping, work)
    cdef double* scratch = allocate(&work, p * p)
    memcpy(scratch, damping, p * p * sizeof(double))
    simd.factor_cholesky(scratch, p, p, 0)
    for j in range(p):
        if scratch[j * p + j] == 0:
            damping[j * p + j] = 0
    return pair_count


cdef void factor_damped_hessian(
    double* hessian, const double* damping, Py_ssize_t p, double factor
) noexcept nogil:
    """Damping gives a finite step in the directions that no pair within the width determines."""
    cdef Py_ssize_t j
    for j in range(p):
        if damping[j * p + j]:
            factor = max(factor, 1e-10 * hessian[j * p + j] / damping[j * p + j])
    simd.add_scaled(hessian, factor, damping, p * p)
    for j in range(p):
        if damping[j * p + j] == 0:
            hessian[j * p + j] = 0
    simd.factor_cholesky(hessian, p, p, 0)


cdef double solve_newton_step(
    const Ranking* ranking, const double* factor, double saturation, double* step
) noexcept nogil:
    """Write the step for the current scores, and return Newton's decrement, gradient @ step."""
    cdef Py_ssize_t p = ranking.matrix.n_columns - 1
    simd.multiply_transposed(ranking.matrix, p, ranking.row_values, step)
    if ranking.linear_term != NULL:
        simd.add_scaled(step, saturation, ranking.linear_term, p)
    simd.solve_lower(factor, p, p, step)
    cdef double decrement = simd.dot(step, step, p)
    simd.solve_upper(factor, p, p, step)
    return decrement


cdef double search_line(
    Ranking* ranking, double width, double decrement, PairSums* sums, Workspace work
) noexcept nogil:
    """Advance until the rate of descent is near 0, and return the multiple of the step taken.

    The scores and `sums` are those of the final residuals.
    """
    cdef double length = 0, trial = 1, low = 0, high = INFINITY, low_rate = 1, high_rate = 0, rate
    cdef int k
    for k in range(MAX_LINE_SEARCH_STEPS):
        advance_residuals(ranking, trial - length)
        length = trial
        sums[0] = compute_pair_scores(ranking, width, width)
        rate = sums.slope / decrement
        if (-0.01 if k else -0.2) <= rate <= 0.2 or is_cancelled(work):
            break
        if rate > 0:
            low, low_rate = length, rate
        else:
            high, high_rate = length, rate
        if high == INFINITY:
            trial = low * (2 + k * k)
        elif k % 2:  # the rate is nearly a step function, on which the secant alone can stall
            trial = (low + high) / 2
        else:
            trial = low + (high - low) * low_rate / (low_rate - high_rate)
        if not low < trial < high:
            break
    return length


cdef inline Py_ssize_t get_reduction_ratio(Py_ssize_t p) noexcept nogil:
    """The minimum ratio of a problem's rows to those of its reduced problem.

    It grows with p, so that all the reduced problems together need under 6 n doubles.
    """
    return max(4, (p + 13) // 4)


cdef inline bint is_isolated(const Ranking* ranking, Py_ssize_t i, double width) noexcept nogil:
    """Whether no other residual is within `width` of the one at sorted position i."""
    cdef const Residual* r = ranking.residuals + i
    return (i == 0 or subtract_residuals(r, r - 1) > width) and (
        i == ranking.matrix.n_rows - 1 or subtract_residuals(r + 1, r) > width
    )


cdef bint preserves_isolated_ranks(const Ranking* ranking, double width) noexcept nogil:
    """Whether the current step leaves every pair with an isolated row in its order."""
    cdef const Residual* r = ranking.residuals
    # The distance of the moved residual above all earlier ones, and above the isolated ones.
    cdef double gap, margin = 0, isolated_margin = 0 if is_isolated(ranking, 0, width) else INFINITY
    cdef Py_ssize_t i
    for i in range(1, ranking.matrix.n_rows):
        gap = subtract_residuals(r + i, r + i - 1) - (r[i].slope - r[i - 1].slope)
        margin, isolated_margin = min(margin, 0.0) + gap, isolated_margin + gap
        if is_isolated(ranking, i, width):
            if not margin > 0:
                return False
            isolated_margin = 0
        elif not isolated_margin > 0:
            return False
    return True


cdef Ranking reduce_ranking(
    Workspace* work, const Ranking* ranking, const Py_ssize_t* positions, Matrix* matrix
) noexcept nogil:
    """The problem of the rows at those sorted positions, which are copied to `matrix`."""
    cdef const Matrix* source = ranking.matrix
    cdef Py_ssize_t i, k, n = matrix.n_rows, p = matrix.n_columns - 1
    cdef Ranking reduced = allocate_ranking(work, matrix, allocate_vector(work, n))
    cdef Py_ssize_t* rows = <Py_ssize_t*>reduced.row_values
    cdef double* linear_term = allocate(work, p)
    cdef double count, score, below_count = 0, omitted_below_count = 0
    for k in range(n):
        reduced.residuals[k] = ranking.residuals[positions[k]]
        rows[k], reduced.residuals[k].row = reduced.residuals[k].row, k
    gather_rows(source, rows, n, matrix)
    if source.counts != NULL:
        matrix.counts = gather_vector(work, source.counts, rows, n)
        matrix.total = simd.sum_values(matrix.counts, NULL, n)
    k = 0
    for i in range(source.n_rows):
        count = get_count(ranking, i)
        if k < n and positions[k] == i:
            score, k = 2 * omitted_below_count - (source.total - matrix.total), k + 1
        else:
            score = 2 * below_count + count - source.total
            omitted_below_count += count
        below_count += count
        ranking.row_values[ranking.residuals[i].row] = count * score
    simd.multiply_transposed(source, p, ranking.row_values, linear_term)
    if ranking.linear_term != NULL:
        simd.add_scaled(linear_term, 1, ranking.linear_term, p)
    reduced.linear_term = linear_term
    return reduced


cdef bint finish_on_reduced_problem(
    Ranking* ranking, const Continuation* settings, double width, Solution* fit, Workspace work
) noexcept nogil:
    """From the minimiser at `width`, continue without the isolated rows if they are the majority.

    The reduced objective is a lower bound, and is attained if their ranks do not change. Return
    whether they did not; otherwise the fit and the residuals are unchanged.
    """
    cdef Py_ssize_t i, size = 0, n = ranking.matrix.n_rows, p = ranking.matrix.n_columns - 1
    cdef Py_ssize_t* positions = allocate_indices(&work, n // get_reduction_ratio(p))
    for i in range(n):
        if not is_isolated(ranking, i, width):
            if size == n // get_reduction_ratio(p):
                return False
            positions[size], size = i, size + 1
    if size == 0:
        return False
    cdef Matrix matrix = allocate_matrix(&work, size, p + 1)
    cdef Ranking reduced = reduce_ranking(&work, ranking, positions, &matrix)
    cdef Solution change = Solution(allocate(&work, p), NULL, 0, fit.n_iter, False)
    memset(change.coef, 0, p * sizeof(double))
    cdef Continuation limited = settings[0]
    limited.max_iter = min(settings.max_iter, fit.n_iter + 60 + 2 * p)
    minimise_dispersion(&reduced, &limited, width, &change, work)
    set_step(ranking, change.coef)
    if not (change.converged and preserves_isolated_ranks(ranking, width)):
        return False
    advance_residuals(ranking, 1)
    simd.add_scaled(fit.coef, 1, change.coef, p)
    fit.n_iter, fit.converged = change.n_iter, True
    return True


cdef void minimise_dispersion(
    Ranking* ranking, const Continuation* settings, double width, Solution* fit, Workspace work
) noexcept nogil:
    """Follow the minimiser from `width` to 0. `ranking` holds the residuals of fit.coef.

    With many pairs the Hessian is expensive and nearly proportional to their number, so it is
    rescaled for as long as the steps converge quickly. The first is that of all pairs.
    """
    cdef Py_ssize_t n = ranking.matrix.n_rows, p = ranking.matrix.n_columns - 1
    cdef double* hessian = allocate(&work, p * p)
    cdef double* factor = allocate(&work, p * p)
    cdef double* step = allocate(&work, p)
    cdef double hessian_pair_count = settings.pair_total, previous_decrement = INFINITY
    cdef double next_width, decrement, length, reduction = 0.1, exact_pair_count = -1
    cdef double min_rescaled_pairs = 1000 * p * settings.pair_weight
    cdef bint is_extrapolated = False, needs_hessian = False
    cdef int remaining_attempts = 2 if n >= MIN_REDUCIBLE_ROWS else 0
    cdef PairSums sums = compute_pair_scores(ranking, width, width)
    memcpy(hessian, settings.damping, p * p * sizeof(double))
    while not (fit.converged or fit.n_iter >= settings.max_iter or is_cancelled(work)):
        fit.n_iter += 1
        if sums.pair_count <= min_rescaled_pairs or sums.pair_count != exact_pair_count and (
            needs_hessian or width <= settings.min_width
        ):
            compute_pair_gram(ranking, width, hessian, work)
            exact_pair_count = sums.pair_count
        else:
            simd.affine_clip(
                hessian, 1, p * p, 0, sums.pair_count / hessian_pair_count, INFINITY, hessian
            )
        hessian_pair_count = sums.pair_count
        memcpy(factor, hessian, p * p * sizeof(double))
        factor_damped_hessian(factor, settings.damping, p, 1e-3 * width / settings.scale)
        decrement = solve_newton_step(ranking, factor, width, step)
        if decrement > width * width * (0.01 * settings.pair_weight + 1e-9 * sums.pair_count):
            needs_hessian, previous_decrement = decrement > 0.01 * previous_decrement, decrement
            set_step(ranking, step)
            length, is_extrapolated = search_line(ranking, width, decrement, &sums, work), False
        else:
            if remaining_attempts and width > settings.min_width and (
                sums.pair_count < n * settings.pair_weight / (2 * get_reduction_ratio(p))
            ):
                if finish_on_reduced_problem(ranking, settings, width, fit, work):
                    return
                remaining_attempts -= 1
            # The minimiser at 0 is about width * sqrt(p / pairs) away. An extrapolation that
            # needed no correction permits a larger reduction.
            reduction = max(1e-4, min(
                reduction * reduction if is_extrapolated else 0.1,
                3 * sqrt(p * settings.pair_weight / (sums.pair_count + settings.pair_weight)),
            ))
            next_width = max(reduction * width, settings.min_width) * (width > settings.min_width)
            compute_pair_scores(ranking, width, next_width)
            decrement = solve_newton_step(ranking, factor, next_width, step)
            # Tied pairs make the step long relative to next_width, so it needs the exact Hessian.
            needs_hessian = sums.pair_count != exact_pair_count and (
                decrement > 30 * sums.pair_count * next_width * next_width
            )
            if needs_hessian:
                compute_pair_scores(ranking, width, width)
                continue
            fit.converged = next_width == 0
            set_step(ranking, step)
            advance_residuals(ranking, 1)
            width, length, is_extrapolated = next_width, 1, True
            sums = compute_pair_scores(ranking, width, width)
            previous_decrement = INFINITY
        simd.add_scaled(fit.coef, length, step, p)


cdef double count_pair_sums(
    const Ranking* ranking, double bound, OrderStatistics* neighbours
) noexcept nogil:
    """Count the r[i] + r[j] <= bound with i <= j, and find the nearest such sum on each side."""
    cdef const Residual* r = ranking.residuals
    cdef Py_ssize_t i, n = ranking.matrix.n_rows, end = n
    cdef double partner_count = ranking.matrix.total, count = 0
    cdef double lower = -INFINITY, upper = INFINITY
    for i in range(n):
        while end > 0 and r[i].high + r[end - 1].high > bound:
            end -= 1
            partner_count -= get_count(ranking, end)
        count += get_count(ranking, i) * (partner_count + (i < end))
        if end > 0:
            lower = max(lower, r[i].high + r[end - 1].high)
        if end < n:
            upper = min(upper, r[i].high + r[end].high)
    neighbours[0] = OrderStatistics(lower, upper)
    return count / 2


cdef double compute_hodges_lehmann(const Ranking* ranking) noexcept nogil:
    """The median of (r[i] + r[j]) / 2 over i <= j, with the rows' frequencies."""
    cdef double total = ranking.matrix.total * (ranking.matrix.total + 1) / 2
    cdef double low = 2 * ranking.residuals[0].high
    cdef double high = 2 * ranking.residuals[ranking.matrix.n_rows - 1].high
    cdef double bound = 2 * ranking.residuals[ranking.matrix.n_rows // 2].high
    cdef double excess, secant_root = bound, previous_excess = -total / 2, previous_bound = low
    cdef OrderStatistics neighbours
    cdef int step
    for step in range(9000):  # every fourth pass halves the interval; a double has 2,100 octaves
        if not low < high:  # both are pair sums, and each pass excludes at least one
            break
        if step % 4 == 3 and step > 3 or not low <= bound < high:
            bound = low + (high - low) / 2
        bound = bound if bound < high else low
        excess = count_pair_sums(ranking, bound, &neighbours) - total / 2
        if excess == 0:
            return (neighbours.lower + neighbours.upper) / 4
        if excess < 0:
            low = neighbours.upper
        else:
            high = neighbours.lower
        if fabs(excess) < fabs(previous_excess) or step % 4 != 3:
            secant_root = bound - excess * (bound - previous_bound) / (excess - previous_excess)
            previous_bound, previous_excess = bound, excess
        bound = secant_root
    return high / 2


cdef void add_location(
    const Matrix* matrix, double location, double* coef, double* row_values, Workspace work
) noexcept nogil:
    """Add the least-squares fit to the constant `location`, with one step of refinement."""
    cdef Py_ssize_t i, p = matrix.n_columns - 1
    cdef double* step = allocate(&work, p)
    for i in range(matrix.n_rows):
        row_values[i] = location
    memset(step, 0, p * sizeof(double))
    apply_weighted_step(matrix, matrix.counts, row_values, step, work)
    simd.subtract_matvec(matrix, p, step, row_values, row_values)
    apply_weighted_step(matrix, matrix.counts, row_values, step, work)
    simd.add_scaled(coef, 1, step, p)


cdef double compute_dispersion(const Ranking* ranking) noexcept nogil:
    """sum(sqrt(12) * (rank / (n + 1) - 1 / 2) * r), as a sum of nonnegative terms."""
    cdef const Residual* r = ranking.residuals
    cdef double below_count = 0, dispersion = 0, total = ranking.matrix.total
    cdef Py_ssize_t i
    for i in range(ranking.matrix.n_rows - 1):
        below_count += get_count(ranking, i)
        dispersion += (r[i + 1].high - r[i].high) * (
            below_count * (total - below_count) / (total + 1)
        )
    return sqrt(3) * dispersion


cdef Ranking allocate_ranking(
    Workspace* work, const Matrix* matrix, double* row_values
) noexcept nogil:
    cdef Py_ssize_t size = sizeof(Residual) // sizeof(double)
    cdef Ranking ranking
    ranking.matrix, ranking.row_values = matrix, row_values
    ranking.linear_term, ranking.linear_slope = NULL, 0
    ranking.residuals = <Residual*>allocate(work, size * matrix.n_rows)
    ranking.buffer = <Residual*>allocate(work, size * (matrix.n_rows // 2))
    return ranking


cdef void fit_rank(
    const Design* design, Solution* fit, Py_ssize_t* order, Workspace work
) noexcept nogil:
    """`order` receives the rows in about the order of their residuals."""
    cdef const Matrix* matrix = &design.matrix
    if design.start != NULL:
        memcpy(fit.coef, design.start, design.p * sizeof(double))
    elif start_from_least_squares(design, fit, work):
        approximate_lad(matrix, 2e-3, fit, work)
    compute_residuals(matrix, fit.coef, fit.residuals)
    cdef double rounding_error = estimate_rounding_error(matrix, fit.coef)
    cdef double median_size = compute_median_magnitude(matrix, fit.residuals, 0, work)
    # Where most rows lie on the starting plane, the other rows or the unit of y set the scale.
    cdef double scale = min(
        select_magnitude(matrix, fit.residuals, ceil(0.9 * matrix.total), 0, work).lower,
        max(median_size, 1.0),
    )
    cdef Ranking ranking = allocate_ranking(&work, matrix, fit.residuals)
    cdef double* damping = allocate(&work, design.p * design.p)
    load_residuals(&ranking, get_response(matrix))
    cdef Continuation settings = Continuation(
        damping=damping, scale=scale if scale > 100 * rounding_error else 1.0,
        min_width=max(rounding_error, 1e-11 * min(median_size, 1.0)),
        pair_weight=(matrix.total / matrix.n_rows) ** 2,
        pair_total=compute_damping_matrix(&ranking, damping, work), max_iter=500 + 100 * design.p,
    )
    set_step(&ranking, fit.coef)
    advance_residuals(&ranking, 1)
    fit.n_iter, fit.converged = 0, False
    minimise_dispersion(
        &ranking, &settings, settings.scale * min(0.5, 5 / sqrt(matrix.n_rows)), fit, work
    )
    # The selection reads only `high`, and terminates only if that is sorted.
    cdef Py_ssize_t i
    for i in range(matrix.n_rows):
        ranking.residuals[i].low = 0
    sort_residuals(ranking.residuals, matrix.n_rows, ranking.buffer)
    add_location(matrix, compute_hodges_lehmann(&ranking), fit.coef, fit.residuals, work)
    compute_residuals(matrix, fit.coef, fit.residuals)
    for i in range(matrix.n_rows):
        order[i] = ranking.residuals[i].row


cdef Status run_rank(FitTask* task, Fit* fit, Fit* _initial) noexcept nogil:
    cdef Py_ssize_t i, n = get_matrix(task).n_rows
    cdef Py_ssize_t* order = allocate_indices(&task.work, n)
    fit_rank(task.design, &task.solution, order, task.work)
    report_with_median_scale(task, task.design.p, fit)
    cdef Workspace work = task.work
    cdef Ranking ranking = allocate_ranking(&work, get_matrix(task), NULL)
    for i in range(n):
        ranking.residuals[i] = Residual(task.solution.residuals[order[i]], 0, 0, order[i])
    sort_residuals(ranking.residuals, n, ranking.buffer)
    fit.objective = get_residual_unit(task) * compute_dispersion(&ranking)
    return OK


cdef Py_ssize_t get_workspace_size(
    const Method* _method, const Data* data, int _workers
) noexcept nogil:
    cdef Py_ssize_t n = data.n_rows, p = count_coefficients(data)
    cdef Py_ssize_t size = 6 * n + p * (3 * p + 5) + PADDING_RESERVE
    cdef Py_ssize_t reduced_size = 0, row_count = n
    while row_count >= MIN_REDUCIBLE_ROWS:
        row_count //= get_reduction_ratio(p)
        reduced_size += get_matrix_size(row_count, p + 10) + p * (2 * p + 3) + PADDING_RESERVE
    size += max(reduced_size, get_least_squares_size(n, p))
    return n + PADDING_RESERVE + max(size, get_m_estimator_size(n, p))


cdef inline double count_below(
    const Ranking* ranking, const double* cumulative, double bound, Py_ssize_t* position
) noexcept nogil:
    """The rows whose residual is below `bound`. The search starts at `position`, and moves it."""
    while position[0] < ranking.matrix.n_rows and ranking.residuals[position[0]].high < bound:
        position[0] += 1
    while position[0] > 0 and ranking.residuals[position[0] - 1].high >= bound:
        position[0] -= 1
    return cumulative[position[0]]


cdef double select_density_width(const Ranking* ranking) noexcept nogil:
    """O(1 / sqrt(n)) scales, or for residuals on a lattice half its spacing."""
    cdef Py_ssize_t i, n = ranking.matrix.n_rows
    cdef double gap = 0, gap_sum = 0, total = ranking.matrix.total
    for i in range(n - 2, -1, -1):
        if ranking.residuals[i + 1].high - ranking.residuals[i].high > 1e-9:
            gap = min(ranking.residuals[i + 1].high - ranking.residuals[i].high, 2.0)
        gap_sum += get_count(ranking, i) * gap
    return max(1.8 / sqrt(total), min(gap_sum / total, 1.0) / 2)


cdef Status compute_scores(
    const Method* _method, const ScoreInput* rows, Scores* scores, Workspace work
) noexcept nogil:
    """Wilcoxon scores. The mean slope estimates 1 / tau, after Koul, Sievers and McKean.

    The Hodges-Lehmann location has the same scores at -u, which differ if the errors are skewed.
    """
    cdef const Matrix* matrix = rows.matrix
    cdef Py_ssize_t i, k, row, n = matrix.n_rows, p = matrix.n_columns - 1
    cdef Ranking ranking = allocate_ranking(&work, matrix, NULL)
    cdef double* cumulative = allocate(&work, n + 1)
    cdef Py_ssize_t[8] positions = [0, 0, 0, 0, n, n, n, n]
    cdef double[2] psi, neighbours
    cdef double[2] psi_squares = [0, 0], pair_counts = [0, 0]
    cdef double u, total = matrix.total, max_u = 1e6  # beyond it, differences are lost to rounding
    simd.affine_clip(rows.u, 1, n, 0, 1, max_u, scores.psi)
    load_residuals(&ranking, scores.psi)
    sort_residuals(ranking.residuals, n, ranking.buffer)
    cumulative[0] = 0
    for i in range(n):
        cumulative[i + 1] = cumulative[i] + get_count(&ranking, i)
    cdef double width = select_density_width(&ranking)

    for i in range(n):
        for k in range(2):
            u = (1 - 2 * k) * ranking.residuals[i].high
            psi[k] = sqrt(3.0) / (total + 1) * (
                count_below(&ranking, cumulative, u - 1e-9, positions + 4 * k)
                + count_below(&ranking, cumulative, u + 1e-9, positions + 4 * k + 1) - total
            )
            neighbours[k] = (fabs(u) < max_u) * (
                count_below(&ranking, cumulative, u + width + 1e-9, positions + 4 * k + 2)
                - count_below(&ranking, cumulative, u - width - 1e-9, positions + 4 * k + 3)
            )
            psi_squares[k] += get_count(&ranking, i) * psi[k] * psi[k]
            pair_counts[k] += get_count(&ranking, i) * neighbours[k]
        row = ranking.residuals[i].row
        scores.psi[row], scores.slopes[row] = psi[0], max(neighbours[0] - 1, 0.0)

    # The fit ties p - 1 pairs whatever the density is, and shrinks the other differences.
    cdef double other_pairs = max(simd.sum_values(scores.slopes, matrix.counts, n), 1.0)
    cdef double correction = max(1 - 2 * (p - 1) / other_pairs, 0.1)
    correction *= pow(1 - p / total, 0.5 if rows.distances == NULL else 0.1)
    simd.affine_clip(
        scores.slopes, 1, n, 0, sqrt(3.0) * correction / (width * (total - 1)), 1e300, scores.slopes
    )
    # Under symmetry the ratio is 1, and its noise would only widen the interval.
    cdef double ratio = sqrt(psi_squares[1] / psi_squares[0]) * other_pairs / pair_counts[1]
    scores.location_inflation = min(ratio, 100.0) if ratio > 1 else 1.0
    if rows.distances == NULL:
        scores.known_spread = 1
    else:
        bound_slopes(rows, scores)
    return OK


RANK_ESTIMATOR = Estimator(
    fit=run_rank, get_workspace_size=get_workspace_size,
    get_conditioning=get_standard_conditioning, estimate_cost=estimate_iterative_cost,
    compute_scores=compute_scores, rejects_rows=rejects_never, prepare_scores=NULL,
)
