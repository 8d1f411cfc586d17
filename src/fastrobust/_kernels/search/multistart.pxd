from libc.math cimport floor
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.random cimport Stream
from fastrobust._kernels.runtime.workspace cimport Workspace

cdef enum:
    UNTIL_CONVERGED = 1000  # as a step count

cdef struct Candidate:
    double* parameters
    double objective   # in the units of a residual, and comparable within one matrix
    double scale_hint  # defined by the criterion, to speed up the next evaluation; initially 0
    int n_iter
    bint converged

# An objective function, as the search sees it.
cdef struct Criterion:
    const void* settings
    Py_ssize_t n_parameters
    double coverage  # the fraction of the rows that a fit must cover
    bint has_many_local_optima  # if so, the best candidates are also perturbed
    # The doubles that one call of any function below may allocate.
    Py_ssize_t (*get_workspace_size)(Py_ssize_t n_rows, Py_ssize_t n_columns) noexcept nogil
    void (*start_at_random)(const Matrix*, Stream, double* parameters, Workspace) noexcept nogil
    # `weights` are 0 or 1. With NULL, the criterion chooses the start.
    void (*start_from_rows)(
        const Matrix*, const double* weights, double* parameters, Workspace
    ) noexcept nogil
    # A cheap score that ranks starts (lower is better), given a good candidate's `scale_hint`.
    double (*screen_start)(
        const Criterion*, const Matrix*, const double* parameters, double scale_hint, Workspace
    ) noexcept nogil
    # Take at most `steps` descent steps, and set the objective.
    void (*descend)(
        const Criterion*, const Matrix*, Candidate*, int steps, Workspace
    ) noexcept nogil
    # Move the parameters along the minima of smoothed objectives, with decreasing smoothing. On
    # many rows, that passes over most local optima. The coarse stage precedes the fine one, and
    # sets an objective by which to rank candidates. It may be NULL.
    void (*anneal)(
        const Criterion*, const Matrix*, Candidate*, bint is_coarse, Workspace
    ) noexcept nogil
    # Move to a random nearby point. Called only if `has_many_local_optima`.
    void (*perturb_candidate)(
        const Criterion*, const Matrix*, Candidate*, Stream, Workspace
    ) noexcept nogil

cdef void run_search(
    const Criterion* criterion, const Matrix* matrix, uint64_t seed, Candidate* best, Workspace work
) noexcept nogil
cdef Py_ssize_t get_search_size(
    const Criterion* criterion, Py_ssize_t n_rows, Py_ssize_t n_columns, bint counted, int workers
) noexcept nogil


cdef inline void copy_candidate(
    const Criterion* criterion, const Candidate* source, Candidate* target
) noexcept nogil:
    cdef double* parameters = target.parameters
    memcpy(parameters, source.parameters, criterion.n_parameters * sizeof(double))
    target[0] = source[0]
    target.parameters = parameters


cdef inline double count_covered_rows(
    const Criterion* criterion, const Matrix* matrix
) noexcept nogil:
    """The subset size h for this matrix."""
    return max(floor(criterion.coverage * matrix.total + 0.5), <double>matrix.n_columns)
