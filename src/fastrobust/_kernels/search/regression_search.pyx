"""The search for a regression: the multistart search, and then a search of each sparse block.

A subsample holds few or none of the rows that a sparse direction moves, so the multistart search
leaves that direction at an arbitrary local optimum. Given the other coefficients and the scale,
the objective along it depends on those rows alone, and is minimised on them. Directions with
nearly the same rows, such as a rare level's intercept and slope, form one block.
"""

from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy, memset

from fastrobust._kernels.primitives.matrix cimport (
    Matrix, allocate_matrix, allocate_vector, clear_padding, get_column, get_matrix_size,
    get_response,
)
from fastrobust._kernels.runtime.random cimport Stream, draw_bits, draw_uniform
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, allocate, is_cancelled
from fastrobust._kernels.search.elemental cimport fit_random_rows
from fastrobust._kernels.search.multistart cimport (
    UNTIL_CONVERGED, copy_candidate, get_search_size, run_search,
)
from fastrobust._kernels.search.sparse_directions cimport (
    WITNESS_COUNT, Direction, DirectionSet, find_sparse_directions, find_support_rows,
    get_direction_scratch_size, get_direction_set_size,
)
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.solvers.least_squares cimport (
    apply_weighted_step, compute_residuals, estimate_rounding_error, get_least_squares_size,
)
from fastrobust._kernels.statistics.sampling cimport draw_subsample, get_sample_size

cdef enum:
    MAX_BLOCK_DIRECTIONS = 16
    MAX_SCREENING_ROWS = 256
    STARTS_PER_DIRECTION = 24
    MAX_REFIT_STEPS = 4
    MAX_SWEEPS = 8

# One pass over all blocks. `residuals` are those of `coef` throughout.
cdef struct Sweep:
    const Matrix* matrix
    DirectionSet directions
    BoundedLoss loss
    double width
    double* coef
    double* residuals
    Stream stream


cdef inline double compute_block_loss(
    const Sweep* sweep, const Matrix* block, const double* step, double* r
) noexcept nogil:
    compute_residuals(block, step, r)
    return sweep.loss.sum_loss(r, block.counts, block.n_rows, sweep.width)


cdef double refit_block(
    const Sweep* sweep, const Matrix* block, double* step, double* r, Workspace work
) noexcept nogil:
    """Refit the rows within the width by least squares, while the loss decreases. Return it.

    `r` is scratch space for the block's residuals.
    """
    cdef Py_ssize_t n = block.n_rows, k = block.n_columns - 1
    cdef double* weights = allocate_vector(&work, n)
    cdef double trial[MAX_BLOCK_DIRECTIONS]
    cdef double trial_loss, loss = compute_block_loss(sweep, block, step, r)
    cdef int _
    memcpy(trial, step, k * sizeof(double))
    for _ in range(MAX_REFIT_STEPS):
        simd.mark_within(r, n, sweep.width, weights)
        simd.multiply(weights, block.counts, n)
        apply_weighted_step(block, weights, r, trial, work)
        trial_loss = compute_block_loss(sweep, block, trial, r)
        if not trial_loss < loss:
            break
        loss = trial_loss
        memcpy(step, trial, k * sizeof(double))
    return loss


cdef bint search_block(
    Sweep* sweep, const Matrix* block, double* step, double* r, Workspace work
) noexcept nogil:
    """Minimise the block's loss from elemental starts. Return whether `step` improves on zero.

    A step that moves no row by half the width does not count, since the descent will take it.
    """
    cdef Py_ssize_t _, n = block.n_rows, k = block.n_columns - 1
    cdef Matrix sample = block[0]
    if n > MAX_SCREENING_ROWS:
        sample = draw_subsample(&work, block, MAX_SCREENING_ROWS, draw_bits(&sweep.stream))
    cdef double start[MAX_BLOCK_DIRECTIONS]
    cdef double loss, best_start_loss = INFINITY, best_loss = INFINITY
    memset(step, 0, k * sizeof(double))
    cdef double current_loss = compute_block_loss(sweep, block, step, r)
    for _ in range(STARTS_PER_DIRECTION * k):
        fit_random_rows(&sample, draw_bits(&sweep.stream), start, work)
        loss = compute_block_loss(sweep, &sample, start, r)
        if loss < best_start_loss:
            best_start_loss, loss = loss, refit_block(sweep, &sample, start, r, work)
            if loss < best_loss:
                best_loss = loss
                memcpy(step, start, k * sizeof(double))
    simd.subtract_matvec(block, k, step, NULL, r)
    return simd.find_max_magnitude(r, n) > sweep.width / 2 and (
        refit_block(sweep, block, step, r, work) < current_loss * (1 - 1e-9)
    )


cdef inline Py_ssize_t get_block_capacity(Py_ssize_t n) noexcept nogil:
    """The doubles for the matrix of a block. Any single direction fits."""
    return get_matrix_size(n, 2) + get_matrix_size(MAX_SCREENING_ROWS, MAX_BLOCK_DIRECTIONS + 1)


cdef Py_ssize_t select_block_members(
    const Sweep* sweep, Py_ssize_t leader, const double* values, Py_ssize_t* members
) noexcept nogil:
    """List `leader`, whose X @ d is `values`, and the directions that move mostly the same rows."""
    cdef const Direction* directions = sweep.directions.members
    cdef double threshold = directions[leader].threshold
    cdef Py_ssize_t j, k, shared_count, member_count = 1
    members[0] = leader
    for j in range(sweep.directions.size):
        if j != leader and 2 * directions[j].support_size > directions[leader].support_size:
            shared_count = 0
            for k in range(WITNESS_COUNT):
                shared_count += fabs(values[directions[j].witnesses[k]]) > threshold
            if 2 * shared_count > WITNESS_COUNT and member_count < MAX_BLOCK_DIRECTIONS:
                members[member_count] = j
                member_count += 1
    return member_count


cdef Matrix build_block(
    Workspace* work, Sweep* sweep, Py_ssize_t leader, Py_ssize_t* members, Py_ssize_t* rows
) noexcept nogil:
    """The matrix [-X @ directions, residuals] on the rows that the members move.

    `rows` is scratch space for their indices.
    """
    cdef const Matrix* matrix = sweep.matrix
    cdef const Direction* directions = sweep.directions.members
    cdef Py_ssize_t i, j, p = matrix.n_columns - 1
    cdef double* values = allocate_vector(work, matrix.n_rows)
    cdef double* combination = allocate(work, p)
    cdef Py_ssize_t n = find_support_rows(
        matrix, directions[leader].coef, directions[leader].threshold, values, rows
    )
    cdef Py_ssize_t k = select_block_members(sweep, leader, values, members)
    if k > 1:  # the support of this random combination is about the union of the supports
        memset(combination, 0, p * sizeof(double))
        for j in range(k):
            simd.add_scaled(
                combination,
                (1 + draw_uniform(&sweep.stream)) / directions[members[j]].threshold,
                directions[members[j]].coef, p,
            )
        n = find_support_rows(matrix, combination, 2, values, rows)
    cdef Matrix block = allocate_matrix(
        work, n, min(k + 1, get_block_capacity(matrix.n_rows) // get_matrix_size(n, 1))
    )
    for j in range(block.n_columns - 1):
        if k > 1:
            simd.subtract_matvec(matrix, p, directions[members[j]].coef, NULL, values)
        for i in range(n):
            get_column(&block, j)[i] = values[rows[i]]
    for i in range(n):
        get_response(&block)[i] = sweep.residuals[rows[i]]
    if matrix.counts != NULL:
        for i in range(n):
            values[i] = matrix.counts[rows[i]]
        clear_padding(values, n)
        block.counts, block.total = values, simd.sum_values(values, NULL, n)
    return block


cdef bint propose_change(
    Sweep* sweep, Py_ssize_t leader, double* change, Workspace work
) noexcept nogil:
    """Search the block of direction `leader`. Return whether it wrote a `change` to sweep.coef."""
    cdef Py_ssize_t members[MAX_BLOCK_DIRECTIONS]
    cdef double step[MAX_BLOCK_DIRECTIONS]
    cdef Py_ssize_t j, p = sweep.matrix.n_columns - 1
    cdef double* scratch = allocate_vector(&work, sweep.matrix.n_rows)
    cdef Matrix block = build_block(&work, sweep, leader, members, <Py_ssize_t*>scratch)
    if block.n_rows == 0 or not search_block(sweep, &block, step, scratch, work):
        return False
    memset(change, 0, p * sizeof(double))
    for j in range(block.n_columns - 1):
        simd.add_scaled(change, -step[j], sweep.directions.members[members[j]].coef, p)
    return True


cdef bint accept_if_better(Sweep* sweep, const double* change, Workspace work) noexcept nogil:
    """Compare on all rows, since a heavy-tailed column also moves those outside its block."""
    cdef const Matrix* matrix = sweep.matrix
    cdef Py_ssize_t n = matrix.n_rows, p = matrix.n_columns - 1
    cdef double* r = allocate_vector(&work, n)
    simd.subtract_matvec(matrix, p, change, sweep.residuals, r)
    if not (
        sweep.loss.sum_loss(r, matrix.counts, n, sweep.width)
        < sweep.loss.sum_loss(sweep.residuals, matrix.counts, n, sweep.width)
    ):
        return False
    simd.add_scaled(sweep.coef, 1, change, p)
    memcpy(sweep.residuals, r, n * sizeof(double))
    return True


cdef bint run_sweep(Sweep* sweep, double scale_hint, Workspace work) noexcept nogil:
    """Search every block once. Return whether sweep.coef changed."""
    cdef Py_ssize_t leader
    cdef bint has_changed = False
    cdef double* change = allocate(&work, sweep.matrix.n_columns - 1)
    sweep.residuals = allocate_vector(&work, sweep.matrix.n_rows)
    compute_residuals(sweep.matrix, sweep.coef, sweep.residuals)
    # The lower bound applies to an exact fit, whose blocks should also fit most rows exactly.
    sweep.width = max(
        sweep.loss.relative_width * scale_hint,
        1e4 * estimate_rounding_error(sweep.matrix, sweep.coef),
    )
    for leader in range(sweep.directions.size):
        if is_cancelled(work):
            return False
        if propose_change(sweep, leader, change, work):
            has_changed |= accept_if_better(sweep, change, work)
    return has_changed


cdef void search_regression(
    const Criterion* criterion, BoundedLoss loss, const Design* design, uint64_t seed,
    Candidate* best, Workspace work,
) noexcept nogil:
    """As `run_search`. Sweeps and descents then alternate until either fails to improve `best`."""
    cdef const Matrix* matrix = &design.matrix
    run_search(criterion, matrix, seed, best, work)
    if is_cancelled(work):
        return
    cdef Candidate trial = Candidate(allocate(&work, design.p), 0, 0, 0, False)
    cdef Sweep sweep = Sweep(
        matrix, find_sparse_directions(&work, design, seed), loss, 0, trial.parameters, NULL, seed
    )
    cdef int _
    for _ in range(MAX_SWEEPS if sweep.directions.size else 0):
        copy_candidate(criterion, best, &trial)
        if not run_sweep(&sweep, best.scale_hint, work):
            break
        if not best.converged:  # its objective may be that of a subsample
            criterion.descend(criterion, matrix, best, 0, work)
        trial.converged = False
        criterion.descend(criterion, matrix, &trial, UNTIL_CONVERGED, work)
        if not trial.objective <= best.objective + 1e3 * estimate_rounding_error(
            matrix, sweep.coef
        ):
            break
        copy_candidate(criterion, &trial, best)


cdef Py_ssize_t get_regression_search_size(
    const Criterion* criterion, const Data* data, int workers
) noexcept nogil:
    cdef Py_ssize_t n = data.n_rows, p = criterion.n_parameters
    cdef Py_ssize_t sweep_size = (
        4 * n + 2 * p + get_block_capacity(n) + get_least_squares_size(n, MAX_BLOCK_DIRECTIONS)
        + get_sample_size(MAX_SCREENING_ROWS, MAX_BLOCK_DIRECTIONS + 1)
    )
    return max(
        get_search_size(criterion, n, p + 1, data.counts != NULL, workers),
        p + get_direction_set_size(p) + PADDING_RESERVE + max(
            get_direction_scratch_size(n, p), sweep_size, criterion.get_workspace_size(n, p + 1)
        ),
    )
