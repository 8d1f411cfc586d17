from fastrobust._kernels.runtime.workspace cimport ParallelRuntime, TaskFunction

cdef class ThreadContext:
    cdef ParallelRuntime runtime
    cdef object pool
    cdef object interrupt
    cdef object _submit(self, TaskFunction task, void* argument, int worker)
    cdef void _wait(self, list futures) noexcept
    cdef void _dispatch(self, TaskFunction task, void* argument, int n_workers) noexcept
    cdef int run(self, TaskFunction task, void* argument, bint interruptible) except -1
