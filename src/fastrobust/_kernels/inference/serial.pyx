"""The long-run covariance of serially correlated scores, after Newey and West."""

from libc.string cimport memset

from fastrobust._kernels.inference.basis cimport BASIS_BLOCK, whiten_gram
from fastrobust._kernels.primitives.matrix cimport (
    Matrix, allocate_matrix, get_column, get_frequency, set_row_count,
)
from fastrobust._kernels.runtime.workspace cimport allocate, is_cancelled
from fastrobust._kernels.simd cimport loops as simd

# A position among the rows, each repeated by its count.
cdef struct Cursor:
    Py_ssize_t row
    double copies_read


cdef inline void add_next_score(
    const Matrix* matrix, const double* psi, Cursor* cursor, double sign, double* sums
) noexcept nogil:
    cdef Py_ssize_t j
    if cursor.row == matrix.n_rows:
        return
    for j in range(matrix.n_columns - 1):
        sums[j] += sign * psi[cursor.row] * get_column(matrix, j)[cursor.row]
    cursor.copies_read += 1
    if cursor.copies_read >= get_frequency(matrix, cursor.row):
        cursor[0] = Cursor(cursor.row + 1, 0)


cdef void compute_hac_meat(
    const Basis* basis, const double* psi, Py_ssize_t lags, double* meat, Workspace work
) noexcept nogil:
    """The autocovariances under Bartlett's weights, whitened.

    They equal the Gram matrix of the sums over each window of lags + 1 rows, divided by lags + 1.
    So the cost does not grow with `lags`.
    """
    cdef const Matrix* matrix = basis.matrix
    cdef Py_ssize_t j, t, p = basis.p, q = p + 1, window_count = <Py_ssize_t>matrix.total + lags
    cdef Matrix block = allocate_matrix(&work, BASIS_BLOCK, q)
    cdef double* sums = allocate(&work, p)
    cdef double* gram = allocate(&work, q * q)
    cdef double* total = allocate(&work, q * q)
    cdef Cursor head = Cursor(0, 0), tail = head
    memset(sums, 0, p * sizeof(double))
    memset(total, 0, q * q * sizeof(double))
    for t in range(window_count):
        add_next_score(matrix, psi, &head, 1, sums)
        if t > lags:
            add_next_score(matrix, psi, &tail, -1, sums)
        for j in range(p):
            get_column(&block, j)[t % BASIS_BLOCK] = sums[j]
        if (t + 1) % BASIS_BLOCK == 0 or t + 1 == window_count:
            if is_cancelled(work):
                break
            set_row_count(&block, t % BASIS_BLOCK + 1)
            simd.compute_gram(&block, get_column(&block, 0), NULL, gram)
            simd.add_scaled(total, 1.0 / (lags + 1), gram, q * q)
    whiten_gram(basis, total, meat)
