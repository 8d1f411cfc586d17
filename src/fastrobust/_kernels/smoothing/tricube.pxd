# A pass of lowess, distributed over the runtime's threads.

from fastrobust._kernels.runtime.parallel cimport for_each
from fastrobust._kernels.runtime.workspace cimport ALIGNMENT, Workspace
from fastrobust._kernels.simd cimport smoothing_loops
from fastrobust._kernels.simd.smoothing_loops cimport TricubeTask

# The chunks do not depend on the number of workers, so neither does the rounding.
cdef struct ChunkedTask:
    TricubeTask task
    Py_ssize_t chunk_size
    Workspace work


cdef inline void fit_chunk(const void* context, Py_ssize_t index, Workspace work) noexcept nogil:
    cdef const ChunkedTask* chunked = <const ChunkedTask*>context
    cdef TricubeTask task = chunked.task
    cdef Py_ssize_t first = index * chunked.chunk_size
    task.n_points = min(task.n_points - first, chunked.chunk_size)
    task.at, task.bandwidths, task.out = task.at + first, task.bandwidths + first, task.out + first
    smoothing_loops.fit_tricube(&task)


cdef inline void fit_chunks(void* argument, int worker) noexcept nogil:
    cdef ChunkedTask* chunked = <ChunkedTask*>argument
    cdef Py_ssize_t count = (chunked.task.n_points + chunked.chunk_size - 1) // chunked.chunk_size
    for_each(fit_chunk, chunked, count, ALIGNMENT, 500.0 * chunked.chunk_size, chunked.work)
