# The response to a broken invariant, in code that cannot raise an exception.

from libc.stdio cimport fprintf, stderr
from libc.stdlib cimport abort


cdef inline void abort_with_message(const char* message) noexcept nogil:
    fprintf(stderr, "fastrobust: internal error: %s\n", message)
    abort()
