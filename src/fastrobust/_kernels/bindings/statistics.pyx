"""Python bindings for the statistics of one sample."""

cimport numpy as cnp
from libc.math cimport INFINITY, NAN, isnan

from fastrobust._kernels.bindings.arrays cimport create_vector, get_data, get_step
from fastrobust._kernels.bindings.methods cimport convert_loss
from fastrobust._kernels.runtime.thread_context cimport ThreadContext
from fastrobust._kernels.runtime.workspace cimport (
    Workspace, allocate, create_workspace, is_cancelled,
)
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.running_median cimport (
    compute_running_median_mad, get_running_median_size,
)
from fastrobust._kernels.statistics.univariate cimport (
    TRIMMED_MEAN, WINSORIZED_VARIANCE, Bounds, StatisticKind, evaluate, evaluate_trimmed,
    get_statistic_size, partition_tails,
)

cnp.import_array()

cdef struct RowStatisticTask:
    const Statistic* statistic
    const double* x
    Py_ssize_t n_rows
    Py_ssize_t length
    Py_ssize_t row_step
    Py_ssize_t step
    double* out
    Workspace work
    bint is_finite


cdef void run_row_statistic(void* argument, int worker) noexcept nogil:
    cdef RowStatisticTask* task = <RowStatisticTask*>argument
    cdef double* sample = allocate(&task.work, task.length)
    cdef Py_ssize_t row, i, n
    for row in range(task.n_rows):
        if is_cancelled(task.work):
            return
        n = 0
        for i in range(task.length):
            sample[n] = task.x[row * task.row_step + i * task.step]
            n += not isnan(sample[n])
        task.is_finite &= n == task.length
        if simd.find_max_magnitude(sample, n) == INFINITY:
            task.is_finite = False
            return
        task.out[row] = evaluate(task.statistic, sample, n, task.work) if n else NAN


cdef class CompiledStatistic:
    """A statistic and its parameters, as the kernels read them."""

    def __init__(
        self, StatisticKind kind, *, loss=None, double breakdown=0, double trim=0,
        cnp.ndarray weights=None,
    ):
        self.weights = weights
        self.statistic.kind, self.statistic.weights = kind, get_data(weights)
        self.statistic.breakdown, self.statistic.trim = breakdown, trim
        if loss is not None:
            self.statistic.loss = convert_loss(loss)

    def evaluate_rows(self, cnp.ndarray x not None):
        """The statistic of a vector or of each row, ignoring NaN; and whether x is finite."""
        cdef int last = x.ndim - 1
        cdef Py_ssize_t n_rows = x.shape[0] if last else 1, length = x.shape[last]
        cdef Py_ssize_t size = length + get_statistic_size(&self.statistic, length)
        cdef ThreadContext context = ThreadContext(1)
        out, memory = create_vector(n_rows), create_vector(size)
        cdef RowStatisticTask task = RowStatisticTask(
            &self.statistic, get_data(x), n_rows, length, get_step(x, 0), get_step(x, last),
            get_data(out), create_workspace(get_data(memory), size, &context.runtime), True,
        )
        context.run(run_row_statistic, &task, n_rows * length > 500_000)
        return out, task.is_finite


def compute_trimmed_summary(cnp.ndarray x not None, double trim):
    """The trimmed mean, the Winsorized variance, and the two bounds, of a finite vector."""
    cdef Py_ssize_t n = x.shape[0]
    cdef cnp.ndarray copy = cnp.PyArray_NewCopy(x, cnp.NPY_CORDER)
    cdef double* values = get_data(copy)
    cdef Bounds bounds
    cdef double mean, variance
    with nogil:
        bounds = partition_tails(values, n, trim)
        mean = evaluate_trimmed(TRIMMED_MEAN, trim, values, n, bounds)
        variance = evaluate_trimmed(WINSORIZED_VARIANCE, trim, values, n, bounds)
    return mean, variance, bounds.lower, bounds.upper


cdef struct RunningMedianTask:
    const double* x
    Py_ssize_t n_rows
    Py_ssize_t length
    Py_ssize_t half_width
    double* medians
    double* mads
    Workspace work


cdef void run_running_median(void* argument, int worker) noexcept nogil:
    cdef RunningMedianTask* task = <RunningMedianTask*>argument
    cdef Py_ssize_t row, first
    for row in range(task.n_rows):
        first = row * task.length
        compute_running_median_mad(
            task.x + first, task.length, task.half_width, task.medians + first, task.mads + first,
            task.work,
        )


def compute_running_statistics(cnp.ndarray x not None, Py_ssize_t half_width):
    """The running medians and MADs along the last axis of a C-contiguous array, flattened."""
    cdef Py_ssize_t length = x.shape[x.ndim - 1], size = get_running_median_size(length, half_width)
    cdef ThreadContext context = ThreadContext(1)
    medians, mads, memory = create_vector(x.size), create_vector(x.size), create_vector(size)
    cdef RunningMedianTask task = RunningMedianTask(
        get_data(x), x.size // length, length, half_width, get_data(medians), get_data(mads),
        create_workspace(get_data(memory), size, &context.runtime),
    )
    context.run(run_running_median, &task, x.size * (100.0 + half_width) > 5e7)
    return medians, mads
