# A set of candidates, and the rules that reduce it.

from libc.math cimport INFINITY

from fastrobust._kernels.runtime.workspace cimport Workspace, allocate
from fastrobust._kernels.search.multistart cimport Candidate
from fastrobust._kernels.statistics.selection cimport select

cdef struct CandidateSet:
    Candidate* members
    Py_ssize_t size


cdef inline Py_ssize_t get_candidate_set_size(
    Py_ssize_t size, Py_ssize_t n_parameters
) noexcept nogil:
    return size * (n_parameters + sizeof(Candidate) // sizeof(double) + 2) + 32


cdef inline CandidateSet allocate_candidates(
    Workspace* work, Py_ssize_t size, Py_ssize_t n_parameters
) noexcept nogil:
    cdef CandidateSet candidates = CandidateSet(
        <Candidate*>allocate(work, size * sizeof(Candidate) // sizeof(double)), size
    )
    cdef double* parameters = allocate(work, size * n_parameters)
    cdef Py_ssize_t i
    for i in range(size):
        candidates.members[i] = Candidate(parameters + i * n_parameters, INFINITY, 0, 0, False)
    return candidates


cdef inline void swap_candidates(Candidate* a, Candidate* b) noexcept nogil:
    a[0], b[0] = b[0], a[0]


cdef inline void select_best_candidates(
    CandidateSet* candidates, Py_ssize_t size, Workspace work
) noexcept nogil:
    """Keep the `size` best, unsorted."""
    cdef double* objectives = allocate(&work, candidates.size)
    cdef Py_ssize_t i, kept_count = 0
    if candidates.size <= size:
        return
    for i in range(candidates.size):
        objectives[i] = candidates.members[i].objective
    cdef double cutoff = select(objectives, candidates.size, size).lower
    for i in range(candidates.size):
        if candidates.members[i].objective < cutoff:
            swap_candidates(candidates.members + kept_count, candidates.members + i)
            kept_count += 1
    for i in range(kept_count, candidates.size):
        if kept_count < size and candidates.members[i].objective == cutoff:
            swap_candidates(candidates.members + kept_count, candidates.members + i)
            kept_count += 1
    candidates.size = max(kept_count, 1)


cdef inline bint are_equivalent(
    Py_ssize_t n_parameters, double resolution, const Candidate* a, const Candidate* b
) noexcept nogil:
    cdef double difference, squared_distance = 0, tolerance = resolution * a.objective
    cdef Py_ssize_t j
    if b.objective - a.objective > tolerance:
        return False
    for j in range(n_parameters):
        difference = a.parameters[j] - b.parameters[j]
        squared_distance += difference * difference
    return squared_distance <= tolerance * tolerance


cdef inline void select_distinct_candidates(
    CandidateSet* candidates, Py_ssize_t n_parameters, double resolution, Py_ssize_t size,
    Workspace work,
) noexcept nogil:
    """Keep at most `size` candidates that differ by more than `resolution`, best first."""
    cdef Candidate* members = candidates.members
    cdef Py_ssize_t i, j, kept_count = 0
    select_best_candidates(candidates, 6 * size, work)
    for i in range(1, candidates.size):
        j = i
        while j > 0 and members[j].objective < members[j - 1].objective:
            swap_candidates(members + j, members + j - 1)
            j -= 1
    for i in range(candidates.size):
        for j in range(kept_count):
            if are_equivalent(n_parameters, resolution, members + j, members + i):
                break
        else:
            swap_candidates(members + kept_count, members + i)
            kept_count += 1
            if kept_count == size:
                break
    candidates.size = kept_count


cdef inline void prune_candidates(CandidateSet* candidates, double margin) noexcept nogil:
    """From a sorted set, drop those whose objective exceeds (1 + margin) times the best."""
    cdef double cutoff = (1 + margin) * candidates.members[0].objective
    while candidates.members[candidates.size - 1].objective > cutoff:
        candidates.size -= 1
