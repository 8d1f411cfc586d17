"""The minimum covariance determinant (MCD) and the minimum volume ellipsoid (MVE).

The matrix is [1, X]. An ellipsoid is held as the Cholesky factor of the matrix's weighted Gram
matrix over the total weight: its first row is the centre, and the rest factors the covariance.

The MCD's descent stops when neither a concentration step nor an exchange of two rows lowers the
determinant. The MVE's stops when enclosing the h covered rows does not lower the volume.
"""

from libc.math cimport INFINITY, exp, log, sqrt
from libc.string cimport memcpy, memset

from fastrobust._kernels.primitives.matrix cimport (
    allocate_matrix, allocate_vector, gather_rows, get_matrix_size, get_response,
)
from fastrobust._kernels.runtime.random cimport Stream
from fastrobust._kernels.runtime.workspace cimport (
    PADDING_RESERVE, allocate, allocate_indices, is_cancelled,
)
from fastrobust._kernels.search.elemental cimport draw_basis
from fastrobust._kernels.search.exchange cimport find_exchange, get_exchange_size
from fastrobust._kernels.search.multistart cimport (
    UNTIL_CONVERGED, Candidate, count_covered_rows, get_search_size, run_search,
)
from fastrobust._kernels.search.subset cimport (
    Subset, allocate_subset, compute_soft_weights, get_subset_size, propose_subset, update_subset,
)
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.least_squares cimport compute_leverages, get_leverage_size
from fastrobust._kernels.statistics.sampling cimport draw_thinning_weights
from fastrobust._kernels.statistics.selection cimport (
    OrderStatistics, mark_smallest_rows, select_magnitude,
)


cdef bint factor_ellipsoid(double* gram, Py_ssize_t q) noexcept nogil:
    """Return whether the rows lie on a hyperplane. Its normal then gets a tiny variance."""
    cdef Py_ssize_t j
    cdef double largest = 1
    simd.affine_clip(gram, 1, q * q, 0, 1 / gram[0], INFINITY, gram)
    for j in range(q):
        largest = max(largest, gram[j * q + j])
    if simd.factor_cholesky(gram, q, q, 1) == 0:
        return False
    for j in range(q):
        if gram[j * q + j] == 0:
            gram[j * q + j] = 1e7 / sqrt(largest)
    return True


cdef bint fit_ellipsoid(
    const Matrix* matrix, const double* weights, double* factor
) noexcept nogil:
    simd.compute_gram(matrix, get_response(matrix), weights, factor)
    return factor_ellipsoid(factor, matrix.n_columns)


cdef double compute_mean_radius(const double* factor, Py_ssize_t q) noexcept nogil:
    """The determinant of the covariance, to the power 1 / (2 k)."""
    cdef double product = 1, log_sum = 0
    cdef Py_ssize_t j
    for j in range(1, q):
        product *= factor[j * q + j]
        if not 1e-100 < product < 1e100:
            log_sum, product = log_sum + log(product), 1
    return exp(-(log_sum + log(product)) / (q - 1))


cdef void find_distances(
    const Matrix* matrix, const double* factor, double* distances, Workspace work
) noexcept nogil:
    """Squared Mahalanobis distances."""
    cdef Py_ssize_t q = matrix.n_columns
    cdef Matrix head = matrix[0], tail = matrix[0]
    cdef double* origin = allocate(&work, q)
    cdef Workspace scratch = work
    memset(origin, 0, q * sizeof(double))
    # The faster loop takes whole groups of 32 rows.
    head.n_rows, tail.n_rows = matrix.n_rows & -32, matrix.n_rows & 31
    tail.values += head.n_rows
    simd.compute_squared_distances(&head, origin, factor, allocate(&scratch, 32 * q), distances)
    compute_leverages(&tail, q, factor, q, distances + head.n_rows, work)
    simd.affine_clip(distances, 1, matrix.n_rows, 1, 1, 1e300, distances)


cdef inline OrderStatistics find_distance_cutoff(
    const Matrix* matrix, double h, const double* factor, double* distances, double cutoff_hint,
    Workspace work,
) noexcept nogil:
    find_distances(matrix, factor, distances, work)
    return select_magnitude(
        matrix, distances, h, cutoff_hint if cutoff_hint else matrix.n_columns, work
    )


cdef void start_at_random(
    const Matrix* matrix, Stream stream, double* factor, Workspace work
) noexcept nogil:
    cdef Py_ssize_t q = matrix.n_columns
    cdef Py_ssize_t* rows = allocate_indices(&work, q)
    cdef Matrix basis = allocate_matrix(&work, q, q)
    cdef Py_ssize_t* pivots = allocate_indices(&work, q)
    gather_rows(matrix, rows, draw_basis(matrix, q, &stream, rows, factor, pivots), &basis)
    fit_ellipsoid(&basis, NULL, factor)


cdef void start_from_rows(
    const Matrix* matrix, const double* weights, double* factor, Workspace work
) noexcept nogil:
    fit_ellipsoid(matrix, weights, factor)


cdef double screen_start(
    const Criterion* criterion, const Matrix* matrix, const double* factor, double cutoff_hint,
    Workspace work,
) noexcept nogil:
    """The mean radius of the ellipsoid once it is inflated to cover h rows."""
    cdef double* distances = allocate_vector(&work, matrix.n_rows)
    cdef OrderStatistics cutoff = find_distance_cutoff(
        matrix, count_covered_rows(criterion, matrix), factor, distances, 0, work
    )
    return compute_mean_radius(factor, matrix.n_columns) * sqrt(cutoff.lower)


cdef void descend_mcd(
    const Criterion* criterion, const Matrix* matrix, Candidate* candidate, int steps,
    Workspace work,
) noexcept nogil:
    """Refit the h nearest rows until they do not change. The determinant cannot increase."""
    cdef Py_ssize_t q = matrix.n_columns
    cdef double* factor = candidate.parameters
    cdef double* distances = allocate_vector(&work, matrix.n_rows)
    cdef Subset subset = allocate_subset(&work, matrix, count_covered_rows(criterion, matrix))
    cdef double previous_objective = INFINITY
    cdef OrderStatistics cutoff = OrderStatistics(q, q)
    cdef bint is_singular
    cdef int _
    for _ in range(steps):
        find_distances(matrix, factor, distances, work)
        cutoff = propose_subset(&subset, matrix, distances, cutoff.lower, work)
        if not update_subset(&subset, matrix, distances, cutoff, get_response(matrix), work):
            if steps < UNTIL_CONVERGED or not find_exchange(
                matrix, &subset, factor, distances, cutoff.lower, 0, work
            ):
                break
            update_subset(&subset, matrix, distances, cutoff, get_response(matrix), work)
        memcpy(factor, subset.gram, q * q * sizeof(double))
        is_singular = factor_ellipsoid(factor, q)
        candidate.objective = compute_mean_radius(factor, q)
        candidate.n_iter += 1
        if not candidate.objective < previous_objective * (1 - 1e-12) or is_cancelled(work):
            break
        previous_objective = candidate.objective * (0.5 if is_singular else 1)
    candidate.converged = steps == UNTIL_CONVERGED


cdef void anneal(
    const Criterion* criterion, const Matrix* matrix, Candidate* candidate, bint is_coarse,
    Workspace work,
) noexcept nogil:
    """Concentration steps with a soft cutoff."""
    cdef double* distances = allocate_vector(&work, matrix.n_rows)
    cdef double* weights = allocate_vector(&work, matrix.n_rows)
    cdef double cutoff = 0, smoothing = 0.3 if is_coarse else 0.1, h = count_covered_rows(
        criterion, matrix
    )
    cdef int _
    for _ in range(3 if is_coarse else 10):
        cutoff = find_distance_cutoff(
            matrix, h, candidate.parameters, distances, cutoff, work
        ).lower
        if not cutoff > 1e-9 or is_cancelled(work):
            break
        compute_soft_weights(matrix, distances, cutoff, smoothing, weights)
        fit_ellipsoid(matrix, weights, candidate.parameters)
        candidate.objective = compute_mean_radius(candidate.parameters, matrix.n_columns)
        smoothing *= 0.7


cdef void fit_enclosing_ellipsoid(
    const Matrix* matrix, double* weights, double* factor, int steps, Workspace work
) noexcept nogil:
    """Titterington's iteration for the smallest ellipsoid around the rows of positive weight."""
    cdef Py_ssize_t i, n = matrix.n_rows, q = matrix.n_columns
    cdef Py_ssize_t* rows = allocate_indices(&work, n)
    cdef Py_ssize_t size = simd.find_band(weights, n, 0, INFINITY, rows)
    cdef Matrix enclosed = allocate_matrix(&work, size, q)
    cdef double* masses = allocate_vector(&work, size)
    cdef double* leverages = allocate_vector(&work, size)
    cdef int step
    gather_rows(matrix, rows, size, &enclosed)
    for i in range(size):
        masses[i] = 1
    for step in range(steps):
        if fit_ellipsoid(&enclosed, masses, factor) or step == steps - 1 or is_cancelled(work):
            break
        compute_leverages(&enclosed, q, factor, q, leverages, work)
        if simd.find_max_magnitude(leverages, size) < 1.0001 * q:
            break
        for i in range(size):  # the lower bound avoids subnormal numbers
            masses[i] = max(masses[i] * leverages[i] / q, 1e-30)
    for i in range(size):
        weights[rows[i]] = masses[i]


cdef void descend_mve(
    const Criterion* criterion, const Matrix* matrix, Candidate* candidate, int steps,
    Workspace work,
) noexcept nogil:
    """The MVE's descent. The first steps are the MCD's, and the last enclose the rows covered."""
    cdef Py_ssize_t n = matrix.n_rows, q = matrix.n_columns
    cdef double* factor = candidate.parameters
    cdef Candidate trial = Candidate(allocate(&work, q * q), 0, 0, 0, False)
    cdef double* distances = allocate_vector(&work, n)
    cdef double* weights = allocate_vector(&work, n)
    cdef double h = count_covered_rows(criterion, matrix)
    cdef OrderStatistics cutoff
    cdef int round_index
    candidate.objective = screen_start(criterion, matrix, factor, 0, work)
    for round_index in range(1 if steps < UNTIL_CONVERGED or n > 2000 else 4):
        memcpy(trial.parameters, factor, q * q * sizeof(double))
        if round_index == 0:
            descend_mcd(criterion, matrix, &trial, min(steps, 3), work)
        else:
            cutoff = find_distance_cutoff(matrix, h, factor, distances, 0, work)
            mark_smallest_rows(matrix, distances, h, cutoff, weights)
            fit_enclosing_ellipsoid(matrix, weights, trial.parameters, 25, work)
        trial.objective = screen_start(criterion, matrix, trial.parameters, 0, work)
        if trial.objective < candidate.objective * (1 - 1e-9):
            memcpy(factor, trial.parameters, q * q * sizeof(double))
            candidate.objective = trial.objective
        elif round_index:
            break
    candidate.converged = steps == UNTIL_CONVERGED


cdef void perturb_candidate(
    const Criterion* criterion, const Matrix* matrix, Candidate* candidate, Stream stream,
    Workspace work,
) noexcept nogil:
    """Refit a random subset of the rows with small distances."""
    cdef double* distances = allocate_vector(&work, matrix.n_rows)
    cdef double* weights = allocate_vector(&work, matrix.n_rows)
    cdef double h = count_covered_rows(criterion, matrix)
    cdef OrderStatistics cutoff = find_distance_cutoff(
        matrix, h, candidate.parameters, distances, 0, work
    )
    draw_thinning_weights(matrix, distances, cutoff.upper, stream, weights)
    fit_ellipsoid(matrix, weights, candidate.parameters)
    candidate.converged = False


cdef Py_ssize_t get_descent_size(Py_ssize_t n, Py_ssize_t q) noexcept nogil:
    return (
        5 * n + get_subset_size(n, q) + get_exchange_size(q) + get_leverage_size(q)
        + get_matrix_size(q, 2 * q + 2)
        + get_matrix_size(min(n, 2000), q + 2) + 2 * PADDING_RESERVE
    )


cdef Criterion create_ellipsoid_criterion(
    bint by_volume, double coverage, Py_ssize_t q
) noexcept nogil:
    cdef Criterion criterion = Criterion(
        settings=NULL, n_parameters=q * q, coverage=coverage, has_many_local_optima=True,
        get_workspace_size=get_descent_size, start_at_random=start_at_random,
        start_from_rows=start_from_rows, screen_start=screen_start, descend=descend_mcd,
        anneal=anneal, perturb_candidate=perturb_candidate,
    )
    if by_volume:
        criterion.descend, criterion.anneal = descend_mve, NULL
    return criterion


cdef void find_support(
    const Matrix* matrix, bint by_volume, double h, uint64_t seed, double* support, double* weights,
    Workspace work,
) noexcept nogil:
    """The h rows that the best ellipsoid covers, and the weights whose moments give its shape.

    Both vectors must be padded.
    """
    cdef Py_ssize_t q = matrix.n_columns
    cdef Criterion criterion = create_ellipsoid_criterion(by_volume, h / matrix.total, q)
    cdef Candidate best
    best.parameters = allocate(&work, q * q)
    memset(best.parameters, 0, q * q * sizeof(double))
    run_search(&criterion, matrix, seed, &best, work)
    if is_cancelled(work):
        return
    mark_smallest_rows(
        matrix, weights, h, find_distance_cutoff(matrix, h, best.parameters, weights, 0, work),
        support,
    )
    memcpy(weights, support, matrix.n_rows * sizeof(double))
    if by_volume:
        fit_enclosing_ellipsoid(
            matrix, weights, best.parameters, 100 + <int>(2e5 / matrix.n_rows / q), work
        )


cdef Py_ssize_t get_support_size(
    Py_ssize_t n, Py_ssize_t q, bint counted, int workers
) noexcept nogil:
    cdef Criterion criterion = create_ellipsoid_criterion(False, 0, q)
    return q * q + PADDING_RESERVE + max(
        get_search_size(&criterion, n, q, counted, workers),
        get_matrix_size(n, q + 3) + get_leverage_size(q),
    )
