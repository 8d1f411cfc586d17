# The matrix that every kernel works on.

from fastrobust._kernels.runtime.workspace cimport (
    ALIGNMENT, ParallelRuntime, Workspace, allocate, pad_length,
)

cdef extern from *:
    """
    #if defined(__GNUC__)
    #define prefetch_line(address) __builtin_prefetch(address, 0, 2)
    #else
    #define prefetch_line(address) ((void)0)
    #endif
    """
    void prefetch_line(const double* address) noexcept nogil

# Column-major. Each column is padded with zeros to a whole number of vectors.
# For regression the last column is the response.
cdef struct Matrix:
    double* values
    Py_ssize_t n_rows
    Py_ssize_t n_columns
    Py_ssize_t stride
    double* counts  # the frequency of each row, or NULL for ones
    double total    # the sum of the counts
    const ParallelRuntime* runtime  # lets one long product be cancelled


cdef inline double* get_column(const Matrix* matrix, Py_ssize_t j) noexcept nogil:
    return matrix.values + j * matrix.stride


cdef inline double* get_response(const Matrix* matrix) noexcept nogil:
    return get_column(matrix, matrix.n_columns - 1)


cdef inline bint is_matrix_cancelled(const Matrix* matrix) noexcept nogil:
    return matrix.runtime != NULL and matrix.runtime.cancelled


cdef inline double get_frequency(const Matrix* matrix, Py_ssize_t i) noexcept nogil:
    return 1.0 if matrix.counts == NULL else matrix.counts[i]


cdef inline Py_ssize_t get_matrix_size(Py_ssize_t n_rows, Py_ssize_t n_columns) noexcept nogil:
    return (pad_length(n_rows) + ALIGNMENT) * n_columns


cdef inline void clear_padding(double* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(-n & (ALIGNMENT - 1)):
        values[n + i] = 0


cdef inline double* allocate_vector(Workspace* work, Py_ssize_t n) noexcept nogil:
    """A vector that is padded like a column."""
    cdef double* values = allocate(work, pad_length(n))
    clear_padding(values, n)
    return values


cdef inline void set_row_count(Matrix* matrix, Py_ssize_t n_rows) noexcept nogil:
    cdef Py_ssize_t j
    matrix.n_rows = n_rows
    matrix.total = n_rows
    for j in range(matrix.n_columns):
        clear_padding(get_column(matrix, j), n_rows)


cdef inline Matrix allocate_matrix(
    Workspace* work, Py_ssize_t n_rows, Py_ssize_t n_columns
) noexcept nogil:
    cdef Matrix matrix
    # Columns that lie a multiple of 2 KiB apart would map to the same cache sets.
    matrix.stride = pad_length(n_rows) + (ALIGNMENT if pad_length(n_rows) % 256 == 0 else 0)
    matrix.values = allocate(work, matrix.stride * n_columns)
    matrix.n_columns = n_columns
    matrix.counts, matrix.runtime = NULL, work.runtime
    set_row_count(&matrix, n_rows)
    return matrix


cdef inline Matrix slice_rows(
    const Matrix* matrix, Py_ssize_t first, Py_ssize_t max_count
) noexcept nogil:
    """A view of the rows from `first` on. Both arguments must be multiples of ALIGNMENT.

    Its `total` is still that of the whole matrix.
    """
    cdef Matrix block = matrix[0]
    block.values, block.n_rows = matrix.values + first, min(matrix.n_rows - first, max_count)
    block.counts = NULL if matrix.counts == NULL else matrix.counts + first
    return block


cdef inline void gather_rows(
    const Matrix* source, const Py_ssize_t* rows, Py_ssize_t n, Matrix* out
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef const double* values
    cdef double* gathered
    for j in range(out.n_columns):
        values, gathered = get_column(source, j), get_column(out, j)
        for i in range(n):
            gathered[i] = values[rows[i]]
    set_row_count(out, n)


cdef inline double* gather_vector(
    Workspace* work, const double* values, const Py_ssize_t* rows, Py_ssize_t n
) noexcept nogil:
    cdef double* gathered = allocate_vector(work, n)
    cdef Py_ssize_t i
    for i in range(n):
        gathered[i] = values[rows[i]]
    return gathered


cdef inline void prefetch(const double* values, Py_ssize_t n) noexcept nogil:
    """Prefetch `values[:n]` into the cache."""
    cdef Py_ssize_t line
    for line in range((n + ALIGNMENT - 1) // ALIGNMENT):
        prefetch_line(values + ALIGNMENT * line)
