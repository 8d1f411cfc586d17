from libc.stdint cimport uint64_t

from fastrobust._kernels.design.model cimport Data, Design
from fastrobust._kernels.runtime.workspace cimport Workspace
from fastrobust._kernels.search.multistart cimport Candidate, Criterion

# A criterion with its scale held fixed, as a sum over rows that is constant beyond `width`.
cdef struct BoundedLoss:
    double (*sum_loss)(
        const double* r, const double* counts, Py_ssize_t n, double width
    ) noexcept nogil
    double relative_width  # width / candidate.scale_hint

cdef void search_regression(
    const Criterion* criterion, BoundedLoss loss, const Design* design, uint64_t seed,
    Candidate* best, Workspace work,
) noexcept nogil
cdef Py_ssize_t get_regression_search_size(
    const Criterion* criterion, const Data* data, int workers
) noexcept nogil
