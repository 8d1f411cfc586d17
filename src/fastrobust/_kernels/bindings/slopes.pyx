"""Bindings for the order statistics of the slopes between all pairs of points."""

cimport numpy as cnp

from fastrobust._kernels.bindings.arrays cimport create_vector, get_data
from fastrobust._kernels.regression cimport theil_sen
from fastrobust._kernels.runtime.thread_context cimport ThreadContext
from fastrobust._kernels.runtime.workspace cimport Workspace, create_workspace
from fastrobust._kernels.statistics.implicit_selection cimport Cut

cnp.import_array()

cdef struct SlopeQuery:
    const double* x
    const double* y
    Py_ssize_t n
    bint is_count  # of the slopes before `cut`; otherwise the slope of rank `rank`
    Cut cut
    long long rank
    Workspace work
    double result


cdef void run_query(void* argument, int _worker) noexcept nogil:
    cdef SlopeQuery* query = <SlopeQuery*>argument
    if query.is_count:
        query.result = theil_sen.count_slopes(query.x, query.y, query.n, query.cut, query.work)
    else:
        query.result = theil_sen.select_slope(query.x, query.y, query.n, query.rank, query.work)


cdef double execute_query(SlopeQuery* query, cnp.ndarray x, cnp.ndarray y) except *:
    cdef ThreadContext thread_context = ThreadContext(1)
    cdef Py_ssize_t size = theil_sen.get_theil_sen_size(x.shape[0])
    memory = create_vector(size)
    query.x, query.y, query.n = get_data(x), get_data(y), x.shape[0]
    query.work = create_workspace(get_data(memory), size, &thread_context.runtime)
    thread_context.run(run_query, query, query.n > 100_000)
    return query.result


def count_slopes(cnp.ndarray x not None, cnp.ndarray y not None, double bound, bint inclusive):
    """x and y must be contiguous, finite and of roughly unit scale."""
    cdef SlopeQuery query
    query.is_count, query.cut = True, Cut(bound, inclusive)
    return int(execute_query(&query, x, y))


def select_slope(cnp.ndarray x not None, cnp.ndarray y not None, long long rank):
    cdef SlopeQuery query
    query.is_count, query.rank = False, rank
    return execute_query(&query, x, y)
