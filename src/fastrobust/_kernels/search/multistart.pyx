"""The multistart search that all high-breakdown estimators share.

Random and deterministic starts descend on a few small subsamples, and the worse candidates are
dropped after every round. Those retained continue on larger samples, and finally on all the rows.
The number of rounds is fixed by the matrix's shape. No result depends on the number of threads.
"""

from libc.math cimport INFINITY, ceil, pow, sqrt
from libc.string cimport memcpy

from fastrobust._kernels.primitives.matrix cimport allocate_vector, get_column
from fastrobust._kernels.runtime.parallel cimport for_each
from fastrobust._kernels.runtime.random cimport create_substream
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, is_cancelled, pad_length
from fastrobust._kernels.search.candidates cimport (
    CandidateSet, allocate_candidates, get_candidate_set_size, prune_candidates,
    select_best_candidates, select_distinct_candidates, swap_candidates,
)
from fastrobust._kernels.search.projections cimport (
    MAX_PROJECTIONS, compute_projections, get_projections_size,
)
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.sampling cimport draw_subsample, get_sample_size
from fastrobust._kernels.statistics.selection cimport select, select_magnitude

cdef enum:
    SUBSAMPLE_COUNT = 4
    MAX_RANDOM_STARTS = 500
    MAX_STARTS = MAX_RANDOM_STARTS + 3 * MAX_PROJECTIONS + 1
    RETAINED_CANDIDATE_COUNT = 24  # from all the subsamples together
    MAX_CONVERGED_CANDIDATES = 16
    MAX_PERTURBATION_ROUNDS = 8
    PERTURBATION_SOURCE_COUNT = 3
    PERTURBATION_COUNT = 4  # in each round
    MAX_FULL_DATA_WORKERS = 4  # each needs a few vectors of length n
    MAX_PARALLEL_ROWS = 100000  # with more rows, there is workspace for only one

# Distances between candidates, relative to the objective.
cdef double BASIN_RESOLUTION = 0.1
cdef double OPTIMUM_RESOLUTION = 1e-7

cdef enum Action:
    START_FROM_PROJECTION
    START_AT_RANDOM
    DESCEND
    ANNEAL_COARSELY
    ANNEAL_FINELY
    PERTURB

cdef struct Search:
    const Criterion* criterion
    const Matrix* matrix  # on which the candidates are currently evaluated
    CandidateSet candidates
    uint64_t seed
    # The current round.
    Action action
    int steps
    # For the starts. Candidate i is start number first_start + i * start_stride.
    const Matrix* merged_sample
    const Matrix* projections
    Py_ssize_t first_start
    Py_ssize_t start_stride
    double scale_hint


cdef inline Py_ssize_t get_subsample_row_count(Py_ssize_t n_columns) noexcept nogil:
    return pad_length(max(224, 12 * n_columns))


cdef inline Py_ssize_t get_merged_row_count(Py_ssize_t n_columns) noexcept nogil:
    return 5 * get_subsample_row_count(n_columns)


cdef inline Py_ssize_t count_within_budget(
    const Matrix* matrix, double budget, Py_ssize_t minimum, Py_ssize_t maximum
) noexcept nogil:
    """How many times the matrix fits into `budget` entries, clipped to [minimum, maximum]."""
    cdef double entry_count = matrix.n_rows * (matrix.n_columns + 4)
    return max(min(<Py_ssize_t>(budget / entry_count), maximum), minimum)


cdef inline Py_ssize_t count_random_starts(
    const Criterion* criterion, Py_ssize_t q, Py_ssize_t discrete_count
) noexcept nogil:
    """Fewer beyond 58 factor levels: a start costs O(q**3), and fits each level to just one row."""
    cdef Py_ssize_t count = (35 if criterion.has_many_local_optima else 25) * max(2 * q - 3, 3)
    return min(
        count, <Py_ssize_t>(1e8 / pow(max(discrete_count, 1), 3)), <Py_ssize_t>MAX_RANDOM_STARTS
    )


cdef inline Py_ssize_t count_perturbation_rounds(const Matrix* matrix) noexcept nogil:
    return count_within_budget(matrix, 2e5, 0, MAX_PERTURBATION_ROUNDS)


cdef inline Py_ssize_t get_worker_size(
    const Criterion* criterion, Py_ssize_t n_rows, Py_ssize_t n_columns
) noexcept nogil:
    return pad_length(criterion.get_workspace_size(n_rows, n_columns) + 2 * PADDING_RESERVE)


cdef void start_from_projection(
    const Search* search, Py_ssize_t start_index, double* parameters, Workspace work
) noexcept nogil:
    """Start from the lowest, the highest or the most central rows of a projection."""
    cdef const Matrix* sample = search.merged_sample
    if start_index == 3 * search.projections.n_columns:
        search.criterion.start_from_rows(sample, NULL, parameters, work)
        return
    cdef Py_ssize_t i, n = sample.n_rows
    cdef bint is_lowest = start_index % 3 == 0, is_central = start_index % 3 == 2
    cdef const double* projection = get_column(search.projections, start_index // 3)
    cdef double* weights = allocate_vector(&work, n)
    # Slightly below the coverage, so that the rows can be clean even at the breakdown point.
    cdef Py_ssize_t size = <Py_ssize_t>ceil(0.9 * search.criterion.coverage * n)
    memcpy(weights, projection, n * sizeof(double))
    cdef double cutoff = select(
        weights, n, (n + 1) // 2 if is_central else size if is_lowest else n + 1 - size
    ).lower
    if is_central:
        simd.affine_clip(projection, 1, n, cutoff, 1, INFINITY, weights)
        cutoff = select_magnitude(sample, weights, size, 0, work).lower
        simd.mark_within(weights, n, cutoff, weights)
    else:
        for i in range(n):
            weights[i] = projection[i] <= cutoff if is_lowest else projection[i] >= cutoff
    search.criterion.start_from_rows(sample, weights, parameters, work)


cdef void advance_candidate(const void* context, Py_ssize_t i, Workspace work) noexcept nogil:
    cdef const Search* search = <const Search*>context
    cdef const Criterion* criterion = search.criterion
    cdef Candidate* candidate = search.candidates.members + i
    cdef Py_ssize_t start_index = search.first_start + i * search.start_stride
    if search.action == START_AT_RANDOM:
        criterion.start_at_random(
            search.matrix, create_substream(search.seed, start_index), candidate.parameters, work
        )
        candidate.objective = criterion.screen_start(
            criterion, search.matrix, candidate.parameters, search.scale_hint, work
        )
        candidate.scale_hint = 1.5 * search.scale_hint
    else:
        if search.action == START_FROM_PROJECTION:
            start_from_projection(search, start_index, candidate.parameters, work)
        elif search.action == ANNEAL_COARSELY or search.action == ANNEAL_FINELY:
            criterion.anneal(
                criterion, search.matrix, candidate, search.action == ANNEAL_COARSELY, work
            )
        elif search.action == PERTURB:
            criterion.perturb_candidate(
                criterion, search.matrix, candidate, create_substream(search.seed, i), work
            )
        if not candidate.converged:
            criterion.descend(criterion, search.matrix, candidate, search.steps, work)
    if not candidate.objective < INFINITY:
        candidate.objective = INFINITY


cdef void run_round(Search* search, Action action, int steps, Workspace work) noexcept nogil:
    """Apply `action` to each candidate, and then take at most `steps` descent steps."""
    cdef Py_ssize_t q = search.matrix.n_columns, n = search.matrix.n_rows
    if action == START_FROM_PROJECTION:
        n = search.merged_sample.n_rows
    search.action, search.steps = action, steps
    for_each(
        advance_candidate, search, search.candidates.size, get_worker_size(search.criterion, n, q),
        (min(steps, 10) + (8.0 if action == ANNEAL_COARSELY else 1.0)) * n * q * (q + 8), work,
    )


cdef inline void deduplicate_candidates(
    Search* search, double resolution, Py_ssize_t size, Workspace work
) noexcept nogil:
    select_distinct_candidates(
        &search.candidates, search.criterion.n_parameters, resolution, size, work
    )


cdef void search_subsample(
    Search* search, CandidateSet projected, CandidateSet drawn, Py_ssize_t retained_count,
    Workspace work,
) noexcept nogil:
    """Start `projected` from projections and `drawn`, which follows it in memory, at random."""
    search.candidates = projected
    run_round(search, START_FROM_PROJECTION, 1, work)
    select_best_candidates(&search.candidates, 1, work)
    search.candidates, search.scale_hint = drawn, projected.members[0].scale_hint
    run_round(search, START_AT_RANDOM, 0, work)
    select_best_candidates(
        &search.candidates, drawn.size // (3 if search.criterion.has_many_local_optima else 5), work
    )
    run_round(search, DESCEND, 1, work)

    search.candidates = CandidateSet(projected.members, projected.size + search.candidates.size)
    select_best_candidates(
        &search.candidates, max(search.candidates.size * 3 // 10, retained_count), work
    )
    run_round(search, DESCEND, 2, work)
    deduplicate_candidates(search, BASIN_RESOLUTION, retained_count, work)


cdef void set_matrix(Search* search, const Matrix* matrix) noexcept nogil:
    cdef Py_ssize_t i
    if matrix.values != search.matrix.values:
        for i in range(search.candidates.size):
            search.candidates.members[i].converged = False
    search.matrix = matrix


cdef void search_subsamples(Search* search, Workspace work) noexcept nogil:
    """Fill search.candidates with starts, and reduce it to those that the subsamples retain."""
    cdef const Matrix* merged = search.merged_sample
    cdef Py_ssize_t discrete_count = 0
    cdef Matrix projections = compute_projections(&work, merged, &discrete_count)
    cdef Matrix sample
    cdef Workspace scratch
    cdef CandidateSet retained = CandidateSet(search.candidates.members, 0)
    cdef Py_ssize_t i, index, row_count = get_subsample_row_count(merged.n_columns)
    cdef Py_ssize_t sample_count = (
        SUBSAMPLE_COUNT if merged.n_rows > 2 * row_count and projections.n_columns else 1
    )
    cdef Py_ssize_t random_start_count = (
        count_random_starts(search.criterion, merged.n_columns, discrete_count) // sample_count
    )
    cdef CandidateSet projected, drawn = CandidateSet(retained.members, 0)
    search.projections, search.start_stride = &projections, sample_count
    for index in range(sample_count):
        scratch = work
        sample = merged[0]
        if sample_count > 1:
            sample = draw_subsample(
                &scratch, merged, row_count, create_substream(~search.seed, index)
            )
        search.matrix, search.first_start = &sample, index
        projected = CandidateSet(
            drawn.members + drawn.size,
            (3 * projections.n_columns + sample_count - index) // sample_count,
        )
        drawn = CandidateSet(projected.members + projected.size, random_start_count)
        search_subsample(
            search, projected, drawn, RETAINED_CANDIDATE_COUNT // sample_count, scratch
        )
        set_matrix(search, merged)
        for i in range(search.candidates.size):
            swap_candidates(retained.members + retained.size, search.candidates.members + i)
            retained.size += 1
    search.candidates = retained


cdef void search_perturbations(Search* search, Workspace work) noexcept nogil:
    """Perturb copies of the best candidates and let them converge, for a few rounds."""
    cdef Candidate* members = search.candidates.members
    cdef Py_ssize_t i, source_count
    cdef int _
    for _ in range(count_perturbation_rounds(search.matrix)):
        source_count = min(search.candidates.size, PERTURBATION_SOURCE_COUNT)
        for i in range(PERTURBATION_COUNT):
            copy_candidate(search.criterion, members + i % source_count, members + source_count + i)
        search.candidates = CandidateSet(members + source_count, PERTURBATION_COUNT)
        search.seed += 1
        run_round(search, PERTURB, UNTIL_CONVERGED, work)
        search.candidates = CandidateSet(members, source_count + PERTURBATION_COUNT)
        deduplicate_candidates(search, OPTIMUM_RESOLUTION, PERTURBATION_SOURCE_COUNT, work)


cdef inline double estimate_sampling_variance(
    const Search* search, const Matrix* matrix
) noexcept nogil:
    """q / m, which is about the relative excess of an optimum of the current m rows."""
    return matrix.n_columns / min(search.matrix.total, matrix.total)


cdef void advance_to(
    Search* search, const Matrix* matrix, bint is_final, Workspace work
) noexcept nogil:
    """Move the candidates to a larger matrix, and continue with those that are competitive."""
    cdef bint has_many_optima = search.criterion.has_many_local_optima
    cdef Py_ssize_t converged_count = count_within_budget(
        matrix, 5e5, 2, MAX_CONVERGED_CANDIDATES // (1 if has_many_optima else 2)
    )
    cdef double margin = 0.02 + 20 * estimate_sampling_variance(search, matrix)
    if is_cancelled(work):
        return
    set_matrix(search, matrix)
    if search.candidates.size > 1 or not is_final:
        run_round(search, DESCEND, 2, work)
        deduplicate_candidates(search, BASIN_RESOLUTION, 2 * converged_count, work)
        prune_candidates(&search.candidates, margin)
    if is_final and search.candidates.size == 1 and not has_many_optima:
        return  # the caller's solver takes the only candidate to full precision
    if has_many_optima and not is_final:
        return  # the candidates would collapse onto one of this sample's own optima
    if has_many_optima and search.candidates.size > converged_count:
        run_round(search, DESCEND, 5, work)
    deduplicate_candidates(search, BASIN_RESOLUTION, converged_count, work)
    run_round(search, DESCEND, UNTIL_CONVERGED, work)
    deduplicate_candidates(
        search, OPTIMUM_RESOLUTION if has_many_optima else BASIN_RESOLUTION, converged_count, work
    )


cdef void finish_by_annealing(Search* search, const Matrix* matrix, Workspace work) noexcept nogil:
    """Anneal the candidates on all rows, except those that differ only by sampling error."""
    cdef double resolution = 3 * sqrt(estimate_sampling_variance(search, matrix))
    if is_cancelled(work):
        return
    deduplicate_candidates(search, resolution, count_within_budget(matrix, 5e5, 2, 4), work)
    set_matrix(search, matrix)
    run_round(search, ANNEAL_COARSELY, 0, work)
    deduplicate_candidates(search, BASIN_RESOLUTION / 2, search.candidates.size, work)
    prune_candidates(&search.candidates, 2 * estimate_sampling_variance(search, matrix))
    run_round(search, ANNEAL_FINELY, UNTIL_CONVERGED, work)
    select_best_candidates(&search.candidates, 1, work)


cdef void run_search(
    const Criterion* criterion, const Matrix* matrix, uint64_t seed, Candidate* best, Workspace work
) noexcept nogil:
    """Minimise the criterion. If it is smooth, only the best basin is found, not its minimum.

    The caller provides best.parameters.
    """
    cdef Py_ssize_t row_count = get_merged_row_count(matrix.n_columns)
    cdef Matrix merged = matrix[0], intermediate
    cdef Search search
    search.criterion, search.seed, search.merged_sample = criterion, seed, &merged
    search.candidates = allocate_candidates(&work, MAX_STARTS, criterion.n_parameters)
    if matrix.total <= 2 * row_count:
        row_count = <Py_ssize_t>matrix.total
    if row_count < matrix.total or matrix.counts != NULL:
        merged = draw_subsample(&work, matrix, row_count, create_substream(~seed, SUBSAMPLE_COUNT))

    search_subsamples(&search, work)
    advance_to(&search, &merged, merged.values == matrix.values, work)
    cdef bint has_intermediate_stage = matrix.n_rows > 32 * row_count
    if has_intermediate_stage:
        intermediate = draw_subsample(
            &work, matrix, matrix.n_rows // 16, create_substream(~seed, SUBSAMPLE_COUNT + 1)
        )
        advance_to(&search, &intermediate, False, work)
    # With fewer entries, perturbations find better optima. With far more rows, local optima differ
    # negligibly, and a descent from the intermediate sample is cheaper.
    if criterion.anneal != NULL and row_count < matrix.n_rows and not has_intermediate_stage and (
        count_perturbation_rounds(matrix) < 2
    ):
        finish_by_annealing(&search, matrix, work)
    else:
        if merged.values != matrix.values:
            advance_to(&search, matrix, True, work)
        if criterion.has_many_local_optima:
            search_perturbations(&search, work)
    copy_candidate(criterion, search.candidates.members, best)


cdef Py_ssize_t get_search_size(
    const Criterion* criterion, Py_ssize_t n_rows, Py_ssize_t n_columns, bint counted, int workers
) noexcept nogil:
    cdef Py_ssize_t q = n_columns, merged_row_count = 2 * get_merged_row_count(q)
    if not counted:
        merged_row_count = min(merged_row_count, n_rows)
    cdef Py_ssize_t subsample_stage_size = (
        get_projections_size(merged_row_count, q) + get_sample_size(get_subsample_row_count(q), q)
        + workers * get_worker_size(criterion, merged_row_count, q)
    )
    cdef Py_ssize_t final_stage_size = (
        get_sample_size(n_rows // 16, q)
        + (min(workers, <int>MAX_FULL_DATA_WORKERS) if n_rows <= MAX_PARALLEL_ROWS else 1)
        * get_worker_size(criterion, max(merged_row_count, n_rows), q)
    )
    return (
        get_candidate_set_size(MAX_STARTS, criterion.n_parameters)
        + get_sample_size(merged_row_count, q) + max(subsample_stage_size, final_stage_size)
    )
