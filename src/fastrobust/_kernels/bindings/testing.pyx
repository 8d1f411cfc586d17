"""Direct access to single kernels, for the tests. Arguments are not validated."""

from fastrobust._kernels.bindings.methods cimport MethodConfig
from fastrobust._kernels.design.loading cimport get_gram_float32_size
from fastrobust._kernels.design.model cimport Data, Fit
from fastrobust._kernels.primitives.matrix cimport (
    Matrix, allocate_matrix, allocate_vector, get_column, get_matrix_size, get_response,
)
from fastrobust._kernels.regression.linear cimport fit_linear, get_linear_size
from fastrobust._kernels.runtime.workspace cimport (
    PADDING_RESERVE, Workspace, allocate, create_workspace, unpoison_doubles,
)
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics cimport selection
from fastrobust._kernels.statistics.selection cimport OrderStatistics

import numpy as np

# A quiet NaN that no computation produces.
cdef object UNWRITTEN_BITS = 0x7FF8DEADBEEF0001
cdef Py_ssize_t GUARD_SIZE = 64


cdef class Arena:
    """A workspace of `size` doubles, followed by a guard, that records which were written."""

    cdef readonly object memory
    cdef double* first
    cdef Workspace work

    def __cinit__(self, Py_ssize_t size, Py_ssize_t offset=0):
        self.memory = np.full(offset + size + GUARD_SIZE, UNWRITTEN_BITS)[offset:].view(float)
        self.first = get_pointer(self.memory)
        self.work = create_workspace(self.first, size, NULL)

    def __dealloc__(self):
        unpoison_doubles(self.first, self.work.end - self.first)

    def allocate(self, Py_ssize_t n, bint padded=False):
        """Allocate an array or a padded vector, and return its index in `memory`."""
        return (allocate_vector(&self.work, n) if padded else allocate(&self.work, n)) - self.first

    def find_high_water_mark(self):
        """The number of doubles up to the last one that was written."""
        unpoison_doubles(self.first, self.work.end - self.first)
        return int(np.flatnonzero(self.memory.view(np.int64) != UNWRITTEN_BITS).max(initial=-1)) + 1

    cdef double* copy_vector(self, const double[:] values):
        if values is None:
            return NULL
        cdef double* copy = allocate_vector(&self.work, len(values))
        for i in range(len(values)):
            copy[i] = values[i]
        return copy

    cdef Matrix copy_matrix(self, const double[:, :] values):
        cdef Matrix matrix = allocate_matrix(&self.work, values.shape[0], values.shape[1])
        for j in range(matrix.n_columns):
            for i in range(matrix.n_rows):
                get_column(&matrix, j)[i] = values[i, j]
        return matrix


cdef double* get_pointer(const double[::1] values):
    return NULL if values is None else <double*>&values[0]


def factor_cholesky(double[:, ::1] a, double floor=0):
    """Factor `a` in place, and return the number of dependent columns."""
    return simd.factor_cholesky(&a[0, 0], a.shape[0], a.shape[1], floor)


def solve_triangular(const double[:, ::1] factor, double[::1] x, bint transposed):
    """Overwrite `x` with inv(U) @ x, or with inv(U.T) @ x."""
    if transposed:
        simd.solve_lower(&factor[0, 0], factor.shape[0], factor.shape[1], &x[0])
    else:
        simd.solve_upper(&factor[0, 0], factor.shape[0], factor.shape[1], &x[0])


def compute_gram(const double[:, :] x, weights=None, bint float32=False):
    """The kernel's output for x.T @ diag(weights) @ x; only the upper triangle is defined."""
    cdef Py_ssize_t q = x.shape[1]
    cdef Arena arena = Arena(
        get_matrix_size(x.shape[0], q + 1) + get_gram_float32_size(q) + PADDING_RESERVE
    )
    cdef Matrix matrix = arena.copy_matrix(x)
    gram = np.empty(q * q)
    if float32:
        simd.compute_gram_float32(
            &matrix, allocate(&arena.work, get_gram_float32_size(q)), get_pointer(gram)
        )
    else:
        simd.compute_gram(
            &matrix, get_response(&matrix), arena.copy_vector(weights), get_pointer(gram)
        )
    return gram.reshape(q, q)


def sort(double[::1] x):
    selection.sort(&x[0], len(x))


def select(double[::1] x, Py_ssize_t rank):
    """Partition `x` in place, and return the order statistics at `rank` and `rank` + 1."""
    cdef OrderStatistics result = selection.select(&x[0], len(x), rank)
    return result.lower, result.upper


def select_weighted(double[::1] x, double[::1] weights, Py_ssize_t[::1] labels, double target):
    """Partition the arrays in place, and return the index of the weighted quantile."""
    return selection.select_weighted(&x[0], &weights[0], &labels[0], len(x), target)


def select_magnitude(r, counts, double rank, double guess):
    """The order statistics of abs(r) at `rank` and `rank` + 1."""
    cdef Py_ssize_t n = len(r)
    cdef Arena arena = Arena(3 * n + PADDING_RESERVE)
    cdef Matrix rows = Matrix(
        NULL, n, 0, 0, get_pointer(counts), n if counts is None else counts.sum(), NULL
    )
    cdef OrderStatistics result = selection.select_magnitude(
        &rows, get_pointer(r), rank, guess, arena.work
    )
    return result.lower, result.upper


def measure_workspace(MethodConfig config, const double[:, ::1] x, y, weights=None, counts=None):
    """Fit with an intercept. Return the status, the declared size and the high-water mark."""
    cdef Py_ssize_t n = x.shape[0], k = x.shape[1]
    cdef Data data = Data(
        x=&x[0, 0], row_step=k, column_step=1, y=get_pointer(y), weights=get_pointer(weights),
        counts=get_pointer(counts), n_rows=n, n_predictors=k, intercept=True, seed=0, start=NULL,
        offset=NULL, x_float32=NULL,
    )
    cdef Py_ssize_t size = get_linear_size(&config.method, &data, 1)
    cdef Arena arena = Arena(size)
    cdef double[:, :, ::1] outputs = np.empty((2, 4, n + k + 1))
    cdef Fit fits[2]
    for i in range(2):
        fits[i].coef, fits[i].fitted = &outputs[i, 0, 0], &outputs[i, 1, 0]
        fits[i].residuals, fits[i].robust_weights = &outputs[i, 2, 0], &outputs[i, 3, 0]
        fits[i].check_uniqueness = True
    status = fit_linear(&config.method, &data, &fits[0], &fits[1], arena.work)
    return status, size, arena.find_high_water_mark()
