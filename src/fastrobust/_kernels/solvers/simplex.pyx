"""The simplex method for quantile regression, with the long steps of Barrodale and Roberts.

It minimises sum(count * r * (tau - (r < 0))) - linear_term @ coef.

At a vertex the fit passes through p rows, the basis. Each edge releases one of them. A pivot
minimises the objective along the steepest edge: the step is a weighted quantile of the distances at
which other residuals change sign. The slopes of the edges are the slacks of the dual programme, so
the method stops when none is below minus its rounding error, or after 2000 + 200 p pivots.
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memset

from fastrobust._kernels.primitives.matrix cimport (
    allocate_vector, get_column, get_frequency, get_response,
)
from fastrobust._kernels.runtime.workspace cimport allocate, allocate_indices, is_cancelled
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.least_squares cimport compute_residuals, estimate_rounding_error
from fastrobust._kernels.statistics.selection cimport select_weighted

cdef struct Edge:
    Py_ssize_t basis_index  # or -1 for no edge
    double sign
    double slope      # of the objective along it
    double length


cdef inline Py_ssize_t get_basis_size(const Simplex* simplex) noexcept nogil:
    return simplex.matrix.n_columns - 1


cdef inline double multiply_row(
    const Matrix* matrix, Py_ssize_t row, const double* v
) noexcept nogil:
    cdef double value = 0
    cdef Py_ssize_t j
    for j in range(matrix.n_columns - 1):
        value += get_column(matrix, j)[row] * v[j]
    return value


cdef inline void add_scaled_row(
    double* v, double a, const Matrix* matrix, Py_ssize_t row
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(matrix.n_columns - 1):
        v[j] += a * get_column(matrix, j)[row]


cdef inline double get_score(double tau, double sign) noexcept nogil:
    return sign * sign * (tau - 0.5) + sign / 2


cdef Simplex allocate_simplex(
    Workspace* work, const Matrix* matrix, double tau, double* coef, double* residuals
) noexcept nogil:
    cdef Py_ssize_t p = matrix.n_columns - 1
    cdef Simplex simplex
    simplex.matrix, simplex.tau, simplex.coef, simplex.residuals = matrix, tau, coef, residuals
    simplex.linear_term, simplex.gradient = allocate(work, p), allocate(work, p)
    simplex.signs = allocate_vector(work, matrix.n_rows)
    simplex.basis, simplex.edges = allocate_indices(work, p), allocate(work, p * p)
    simplex.n_pivots = 0
    simplex.edge_gradients, simplex.edge_lengths = allocate(work, p), allocate(work, p)
    simplex.priced_gradient, simplex.pivot_column = allocate(work, p), allocate(work, p)
    memset(simplex.linear_term, 0, p * sizeof(double))
    return simplex


cdef void clear_edges(Simplex* simplex) noexcept nogil:
    cdef Py_ssize_t k, p = get_basis_size(simplex)
    memset(simplex.edges, 0, p * p * sizeof(double))
    for k in range(p):
        simplex.basis[k], simplex.edges[k * p + k] = -1, 1


cdef void start_simplex(Simplex* simplex) noexcept nogil:
    """Start at simplex.coef, with an empty basis."""
    clear_edges(simplex)
    compute_residuals(simplex.matrix, simplex.coef, simplex.residuals)
    simd.compute_signs(simplex.residuals, simplex.matrix.n_rows, simplex.signs)


cdef void compute_gradient(Simplex* simplex, Workspace work) noexcept nogil:
    cdef Py_ssize_t i, n = simplex.matrix.n_rows
    cdef double* scores = allocate_vector(&work, n)
    cdef const double* signs = simplex.signs
    cdef double tau = simplex.tau
    for i in range(n):
        scores[i] = get_score(tau, signs[i])
    simd.multiply(scores, simplex.matrix.counts, n)
    simd.multiply_transposed(simplex.matrix, get_basis_size(simplex), scores, simplex.gradient)
    simd.add_scaled(simplex.gradient, 1, simplex.linear_term, get_basis_size(simplex))


cdef void insert_basis_row(
    Simplex* simplex, Py_ssize_t row, Py_ssize_t basis_index, Workspace work
) noexcept nogil:
    """If `basis_index` is -1, use the empty slot that has the largest pivot element."""
    cdef Py_ssize_t j, k, p = get_basis_size(simplex)
    cdef double* x = allocate(&work, p)
    cdef double* pivot_column = simplex.pivot_column
    for j in range(p):
        x[j] = get_column(simplex.matrix, j)[row]
    simd.multiply_rows(simplex.edges, p, p, x, pivot_column)
    for k in range(p if basis_index < 0 else 0):
        if simplex.basis[k] < 0 and (
            basis_index < 0 or fabs(pivot_column[k]) > fabs(pivot_column[basis_index])
        ):
            basis_index = k
    simd.pivot_rows(simplex.edges, p, pivot_column, basis_index)
    simplex.basis[basis_index] = row


cdef void rebuild_edges(Simplex* simplex, Workspace work) noexcept nogil:
    """Recompute the edges from the basis, to remove accumulated rounding error."""
    cdef Py_ssize_t k, p = get_basis_size(simplex)
    cdef Py_ssize_t* rows = allocate_indices(&work, p)
    memcpy(rows, simplex.basis, p * sizeof(Py_ssize_t))
    clear_edges(simplex)
    for k in range(p):
        if rows[k] >= 0:
            insert_basis_row(simplex, rows[k], -1, work)


cdef Py_ssize_t refresh_residual_signs(
    Simplex* simplex, Py_ssize_t* flipped, Workspace work
) noexcept nogil:
    """Refit the basis rows. Flip, list and count the signs that disagree with the residuals."""
    cdef const Matrix* matrix = simplex.matrix
    cdef Py_ssize_t i, k, row, p = get_basis_size(simplex)
    cdef double* basis_residuals = allocate(&work, p)
    cdef int _
    for _ in range(2):
        for k in range(p):
            row = simplex.basis[k]
            basis_residuals[k] = 0 if row < 0 else get_response(matrix)[row] - multiply_row(
                matrix, row, simplex.coef
            )
        for k in range(p):
            simd.add_scaled(simplex.coef, basis_residuals[k], simplex.edges + k * p, p)
    compute_residuals(matrix, simplex.coef, simplex.residuals)
    cdef Py_ssize_t n_flipped = simd.find_sign_mismatches(
        simplex.residuals, simplex.signs, matrix.n_rows,
        64 * estimate_rounding_error(matrix, simplex.coef), flipped,
    )
    for i in range(n_flipped):
        row = flipped[i]
        simplex.signs[row] = -simplex.signs[row]
        add_scaled_row(
            simplex.gradient, simplex.signs[row] * get_frequency(matrix, row), matrix, row
        )
    return n_flipped


cdef inline void price_edge(Simplex* simplex, Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t j, p = get_basis_size(simplex)
    cdef const double* edge = simplex.edges + k * p
    cdef double edge_gradient = 0, squares = 0
    if p < 8:
        for j in range(p):
            edge_gradient += simplex.gradient[j] * edge[j]
            squares += edge[j] * edge[j]
    else:
        edge_gradient, squares = simd.dot(simplex.gradient, edge, p), simd.dot(edge, edge, p)
    simplex.edge_gradients[k], simplex.edge_lengths[k] = edge_gradient, sqrt(squares)


cdef inline void price_edges(Simplex* simplex, bint recompute_all) noexcept nogil:
    """Update `edge_gradients` and `edge_lengths`."""
    cdef Py_ssize_t changes[8]
    cdef Py_ssize_t i, j, k, found_count = 9, p = get_basis_size(simplex)
    if p > 16 and not recompute_all:
        found_count = simd.find_changes(simplex.priced_gradient, simplex.gradient, p, 8, changes)
    for k in range(p):
        if found_count > 8 or simplex.pivot_column[k]:
            price_edge(simplex, k)
            continue
        for i in range(found_count):
            j = changes[i]
            simplex.edge_gradients[k] += simplex.edges[k * p + j] * (
                simplex.gradient[j] - simplex.priced_gradient[j]
            )
    if p > 16:
        memcpy(simplex.priced_gradient, simplex.gradient, p * sizeof(double))


cdef inline Edge get_descent_direction(const Simplex* simplex, Py_ssize_t k) noexcept nogil:
    """Edge k, in the direction that has the smaller slope."""
    cdef Py_ssize_t row = simplex.basis[k]
    cdef double edge_gradient = simplex.edge_gradients[k], count = 0 if row < 0 else get_frequency(
        simplex.matrix, row
    )
    cdef double upward_slope = count * (
        1 - simplex.tau
    ) - edge_gradient, downward_slope = count * simplex.tau + edge_gradient
    return Edge(
        k, 1.0 if upward_slope < downward_slope else -1.0, min(upward_slope, downward_slope),
        simplex.edge_lengths[k],
    )


cdef inline double get_slope_tolerance(const Simplex* simplex) noexcept nogil:
    """The rounding error of the slope along an edge of unit length."""
    return 3e-15 * simplex.matrix.total + 1e-12


cdef Edge select_steepest_edge(const Simplex* simplex, const double* is_blocked) noexcept nogil:
    """Empty slots take priority, even at zero slope, so that the fit ends at a vertex."""
    cdef Edge edge, best = Edge(-1, 0, 0, 1)
    cdef double steepness, steepest = get_slope_tolerance(simplex)
    cdef Py_ssize_t k
    for k in range(get_basis_size(simplex)):
        edge = get_descent_direction(simplex, k)
        steepness = -edge.slope / edge.length
        if simplex.basis[k] < 0:
            # An edge that changes one coefficient, such as a level's, gives a cheap pivot.
            steepness = (1e150 if edge.length == 1 else 1e100) * (1 + steepness)
            if is_blocked != NULL and is_blocked[k]:
                continue
        if steepness > steepest:
            best, steepest = edge, steepness
    return best


cdef bint pivot_along_edge(
    Simplex* simplex, Edge edge, double* curvature, Workspace work
) noexcept nogil:
    """Pivot to the minimum along the edge. Return False if there is none.

    `curvature`, from earlier pivots, bounds the search for residuals that change sign.
    """
    cdef const Matrix* matrix = simplex.matrix
    cdef Py_ssize_t i, row, found_count = 0, n = matrix.n_rows, p = get_basis_size(simplex)
    cdef double* direction = allocate(&work, p)
    cdef double* residual_slopes = allocate_vector(&work, n)
    cdef double* distances = allocate(&work, n)
    cdef double* slope_increments = allocate(&work, n)
    cdef Py_ssize_t* rows = allocate_indices(&work, n)
    cdef double slope_increase = 0, required_increase = max(
        -edge.slope - get_slope_tolerance(simplex) * edge.length, 0.0
    )
    cdef double max_distance = (
        1.5 * required_increase / edge.length + 2 * matrix.total / n
    ) / curvature[0]
    cdef int attempt
    for i in range(p):
        direction[i] = edge.sign * simplex.edges[edge.basis_index * p + i]
    simd.subtract_matvec(matrix, p, direction, NULL, residual_slopes)

    for attempt in range(6):
        max_distance = INFINITY if attempt == 5 else max_distance * (
            1 if attempt == 0 else 4 ** attempt
        )
        found_count, slope_increase = simd.find_crossings(
            simplex.residuals, residual_slopes, simplex.signs, n, max_distance / edge.length,
            1e-9 * edge.length, rows,
        ), 0
        for i in range(found_count):
            distances[i] = max(-simplex.residuals[rows[i]] / residual_slopes[rows[i]], 0.0)
            slope_increments[i] = fabs(residual_slopes[rows[i]]) * get_frequency(matrix, rows[i])
            slope_increase += slope_increments[i]
        if found_count and slope_increase >= required_increase:
            break
    else:
        return False
    cdef Py_ssize_t last = select_weighted(
        distances, slope_increments, rows, found_count, required_increase
    )
    cdef double distance = distances[last]
    if distance > 0 and (required_increase > 0 or max_distance < INFINITY):
        curvature[0] = (
            slope_increase / max_distance if max_distance < INFINITY else required_increase / (
                distance * edge.length
            )
        ) / edge.length

    for i in range(last + 1):
        row = rows[i]
        slope_increase = simplex.signs[row] if i < last else get_score(
            simplex.tau, simplex.signs[row]
        )
        add_scaled_row(simplex.gradient, -slope_increase * get_frequency(matrix, row), matrix, row)
        simplex.signs[row] = -simplex.signs[row] if i < last else 0
    row = simplex.basis[edge.basis_index]
    if row >= 0:
        simplex.signs[row] = -edge.sign
        add_scaled_row(
            simplex.gradient, get_score(simplex.tau, -edge.sign) * get_frequency(matrix, row),
            matrix, row,
        )
    simd.add_scaled(simplex.coef, distance, direction, p)
    simd.add_scaled(simplex.residuals, distance, residual_slopes, n)
    insert_basis_row(simplex, rows[last], edge.basis_index, work)
    simplex.n_pivots += 1
    return True


cdef void pivot_once(Simplex* simplex, Workspace work) noexcept nogil:
    cdef double curvature = 0.3 * simplex.matrix.total
    price_edges(simplex, True)
    cdef Edge edge = select_steepest_edge(simplex, NULL)
    if edge.basis_index >= 0:
        pivot_along_edge(simplex, edge, &curvature, work)


cdef SimplexStatus run_simplex(Simplex* simplex, Workspace work) noexcept nogil:
    """Pivot until the vertex is optimal by recomputed residuals and dual variables.

    The residuals, signs and gradient must be consistent on entry.
    """
    cdef Py_ssize_t p = get_basis_size(simplex), unverified_count = 0
    cdef double* is_blocked = allocate(&work, p)
    cdef double curvature = 0.3 * simplex.matrix.total
    cdef Workspace scratch
    cdef Edge edge
    cdef Py_ssize_t _
    memset(is_blocked, 0, p * sizeof(double))
    for _ in range(2000 + 200 * p):
        if is_cancelled(work):
            break
        price_edges(simplex, unverified_count == 0)
        edge = select_steepest_edge(simplex, is_blocked)
        if edge.basis_index < 0 and unverified_count == 0:
            return OPTIMAL if simd.find_max_magnitude(
                simplex.coef, p
            ) < INFINITY else ITERATION_LIMIT
        if edge.basis_index < 0 or unverified_count > 100 + 4 * p:
            if unverified_count > 30:
                rebuild_edges(simplex, work)
            scratch = work
            refresh_residual_signs(
                simplex, allocate_indices(&scratch, simplex.matrix.n_rows), scratch
            )
            compute_gradient(simplex, work)
            unverified_count = 0
        elif pivot_along_edge(simplex, edge, &curvature, work):
            unverified_count += 1
        elif -edge.slope > 1e3 * get_slope_tolerance(simplex) * edge.length:
            return UNBOUNDED
        elif simplex.basis[edge.basis_index] >= 0:
            return OPTIMAL
        else:  # zero slope and no sign change: reverse, or else the edge is in the null space
            edge.sign = -edge.sign
            is_blocked[edge.basis_index] = not pivot_along_edge(simplex, edge, &curvature, work)
    return ITERATION_LIMIT


cdef bint has_other_optima(Simplex* simplex, Workspace work) noexcept nogil:
    """Whether the optimum is not unique. Only `coef` and `residuals` stay valid.

    Ties may block an edge of zero slope, so perturb such slopes below zero and solve again.
    """
    cdef Py_ssize_t k, p = get_basis_size(simplex)
    cdef double* optimum = allocate(&work, p)
    cdef double perturbation = 0, max_change = 0
    cdef Edge edge
    price_edges(simplex, True)
    for k in range(p):
        edge = get_descent_direction(simplex, k)
        if simplex.basis[k] < 0:
            return True
        if edge.slope <= 10 * get_slope_tolerance(simplex) * edge.length:
            perturbation = 1e3 * get_slope_tolerance(simplex) * edge.length
            add_scaled_row(
                simplex.linear_term, edge.sign * perturbation, simplex.matrix, simplex.basis[k]
            )
    if perturbation == 0:
        return False
    memcpy(optimum, simplex.coef, p * sizeof(double))
    simd.add_scaled(simplex.gradient, 1, simplex.linear_term, p)
    run_simplex(simplex, work)
    for k in range(p):
        max_change = max(max_change, fabs(simplex.coef[k] - optimum[k]))
    memcpy(simplex.coef, optimum, p * sizeof(double))
    compute_residuals(simplex.matrix, optimum, simplex.residuals)
    return max_change > 1e4 * estimate_rounding_error(simplex.matrix, optimum)
