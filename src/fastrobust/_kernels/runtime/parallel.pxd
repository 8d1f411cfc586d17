# A loop whose items may be distributed over the runtime's threads.

from fastrobust._kernels.runtime.workspace cimport (
    Workspace, get_worker_count, is_cancelled, pad_length,
)

cdef extern from *:
    """
    #if defined(_MSC_VER)
    #include <intrin.h>
    #define increment_atomically(counter) _InterlockedExchangeAdd(counter, 1)
    #else
    #define increment_atomically(counter) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED)
    #endif
    """
    long increment_atomically(long* counter) noexcept nogil

ctypedef void (*Body)(const void* context, Py_ssize_t item, Workspace work) noexcept nogil

cdef struct Loop:
    Body body
    const void* context
    Py_ssize_t n_items
    Workspace work
    Py_ssize_t worker_size  # doubles of workspace for each worker
    int n_workers
    long n_claimed


cdef inline void run_worker(void* argument, int worker) noexcept nogil:
    """Items differ in cost, and threads start late, so each claims the next free chunk."""
    cdef Loop* loop = <Loop*>argument
    cdef Workspace work = loop.work
    cdef Py_ssize_t item, first = 0, n = loop.n_items
    cdef Py_ssize_t chunk = n if loop.n_workers == 1 else 1 + n // (64 * loop.n_workers)
    work.free += worker * loop.worker_size
    work.end = work.free + loop.worker_size
    while first < n:
        first = chunk * increment_atomically(&loop.n_claimed)
        for item in range(first, min(first + chunk, n)):
            if is_cancelled(work):
                return
            loop.body(loop.context, item, work)


cdef inline void for_each(
    Body body, const void* context, Py_ssize_t n_items, Py_ssize_t item_size, double item_flops,
    Workspace work,
) noexcept nogil:
    """Run the body for each item, on as many threads as its cost and the workspace allow."""
    cdef Py_ssize_t capacity = work.end - work.free
    cdef Loop loop = Loop(body, context, n_items, work, pad_length(item_size), 1, 0)
    if n_items * item_flops > 4e6:
        loop.n_workers = min(get_worker_count(work), n_items, capacity // loop.worker_size)
    if loop.n_workers > 1:
        work.runtime.run(work.runtime, run_worker, &loop, loop.n_workers)
    else:
        loop.worker_size, loop.n_workers = capacity, 1
        run_worker(&loop, 0)
