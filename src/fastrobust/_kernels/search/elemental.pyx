"""Random elemental subsets: p rows that determine a fit."""

from libc.string cimport memset

from fastrobust._kernels.primitives.matrix cimport get_column
from fastrobust._kernels.runtime.random cimport draw_below
from fastrobust._kernels.runtime.workspace cimport allocate, allocate_indices
from fastrobust._kernels.simd cimport loops as simd


cdef Py_ssize_t draw_basis(
    const Matrix* matrix, Py_ssize_t p, Stream* stream, Py_ssize_t* rows, double* reduced,
    Py_ssize_t* pivots,
) noexcept nogil:
    """Draw up to p rows whose first p entries are independent, and return their count.

    A row that depends on the earlier ones is skipped (Koller and Stahel, 2017). The attempts are
    limited, so a rare factor level may remain undetermined until the first descent step.
    """
    cdef Py_ssize_t j, rank = 0, q = matrix.n_columns, remaining_attempts = 16 + 2 * p
    while rank < p and remaining_attempts:
        rows[rank] = draw_below(stream, matrix.n_rows)
        for j in range(q):
            reduced[rank * q + j] = get_column(matrix, j)[rows[rank]]
        if simd.eliminate_row(reduced, pivots, rank, p, q):
            rank += 1
        else:
            remaining_attempts -= 1
    return rank


cdef void fit_random_rows(
    const Matrix* matrix, Stream stream, double* coef, Workspace work
) noexcept nogil:
    """Fit the hyperplane through p random rows."""
    cdef Py_ssize_t k, q = matrix.n_columns, p = q - 1
    cdef double* reduced = allocate(&work, p * q)
    cdef Py_ssize_t* pivots = allocate_indices(&work, p)
    cdef Py_ssize_t rank = draw_basis(
        matrix, p, &stream, allocate_indices(&work, p), reduced, pivots
    )
    memset(coef, 0, p * sizeof(double))
    for k in range(rank - 1, -1, -1):
        coef[pivots[k]] = reduced[k * q + p] - simd.dot(reduced + k * q, coef, p)
