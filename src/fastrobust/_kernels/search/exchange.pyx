"""Improve a trimmed fit by exchanging one row inside the subset for one outside it.

A concentration step ranks rows by their residuals alone. An exchange also accounts for the change
in the fit, and so escapes most of the local optima at which those steps stop.
"""

from libc.math cimport fabs

from fastrobust._kernels.primitives.matrix cimport (
    allocate_matrix, allocate_vector, gather_rows, get_column, get_frequency,
)
from fastrobust._kernels.runtime.workspace cimport allocate, allocate_indices
from fastrobust._kernels.simd cimport loops as simd


cdef inline Py_ssize_t insert_sorted(
    Py_ssize_t* rows, double* keys, Py_ssize_t size, Py_ssize_t capacity, Py_ssize_t row, double key
) noexcept nogil:
    """Add a row to a sorted list of those with the smallest keys. Return its new size."""
    cdef Py_ssize_t k = min(size, capacity - 1)
    if size == capacity and key >= keys[k]:
        return size
    while k > 0 and keys[k - 1] > key:
        rows[k], keys[k] = rows[k - 1], keys[k - 1]
        k -= 1
    rows[k], keys[k] = row, key
    return min(size + 1, capacity)


cdef bint find_exchange(
    const Matrix* matrix, Subset* subset, const double* factor, const double* r, double cutoff,
    double sum_squares, Workspace work,
) noexcept nogil:
    """Propose the best exchange in `subset`, and return whether it lowers the objective.

    For LTS, `r` are the residuals of the subset's fit, `sum_squares` is their sum of squares in the
    subset, and `factor` is that of its Gram matrix. For the MCD, `r` are squared distances,
    `sum_squares` is 0, and `factor` is the ellipsoid. `cutoff` is the largest r in the subset.
    """
    cdef Py_ssize_t i, j, a, b, n = matrix.n_rows, q = matrix.n_columns, p = q - (sum_squares > 0)
    cdef Py_ssize_t n_in = 0, n_out = 0, leaving_row = -1, entering_row = -1
    cdef Py_ssize_t capacity = min(3 + q, <Py_ssize_t>MAX_EXCHANGE_ROWS)
    # With this many rows for each column, a single row changes the fit negligibly.
    if n > 100 * q:
        return False
    cdef Py_ssize_t* rows = allocate_indices(&work, 2 * MAX_EXCHANGE_ROWS)
    cdef double* keys = allocate(&work, 2 * MAX_EXCHANGE_ROWS)
    cdef Py_ssize_t* band_rows = allocate_indices(&work, n)

    # Only rows near the cutoff can lower the objective.
    cdef double width = min(6.0 * capacity / n, 0.9)
    for a in range(simd.find_band(r, n, cutoff * (1 - width), cutoff * (1 + 4 * width), band_rows)):
        i = band_rows[a]
        if subset.weights[i] >= 1:  # an exchange moves one whole unit of count
            n_in = insert_sorted(rows, keys, n_in, capacity, i, -fabs(r[i]))
        if subset.weights[i] + 1 <= get_frequency(matrix, i):
            n_out = insert_sorted(
                rows + MAX_EXCHANGE_ROWS, keys + MAX_EXCHANGE_ROWS, n_out, capacity, i, fabs(r[i])
            )
    for b in range(n_out):
        rows[n_in + b] = rows[MAX_EXCHANGE_ROWS + b]

    cdef Matrix whitened = allocate_matrix(&work, n_in + n_out, p)
    cdef double* leverage = allocate_vector(&work, whitened.n_rows)
    cdef double* cross_leverage = allocate_vector(&work, whitened.n_rows)
    cdef double* row = allocate(&work, p)
    cdef double unit = 1 if sum_squares else 1 / simd.sum_values(subset.weights, NULL, n)
    cdef double change, r_in, r_out, removal_factor, addition_factor, best_change = -1e-10
    gather_rows(matrix, rows, whitened.n_rows, &whitened)
    simd.solve_upper_right(&whitened, p, factor, q, &whitened)
    simd.compute_row_squares(&whitened, leverage)
    for a in range(n_in):
        for j in range(p):
            row[j] = -unit * get_column(&whitened, j)[a]
        simd.subtract_matvec(&whitened, p, row, NULL, cross_leverage)
        r_in, removal_factor = r[rows[a]], 1 - unit * leverage[a]
        for b in range(n_in, n_in + n_out):
            r_out, addition_factor = r[rows[b]], 1 + unit * leverage[b]
            # The relative change in the determinant, and for LTS in the sum of squares.
            change = removal_factor * addition_factor + cross_leverage[b] * cross_leverage[b] - 1
            if sum_squares:
                change = (
                    r_out * r_out * removal_factor - r_in * r_in * addition_factor
                    + 2 * r_in * r_out * cross_leverage[b]
                ) / ((change + 1 + 1e-9) * sum_squares)
            if change < best_change:
                best_change, leaving_row, entering_row = change, rows[a], rows[b]
    if leaving_row < 0:
        return False
    subset.change_count = 2
    subset.changed_rows[0], subset.new_weights[0] = leaving_row, subset.weights[leaving_row] - 1
    subset.changed_rows[1], subset.new_weights[1] = entering_row, subset.weights[entering_row] + 1
    return True
