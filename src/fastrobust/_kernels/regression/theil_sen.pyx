"""The Theil-Sen line: the median of the slopes between all pairs of rows with distinct x.

Order the rows by y - t * x. As t rises, two rows swap order when it passes their slope. So a
merge sort from one order to another counts the slopes in between, or samples some of them.
The selection is exact: it stops when the slopes between two cuts are few enough to enumerate.
"""

from libc.math cimport INFINITY, fabs, floor
from libc.string cimport memcpy

from fastrobust._kernels.design.model cimport (
    NO_CONDITIONING, OK, WRONG_MODEL, Conditioning, Data, Design, Fit, Method, Solution, Status,
)
from fastrobust._kernels.primitives.matrix cimport Matrix, get_column, get_response
from fastrobust._kernels.regression.descriptor cimport estimate_iterative_cost, rejects_never
from fastrobust._kernels.regression.task cimport FitTask, get_matrix, report_with_median_scale
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, allocate, is_cancelled
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.least_squares cimport compute_residuals
from fastrobust._kernels.statistics.implicit_selection cimport (
    ImplicitSet, Picker, pick, select_implicit,
)
from fastrobust._kernels.statistics.sampling cimport (
    draw_subsample, get_sample_size, has_fractional_counts,
)
from fastrobust._kernels.statistics.selection cimport OrderStatistics, median

# A cut is moved off a slope by this much, so that rounding cannot split a group of equal slopes.
cdef double CUT_OFFSET = 1e-12
# Values of x are tied if they differ by this fraction of the range of the central 40%.
cdef double TIE_TOLERANCE = 1e-13
# Frequency weights are expanded into rows, up to this many.
cdef double MAX_EXPANDED_ROWS = 1e7

cdef struct Point:
    double x
    double y

cdef struct Entry:
    double key
    const Point* point

cdef struct Points:
    const Point* sorted  # by x, then y: their order at t = -infinity
    Py_ssize_t n


cdef inline double compute_slope(const Point* a, const Point* b) noexcept nogil:
    return (b.y - a.y) / (b.x - a.x)


cdef inline bint precedes_at_tie(const Point* a, const Point* b, double t) noexcept nogil:
    """For equal keys, which occur when t * x is lost to rounding beside an extreme y."""
    if a.x == b.x or t == INFINITY or t == -INFINITY:
        return a.y < b.y
    return a.y - b.y < t * (a.x - b.x)


cdef inline long long merge_runs(
    const Entry* left, const Entry* middle, const Entry* end, double t, Entry* out, Picker* picker
) noexcept nogil:
    cdef const Entry* right = middle
    cdef long long inversion_count = 0
    cdef Py_ssize_t is_inversion
    while left < middle and right < end:
        is_inversion = right.key < left.key
        if right.key == left.key:
            is_inversion = precedes_at_tie(right.point, left.point, t)
        out[0] = left[(right - left) * is_inversion]
        inversion_count += (middle - left) * is_inversion
        while picker != NULL and picker.next < inversion_count:
            pick(
                picker,
                compute_slope(middle[<long long>picker.next - inversion_count].point, right.point),
            )
        out, left, right = out + 1, left + 1 - is_inversion, right + is_inversion
    while left < middle:
        out[0], out, left = left[0], out + 1, left + 1
    while right < end:
        out[0], out, right = right[0], out + 1, right + 1
    if picker != NULL:
        picker.next -= inversion_count
    return inversion_count


cdef long long sort_at_slope(
    Entry* entries, Py_ssize_t n, double t, Picker* picker, Workspace work
) noexcept nogil:
    """Sort into the order at t, and count the inversions."""
    cdef Entry* source = entries
    cdef Entry* target = <Entry*>allocate(&work, 2 * n)
    cdef Py_ssize_t i, first, run = 1
    cdef const Point* point
    cdef long long inversion_count = 0
    for i in range(n):
        point = entries[i].point
        if fabs(t) < INFINITY:
            entries[i].key = point.y - t * point.x
        else:
            entries[i].key = point.x if t < 0 else -point.x
    while run < n and not is_cancelled(work):
        for i in range((n + 2 * run - 1) // (2 * run)):
            first = 2 * run * i
            inversion_count += merge_runs(
                source + first, source + min(first + run, n), source + min(first + 2 * run, n), t,
                target + first, picker,
            )
        source, target, run = target, source, 2 * run
    if source != entries:
        memcpy(entries, source, n * sizeof(Entry))
    return inversion_count


cdef inline Entry* allocate_entries(
    Workspace* work, const Point* points, Py_ssize_t n
) noexcept nogil:
    cdef Entry* entries = <Entry*>allocate(work, 2 * n)
    cdef Py_ssize_t i
    for i in range(n):
        entries[i].point = points + i
    return entries


cdef inline double get_cut_slope(Cut cut) noexcept nogil:
    return cut.value + (CUT_OFFSET if cut.inclusive else -CUT_OFFSET) * (1 + fabs(cut.value))


cdef long long count_before(const void* data, Cut cut, Workspace work) noexcept nogil:
    cdef const Points* points = <const Points*>data
    cdef Entry* entries = allocate_entries(&work, points.sorted, points.n)
    return sort_at_slope(entries, points.n, get_cut_slope(cut), NULL, work)


cdef void pick_between(
    const void* data, Cut low, Cut high, Picker* picker, Workspace work
) noexcept nogil:
    cdef const Points* points = <const Points*>data
    cdef Entry* entries = allocate_entries(&work, points.sorted, points.n)
    if low.value > -INFINITY:
        sort_at_slope(entries, points.n, get_cut_slope(low), NULL, work)
    sort_at_slope(entries, points.n, get_cut_slope(high), picker, work)


cdef bint merge_rounded_ties(const Entry* entries, Py_ssize_t n) noexcept nogil:
    """Equate each sorted x with its predecessor within TIE_TOLERANCE. Return whether any changed.

    Centring rounds some such values together, and the centre depends on the row order.
    """
    cdef Py_ssize_t i, tail = 3 * n // 10
    cdef double tolerance = TIE_TOLERANCE * (entries[n - 1 - tail].point.x - entries[tail].point.x)
    cdef double gap, previous = entries[0].point.x
    cdef bint has_changed = False
    for i in range(1, n):
        gap, previous = entries[i].point.x - previous, entries[i].point.x
        if gap <= tolerance and previous != entries[i - 1].point.x:
            (<Point*>entries[i].point).x, has_changed = entries[i - 1].point.x, True
    return has_changed


cdef Points allocate_sorted_points(
    Workspace* work, const double* x, const double* y, Py_ssize_t n
) noexcept nogil:
    cdef Point* ordered = <Point*>allocate(work, 2 * n)
    cdef Workspace scratch = work[0]
    cdef Point* unsorted = <Point*>allocate(&scratch, 2 * n)
    cdef Entry* entries = allocate_entries(&scratch, unsorted, n)
    cdef Py_ssize_t i
    for i in range(n):
        unsorted[i] = Point(x[i], y[i])
    sort_at_slope(entries, n, -INFINITY, NULL, scratch)
    if merge_rounded_ties(entries, n):
        sort_at_slope(entries, n, -INFINITY, NULL, scratch)
    for i in range(n):
        ordered[i] = entries[i].point[0]
    return Points(ordered, n)


cdef inline Py_ssize_t get_selection_capacity(Py_ssize_t n) noexcept nogil:
    return 6 * n + 2000


cdef ImplicitSet create_slope_set(const Points* points) noexcept nogil:
    cdef Py_ssize_t i, first_tie = 0
    cdef ImplicitSet slopes = ImplicitSet(points, 0, count_before, pick_between, 4 * CUT_OFFSET)
    for i in range(points.n):
        if points.sorted[i].x != points.sorted[first_tie].x:
            first_tie = i
        slopes.size += first_tie
    return slopes


cdef double count_slopes(
    const double* x, const double* y, Py_ssize_t n, Cut cut, Workspace work
) noexcept nogil:
    """The pairs with distinct x whose slope is before the cut, which may be infinite."""
    cdef Points points = allocate_sorted_points(&work, x, y, n)
    if cut.value == INFINITY:
        return create_slope_set(&points).size
    return count_before(&points, cut, work)


cdef double select_slope(
    const double* x, const double* y, Py_ssize_t n, long long rank, Workspace work
) noexcept nogil:
    """The slope of that rank, from 1. It is infinite for a rank that is out of range."""
    cdef Points points = allocate_sorted_points(&work, x, y, n)
    cdef ImplicitSet slopes = create_slope_set(&points)
    if not 1 <= rank <= slopes.size:
        return INFINITY if rank > 0 else -INFINITY
    return select_implicit(&slopes, rank, False, get_selection_capacity(n), work).lower


cdef double compute_median_slope(const Points* points, Workspace work) noexcept nogil:
    cdef ImplicitSet slopes = create_slope_set(points)
    cdef bint even = slopes.size % 2 == 0
    cdef OrderStatistics middle = select_implicit(
        &slopes, (slopes.size + 1) // 2, even, get_selection_capacity(points.n), work
    )
    return (middle.lower + middle.upper) / 2 if even else middle.lower


cdef double get_oversampling(const double* counts, Py_ssize_t n, double total) noexcept nogil:
    """The factor on fractional counts before they are rounded to repeated rows.

    Repeating every row equally often changes neither median.
    """
    if not has_fractional_counts(counts, n):
        return 1
    return max(floor(max(16384.0, 8.0 * n) / total), 1.0)


cdef void fit_theil_sen(const Design* design, Solution* fit, Workspace work) noexcept nogil:
    """The intercept is the median of y - slope * x."""
    cdef Matrix matrix = design.matrix
    cdef Py_ssize_t i
    cdef double factor = get_oversampling(matrix.counts, matrix.n_rows, matrix.total)
    if matrix.counts != NULL:
        matrix.counts, matrix.total = allocate(&work, matrix.n_rows), factor * matrix.total
        for i in range(matrix.n_rows):
            matrix.counts[i] = factor * design.matrix.counts[i]
        matrix = draw_subsample(&work, &matrix, <Py_ssize_t>matrix.total, 0)
    cdef Py_ssize_t n = matrix.n_rows
    cdef const double* x = get_column(&matrix, 1 - design.intercept_index)
    cdef Points points = allocate_sorted_points(&work, x, get_response(&matrix), n)
    cdef double slope = compute_median_slope(&points, work)
    cdef double* offsets = allocate(&work, n)
    for i in range(n):
        offsets[i] = get_response(&matrix)[i] - slope * x[i]
    fit.coef[1 - design.intercept_index] = slope
    fit.coef[design.intercept_index] = median(offsets, n)
    compute_residuals(&design.matrix, fit.coef, fit.residuals)
    fit.converged = True


cdef Py_ssize_t get_theil_sen_size(Py_ssize_t n) noexcept nogil:
    """n counts repeated rows."""
    return get_sample_size(n, 3) + 7 * n + get_selection_capacity(n) + PADDING_RESERVE


cdef Status run_theil_sen(FitTask* task, Fit* fit, Fit* _initial) noexcept nogil:
    cdef Matrix* matrix = get_matrix(task)
    cdef const Design* design = task.design
    cdef double expanded_count = matrix.total * get_oversampling(
        matrix.counts, matrix.n_rows, matrix.total
    )
    if design.p != 2 or design.intercept_index < 0 or design.sqrt_weights != NULL or (
        matrix.counts != NULL and matrix.total > max(MAX_EXPANDED_ROWS, 8.0 * matrix.n_rows)
    ) or get_theil_sen_size(<Py_ssize_t>expanded_count) > task.work.end - task.work.free:
        return WRONG_MODEL
    fit_theil_sen(task.design, &task.solution, task.work)
    report_with_median_scale(task, 1, fit)
    fit.objective = fit.scale
    return OK


cdef Py_ssize_t get_workspace_size(
    const Method* _method, const Data* data, int _workers
) noexcept nogil:
    cdef double expanded_count = data.n_rows
    if data.counts != NULL:
        expanded_count = min(MAX_EXPANDED_ROWS, simd.sum_values(data.counts, NULL, data.n_rows))
        expanded_count *= get_oversampling(data.counts, data.n_rows, expanded_count)
    return get_theil_sen_size(max(data.n_rows, <Py_ssize_t>expanded_count))


cdef Conditioning get_no_conditioning(const Method* _method) noexcept nogil:
    return NO_CONDITIONING


THEIL_SEN_ESTIMATOR = Estimator(
    fit=run_theil_sen, get_workspace_size=get_workspace_size,
    get_conditioning=get_no_conditioning, estimate_cost=estimate_iterative_cost,
    compute_scores=NULL, rejects_rows=rejects_never, prepare_scores=NULL,
)
