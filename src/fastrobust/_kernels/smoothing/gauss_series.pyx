"""Local polynomials under a Gaussian kernel K, in O(rows + points) time.

Such a fit needs only F(t) = sum(K(t - x)), G(t) = sum(y * K(t - x)), and their derivatives. As in
Greengard and Strain's fast Gauss transform, Taylor series translate each row to the centre of its
cell, and then translate F and G from the centre of a cell to each point.
"""

from libc.math cimport INFINITY, NAN, exp
from libc.string cimport memset

from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, allocate
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.simd.loops cimport SERIES_TERMS, SLICE_TERMS

# A cell is half a bandwidth wide.
cdef enum:
    RADIUS = 15  # cells on each side, which is over seven bandwidths
    ORDERS = SERIES_TERMS + 6  # derivatives, enough for a cubic
    WINDOW = (2 * RADIUS + 1) * SERIES_TERMS + 4  # padded to whole vectors, with taps of zero
    SLICES = 64  # of a cell with many rows. A slice needs fewer moments, so a row costs less.
    SLICE_MOMENTS = 2 * SLICES * SLICE_TERMS  # the two kinds alternate

# For each cell, the sums of the powers of its rows' offsets from its centre, counted in cells;
# and the same sums weighted by y.
cdef struct Cells:
    double origin
    Py_ssize_t size
    double* moments
    double* y_moments

# Row j turns the moments within RADIUS of a cell into derivative j at its centre.
cdef double[ORDERS * WINDOW] TAPS
# Row k turns the moments of a cell's slices into its own moment k.
cdef double[SERIES_TERMS * SLICE_MOMENTS] MERGE_MATRIX


cdef void fill_taps() noexcept:
    cdef double derivatives[ORDERS + SERIES_TERMS]
    cdef double distance, coefficient
    cdef int cell, j, m
    for cell in range(2 * RADIUS + 1):
        distance, coefficient = (RADIUS - cell) / 2.0, 1
        derivatives[0] = exp(-distance * distance / 2)
        derivatives[1] = -distance * derivatives[0]
        for j in range(1, ORDERS + SERIES_TERMS - 1):
            derivatives[j + 1] = -distance * derivatives[j] - j * derivatives[j - 1]
        for m in range(SERIES_TERMS):
            for j in range(ORDERS):
                TAPS[j * WINDOW + cell * SERIES_TERMS + m] = coefficient * derivatives[j + m]
            coefficient /= -2 * (m + 1)


cdef void fill_merge_matrix() noexcept:
    """By the binomial theorem, one power at a time."""
    cdef double* terms
    cdef const double* lower
    cdef int slice_index, k, m
    for slice_index in range(SLICES):
        MERGE_MATRIX[2 * slice_index * SLICE_TERMS] = 1
        for k in range(1, SERIES_TERMS):
            terms = MERGE_MATRIX + k * SLICE_MOMENTS + 2 * slice_index * SLICE_TERMS
            lower = terms - SLICE_MOMENTS
            for m in range(SLICE_TERMS):
                terms[m] = lower[m] * ((slice_index + 0.5) / SLICES - 0.5)
                terms[m] += lower[m - 1] / SLICES if m else 0


fill_taps()
fill_merge_matrix()


cdef inline Matrix view_columns(
    const double* values, Py_ssize_t length, Py_ssize_t count, Py_ssize_t stride
) noexcept nogil:
    return Matrix(<double*>values, length, count, stride, NULL, length, NULL)


cdef inline Py_ssize_t count_cells(const SeriesTask* task) noexcept nogil:
    return <Py_ssize_t>(2 * (task.high - task.low) / task.bandwidth) + 2 * RADIUS + 3


cdef inline bint uses_slices(const SeriesTask* task) noexcept nogil:
    return task.n_rows > SLICE_MOMENTS * count_cells(task)


cdef Cells compute_moments(Workspace* work, const SeriesTask* task, bint of_slices) noexcept nogil:
    """Of the cells, or of their slices."""
    cdef double positions[512]
    cdef double responses[512]
    cdef Py_ssize_t first, n, slice_count = SLICES if of_slices else 1
    cdef Py_ssize_t size = slice_count * count_cells(task)
    cdef Py_ssize_t length = (size + 1) * (SLICE_TERMS if of_slices else SERIES_TERMS)
    cdef double* moments = allocate(work, 2 * length)
    cdef double* y_moments = moments + (SLICE_TERMS if of_slices else length)
    cdef double origin = task.low - (RADIUS + 1) * task.bandwidth / 2
    cdef double density = 2 * slice_count / task.bandwidth
    memset(moments, 0, 2 * length * sizeof(double))
    for first in range(0, task.n_rows, 512):
        n = min(task.n_rows - first, 512)
        simd.affine_clip(task.x + first, 1, n, origin, density, INFINITY, positions)
        simd.affine_clip(task.y + first, 1, n, task.centre, 1 / task.unit, INFINITY, responses)
        simd.add_cell_moments(positions, responses, n, size, of_slices, moments, y_moments)
    return Cells(origin, size, moments, y_moments)


cdef double* merge_slices(Workspace* work, const double* slices, Py_ssize_t size) noexcept nogil:
    cdef Matrix cells = view_columns(slices, SLICE_MOMENTS, size, SLICE_MOMENTS)
    cdef Matrix merge_matrix = view_columns(
        MERGE_MATRIX, SLICE_MOMENTS, SERIES_TERMS, SLICE_MOMENTS
    )
    cdef double* moments = allocate(work, (size + 1) * SERIES_TERMS)
    memset(moments + size * SERIES_TERMS, 0, SERIES_TERMS * sizeof(double))
    simd.compute_cross_products(&cells, &merge_matrix, moments)
    return moments


cdef Cells build_cells(Workspace* work, const SeriesTask* task) noexcept nogil:
    cdef Cells cells = compute_moments(work, task, uses_slices(task))
    if uses_slices(task):
        cells.size = count_cells(task)
        cells.moments = merge_slices(work, cells.moments, cells.size)
        cells.y_moments = merge_slices(work, cells.y_moments, cells.size)
    return cells


cdef double* compute_derivatives(
    Workspace* work, double* moments, Py_ssize_t size, int n_orders
) noexcept nogil:
    """A row for each order, with an entry for each cell that has a whole window."""
    cdef Matrix taps = view_columns(TAPS, WINDOW, n_orders, WINDOW)
    cdef Matrix windows = view_columns(moments, WINDOW, size, SERIES_TERMS)
    cdef double* derivatives = allocate(work, n_orders * size)
    simd.compute_cross_products(&taps, &windows, derivatives)
    return derivatives


cdef inline void sum_weighted_powers(
    const double* series, Py_ssize_t stride, const double* ratios, int highest, double* out
) noexcept nogil:
    """The sums of u**k * K, at u = x - t, by the rule u * K[j] = K[j + 1] + j * K[j - 1]."""
    cdef double sums[7]
    cdef double previous, value
    cdef int j, k
    for j in range(highest + 1):
        value = series[(j + SERIES_TERMS - 1) * stride]
        for k in range(SERIES_TERMS - 2, -1, -1):
            value = series[(j + k) * stride] + value * ratios[k]
        sums[j] = value
    for k in range(highest + 1):
        out[k], previous = sums[0], 0
        for j in range(highest - k):
            previous, sums[j] = sums[j], sums[j + 1] + j * previous


cdef inline double solve_coefficient(
    const double* powers, double* coef, int degree, int power
) noexcept nogil:
    """One coefficient of the polynomial in u, or NaN if a pivot is under 1% of the mass."""
    cdef double system[20]
    cdef double numerator, determinant
    cdef int a, b, p = degree + 1
    if degree == 0:
        return coef[0] / powers[0]
    if degree == 1:
        determinant = powers[0] * powers[2] - powers[1] * powers[1]
        numerator = coef[power] * powers[2 - 2 * power] - coef[1 - power] * powers[1]
        return numerator / determinant if determinant > 0.01 * powers[0] * powers[0] else NAN
    for a in range(p):
        for b in range(a, p):
            system[a * (p + 1) + b] = powers[a + b]
        system[a * (p + 1) + p] = coef[a]
    if simd.factor_cholesky(system, p, p + 1, 1e10 * powers[0]):
        return NAN
    simd.read_solution(system, p, coef)
    return coef[power]


cdef inline bint is_in_gap(const Cells* cells, Py_ssize_t k) noexcept nogil:
    """Whether no row is within about three bandwidths, so that the series would be inaccurate."""
    cdef Py_ssize_t cell
    for cell in range(k - 5, k + 6):
        if cells.moments[cell * SERIES_TERMS]:
            return False
    return True


cdef void fit_by_series(const SeriesTask* task, double* out, Workspace work) noexcept nogil:
    """NaN marks the points that need a direct fit."""
    cdef Cells cells = build_cells(&work, task)
    cdef int degree = task.degree, derivative = task.derivative
    cdef Py_ssize_t i, j, k, size = cells.size - 2 * RADIUS
    cdef const double* f = compute_derivatives(
        &work, cells.moments, size, SERIES_TERMS + 2 * degree
    )
    cdef const double* g = compute_derivatives(&work, cells.y_moments, size, SERIES_TERMS + degree)
    cdef double ratios[SERIES_TERMS]  # of each of Taylor's terms to the one before
    cdef double powers[7]
    cdef double y_powers[4]
    cdef double position, factor = 1
    for j in range(1, derivative + 1):
        factor *= j / task.bandwidth
    for i in range(task.n_points):
        position, out[i] = (task.at[i] - cells.origin) * (2 / task.bandwidth) - RADIUS, NAN
        if 0 <= position < size and not is_in_gap(&cells, <Py_ssize_t>position + RADIUS):
            k = <Py_ssize_t>position
            for j in range(SERIES_TERMS):
                ratios[j] = (position - k - 0.5) * (0.5 / (j + 1))
            sum_weighted_powers(f + k, size, ratios, 2 * degree, powers)
            sum_weighted_powers(g + k, size, ratios, degree, y_powers)
            out[i] = factor * solve_coefficient(powers, y_powers, degree, derivative)


cdef Py_ssize_t get_series_size(const SeriesTask* task) noexcept nogil:
    cdef Py_ssize_t cell_size = 2 * (SERIES_TERMS + ORDERS) + (
        SLICE_MOMENTS if uses_slices(task) else 0
    )
    return cell_size * (count_cells(task) + 1) + PADDING_RESERVE
