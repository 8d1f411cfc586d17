from fastrobust._kernels.runtime.workspace cimport Workspace

# With rows sorted by cluster: what the secondary factors contribute to the hat matrix.
cdef struct SparseHat:
    const Py_ssize_t* cluster_starts
    Py_ssize_t cluster_count
    const Py_ssize_t* levels  # each row's level of the primary factor
    const Py_ssize_t* codes   # row-major: each row's columns of S, or -1
    Py_ssize_t factor_count
    # The weighted mean of S in each primary level, as compressed sparse rows.
    const Py_ssize_t* mean_starts
    const Py_ssize_t* mean_columns
    const double* means
    const double* inverse  # of the Gram matrix of S within the primary levels
    Py_ssize_t sparse_count

cdef void multiply_sparse_hat(
    const SparseHat* hat, const double* v, double* out, Workspace work
) noexcept nogil
