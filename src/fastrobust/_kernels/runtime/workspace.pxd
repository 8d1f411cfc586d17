# The arena that kernels allocate scratch memory from, and the threads that they may use.

from fastrobust._kernels.runtime.errors cimport abort_with_message

cdef extern from *:
    """
    #if defined(__SANITIZE_ADDRESS__)
    #include <sanitizer/asan_interface.h>
    #define poison_doubles(first, count) ASAN_POISON_MEMORY_REGION(first, 8 * (count))
    #define unpoison_doubles(first, count) ASAN_UNPOISON_MEMORY_REGION(first, 8 * (count))
    #else
    #define poison_doubles(first, count) ((void)0)
    #define unpoison_doubles(first, count) ((void)0)
    #endif
    """
    void poison_doubles(const double* first, Py_ssize_t count) noexcept nogil
    void unpoison_doubles(const double* first, Py_ssize_t count) noexcept nogil

ctypedef void (*TaskFunction)(void* argument, int worker) noexcept nogil

cdef struct ParallelRuntime:
    int workers
    bint cancelled
    # Calls task(argument, 0) ... task(argument, n_workers - 1) concurrently, and joins them.
    void (*run)(
        ParallelRuntime* runtime, TaskFunction task, void* argument, int n_workers
    ) noexcept nogil
    void* context

# Passed by value, so a function's allocations are released when it returns.
cdef struct Workspace:
    double* free
    double* end
    ParallelRuntime* runtime  # NULL: one thread, and no cancellation

cdef enum:
    ALIGNMENT = 8          # doubles in a cache line, and in the widest vector
    PADDING_RESERVE = 256  # covers the padding of one kernel's small allocations


cdef inline Py_ssize_t pad_length(Py_ssize_t n) noexcept nogil:
    return (n + ALIGNMENT - 1) & -ALIGNMENT


cdef inline Workspace create_workspace(
    double* memory, Py_ssize_t size, ParallelRuntime* runtime
) noexcept nogil:
    cdef Py_ssize_t offset = <Py_ssize_t>(<size_t>memory // sizeof(double) % ALIGNMENT)
    return Workspace(memory + pad_length(offset) - offset, memory + size, runtime)


cdef inline double* allocate(Workspace* work, Py_ssize_t n) noexcept nogil:
    """An aligned array of n doubles. Under ASan, an access to the gap after it is reported."""
    cdef double* array = work.free
    work.free += pad_length(n)
    if work.free > work.end:
        abort_with_message("a kernel allocated more than its declared workspace size")
    unpoison_doubles(array, n)
    poison_doubles(array + n, min(work.end - array, pad_length(n) + ALIGNMENT) - n)
    return array


cdef inline Py_ssize_t* allocate_indices(Workspace* work, Py_ssize_t n) noexcept nogil:
    return <Py_ssize_t*>allocate(work, n)


cdef inline bint is_cancelled(Workspace work) noexcept nogil:
    return work.runtime != NULL and work.runtime.cancelled


cdef inline int get_worker_count(Workspace work) noexcept nogil:
    return 1 if work.runtime == NULL else work.runtime.workers
