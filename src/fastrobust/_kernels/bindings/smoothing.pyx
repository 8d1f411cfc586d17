"""The Python bindings of the smoothers. Arrays must be contiguous float64."""

cimport numpy as cnp
from libc.math cimport INFINITY, NAN, isnan
from libc.string cimport memcpy

from fastrobust._kernels.bindings.arrays cimport create_vector, get_data
from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.parallel cimport for_each
from fastrobust._kernels.runtime.thread_context cimport ThreadContext
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace, create_workspace
from fastrobust._kernels.simd cimport loops as simd, smoothing_loops
from fastrobust._kernels.simd.smoothing_loops cimport TricubeTask
from fastrobust._kernels.smoothing.gauss_series cimport SeriesTask, fit_by_series, get_series_size
from fastrobust._kernels.smoothing.local cimport (
    GAUSSIAN, VALUE, Detail, Kernel, LocalFit, Smoother, fit_locally, get_local_size, sum_kernel,
)
from fastrobust._kernels.smoothing.tricube cimport ChunkedTask, fit_chunks
from fastrobust._kernels.smoothing.window cimport find_neighbour_distance, widen_bandwidth
from fastrobust._kernels.statistics.binning cimport bin_linearly
from fastrobust._kernels.statistics.modal_bandwidth cimport (
    get_modal_size, select_efficient_bandwidth,
)
from fastrobust._kernels.statistics.selection cimport OrderStatistics, select, select_weighted

cnp.import_array()

cdef enum:
    BLOCK_SIZE = 1024  # values that stay in the L1 cache between two loops

cdef struct PointsTask:
    Smoother smoother
    const double* at
    const double* bandwidths
    const double* error_bandwidths  # or NULL, for least squares
    Py_ssize_t n_points
    LocalFit* out
    Workspace work


cdef void fit_point(const void* context, Py_ssize_t k, Workspace work) noexcept nogil:
    cdef const PointsTask* task = <const PointsTask*>context
    cdef Smoother smoother = task.smoother
    smoother.bandwidth = task.bandwidths[k]
    if task.error_bandwidths != NULL:
        smoother.error_bandwidth = task.error_bandwidths[k]
    if smoother.y == NULL:
        task.out[k].value = sum_kernel(&smoother, task.at[k], work)
    else:
        task.out[k] = fit_locally(&smoother, task.at[k], work)


cdef void run_points_task(void* argument, int worker) noexcept nogil:
    cdef PointsTask* task = <PointsTask*>argument
    cdef Py_ssize_t size = get_local_size(task.smoother.n, task.smoother.degree)
    for_each(fit_point, task, task.n_points, size, 30.0 * task.smoother.n, task.work)


def fit_points(
    cnp.ndarray x not None, cnp.ndarray y, cnp.ndarray counts, cnp.ndarray at not None,
    cnp.ndarray bandwidths not None, Kernel kernel, int workers, cnp.ndarray error_bandwidths=None,
    int degree=0, int derivative=0, bint reduces_degree=False, Detail detail=VALUE,
):
    """A row for each field of LocalFit. Without y, the first row holds the kernel's sums."""
    cdef Py_ssize_t n = x.shape[0], count = at.shape[0]
    cdef Py_ssize_t field_count = sizeof(LocalFit) // sizeof(double)
    cdef ThreadContext context = ThreadContext(workers if count * n > 200_000 else 1)
    cdef Py_ssize_t size = context.runtime.workers * (get_local_size(n, degree) + PADDING_RESERVE)
    out, memory = create_vector(field_count * count), create_vector(size)
    cdef Smoother smoother = Smoother(
        get_data(x), get_data(y), get_data(counts), n, kernel, NAN, INFINITY, degree,
        derivative, reduces_degree, detail,
    )
    cdef PointsTask task = PointsTask(
        smoother, get_data(at), get_data(bandwidths), get_data(error_bandwidths), count,
        <LocalFit*>get_data(out), create_workspace(get_data(memory), size, &context.runtime),
    )
    context.run(run_points_task, &task, count * n > 10_000_000)
    return out.reshape(count, field_count).T


def widen_bandwidths(
    cnp.ndarray x not None, cnp.ndarray at not None, double bandwidth, double mass,
    int distinct_count, Kernel kernel,
):
    """The result of `widen_bandwidth` at each point. x must be sorted."""
    cdef cnp.ndarray out = create_vector(at.shape[0])
    cdef Py_ssize_t k
    for k in range(at.shape[0]):
        get_data(out)[k] = widen_bandwidth(
            get_data(x), x.shape[0], get_data(at)[k], bandwidth, mass, distinct_count,
            kernel == GAUSSIAN,
        )
    return out


def find_neighbour_distances(cnp.ndarray x not None, cnp.ndarray at not None, Py_ssize_t rank):
    """The distance from each point to its rank-th nearest row. x must be sorted."""
    cdef cnp.ndarray out = create_vector(at.shape[0])
    cdef Py_ssize_t k, first = 0
    for k in range(at.shape[0]):
        get_data(out)[k] = find_neighbour_distance(
            get_data(x), x.shape[0], get_data(at)[k], rank, &first
        )
    return out


def fit_points_by_running_sums(
    cnp.ndarray x not None, cnp.ndarray y not None, cnp.ndarray weights not None,
    cnp.ndarray at not None, cnp.ndarray bandwidths not None, Py_ssize_t neighbour_count,
    int degree, double min_spread, int workers,
):
    """Tricube fits. x and at must be sorted, and the bandwidths be nearest-neighbour distances."""
    cdef ThreadContext context = ThreadContext(workers)
    out, memory = create_vector(at.shape[0]), create_vector(workers * PADDING_RESERVE)
    cdef TricubeTask task = TricubeTask(
        get_data(x), get_data(y), get_data(weights), x.shape[0], get_data(at),
        get_data(bandwidths), at.shape[0], neighbour_count, degree, min_spread, get_data(out),
    )
    cdef ChunkedTask chunked = ChunkedTask(
        task, 4096 + neighbour_count // 3,
        create_workspace(get_data(memory), workers * PADDING_RESERVE, &context.runtime),
    )
    context.run(fit_chunks, &chunked, x.shape[0] > 2_000_000)
    return out


def compute_robustness_weights(cnp.ndarray r not None, double cutoff):
    out = create_vector(r.shape[0])
    smoothing_loops.compute_robustness_weights(get_data(r), r.shape[0], cutoff, get_data(out))
    return out


def fit_points_by_series(
    cnp.ndarray x not None, cnp.ndarray y not None, double centre, double unit,
    cnp.ndarray at not None, double low, double high, double bandwidth, int degree, int derivative,
):
    """Gaussian fits of (y - centre) / unit, at those points in [low, high] where series suffice.

    The others get NaN. The rows need not be sorted.
    """
    cdef SeriesTask task = SeriesTask(
        get_data(x), get_data(y), x.shape[0], centre, unit, get_data(at), at.shape[0], low, high,
        bandwidth, degree, derivative,
    )
    cdef cnp.ndarray out = create_vector(task.n_points)
    cdef cnp.ndarray memory = create_vector(get_series_size(&task))
    cdef Workspace work = create_workspace(get_data(memory), memory.shape[0], NULL)
    cdef double* fitted = get_data(out)
    with nogil:
        fit_by_series(&task, fitted, work)
    return out


def select_error_bandwidth(cnp.ndarray r not None, double scale, double p):
    cdef Matrix rows = Matrix(NULL, r.shape[0], 0, 0, NULL, r.shape[0], NULL)
    memory = create_vector(get_modal_size())
    return select_efficient_bandwidth(
        &rows, get_data(r), scale, p, create_workspace(get_data(memory), get_modal_size(), NULL)
    )


def bin_values(
    cnp.ndarray x not None, cnp.ndarray weights, double start, double spacing, Py_ssize_t n_bins
):
    bins = create_vector(2 * n_bins)
    bin_linearly(get_data(x), get_data(weights), x.shape[0], start, spacing, n_bins, get_data(bins))
    return bins[:n_bins]


def find_range(cnp.ndarray x not None):
    """The least and greatest values that are not NaN."""
    cdef double low = INFINITY, high = -INFINITY
    cdef const double* source = get_data(x)
    cdef Py_ssize_t i
    for i in range(x.shape[0]):
        low = source[i] if source[i] < low else low
        high = source[i] if source[i] > high else high
    return low, high


def copy_with_range(cnp.ndarray x not None, cnp.ndarray copy not None):
    """Copy x, and return its least and greatest values. At a NaN it stops, and both are NaN."""
    cdef Py_ssize_t i, first, size, n = x.shape[0]
    cdef Py_ssize_t rows[BLOCK_SIZE]
    cdef const double* source = get_data(x)
    cdef double value, low = source[0] if n else NAN, high = low
    cdef double* target = get_data(copy)
    for first in range(0, n, BLOCK_SIZE):
        size = min(n - first, BLOCK_SIZE)
        memcpy(target + first, source + first, size * sizeof(double))
        for i in range(simd.find_outside(source + first, size, low, high, rows)):
            value = source[first + rows[i]]
            if isnan(value):
                return NAN, NAN
            low, high = min(value, low), max(value, high)
    return low, high


def drop_zero_weights(cnp.ndarray x not None, cnp.ndarray weights not None):
    """Move the rows with positive weight to the front of both arrays, and return their count."""
    cdef double* values = get_data(x)
    cdef double* masses = get_data(weights)
    cdef double mass
    cdef Py_ssize_t i, count = 0
    for i in range(x.shape[0]):
        mass = masses[i]
        values[count], masses[count] = values[i], mass
        count += mass > 0
    return count


def sum_moments(cnp.ndarray x not None, cnp.ndarray weights, double centre, double unit):
    """The weighted sums of 1, z and z**2, where z is (x - centre) / unit, clipped at 1e100."""
    cdef double z[BLOCK_SIZE]
    cdef double mass = 0, total = 0, squares = 0
    cdef const double* counts = NULL
    cdef Py_ssize_t first, size, n = x.shape[0]
    for first in range(0, n, BLOCK_SIZE):
        size = min(n - first, BLOCK_SIZE)
        if weights is not None:
            counts = get_data(weights) + first
        simd.affine_clip(get_data(x) + first, 1, size, centre, 1 / unit, 1e100, z)
        mass += size if counts == NULL else simd.sum_values(counts, NULL, size)
        total += simd.sum_values(z, counts, size)
        squares += simd.sum_squares(z, counts, size)
    return mass, total, squares


def sum_weights_below(cnp.ndarray x not None, cnp.ndarray weights not None, double bound):
    return smoothing_loops.sum_weights_below(get_data(x), get_data(weights), x.shape[0], bound)


def partition_by_weight(cnp.ndarray x not None, cnp.ndarray weights not None, double target):
    """Partition both arrays about the index at which the weights of sorted x reach `target`."""
    return select_weighted(get_data(x), get_data(weights), NULL, x.shape[0], target)


def find_rows(cnp.ndarray x not None, double low, double high, bint inside):
    """The indices of the values that are inside [low, high], or else of those outside it."""
    cdef Py_ssize_t i, first, size, found, count = 0, n = x.shape[0]
    # Scratch as large as x would make the allocator return memory, and fault it in again.
    cdef cnp.npy_intp capacity = n // 16 + BLOCK_SIZE
    cdef cnp.ndarray rows = cnp.PyArray_SimpleNew(1, &capacity, cnp.NPY_INTP)
    cdef Py_ssize_t* out
    for first in range(0, n, BLOCK_SIZE):
        size = min(n - first, BLOCK_SIZE)
        if count + size > rows.shape[0]:
            rows.resize(4 * rows.shape[0], refcheck=False)
        out = <Py_ssize_t*>cnp.PyArray_DATA(rows) + count
        if inside:
            found = simd.find_inside(get_data(x) + first, size, low, high, out)
        else:
            found = simd.find_outside(get_data(x) + first, size, low, high, out)
        for i in range(found):
            out[i] += first
        count += found
    return rows[:count]


def compute_quantile(cnp.ndarray x not None, double fraction):
    """numpy.quantile, but copying only the values that a sample shows to be near it."""
    cdef Py_ssize_t i, first, size, found = 0, n = x.shape[0], m = min(n, 4096)
    cdef Py_ssize_t rows[BLOCK_SIZE]
    cdef const double* source = get_data(x)
    cdef double low, high, below = 0, position = fraction * (n - 1)
    cdef Py_ssize_t rank = <Py_ssize_t>position + 1, capacity = m + n // 8
    cdef double* band
    if n > 4 * m and 0.05 < fraction < 0.95:
        memory = create_vector(capacity + BLOCK_SIZE)
        band = get_data(memory)
        for i in range(m):
            band[i] = source[(i * n + i * i * 7919 % n) // m % n]
        low = select(band, m, <Py_ssize_t>((fraction - 0.025) * m)).lower
        high = select(band, m, <Py_ssize_t>((fraction + 0.025) * m)).lower
        for first in range(0, n, BLOCK_SIZE):
            size = min(n - first, BLOCK_SIZE)
            below += simd.count_below(source + first, size, low)
            for i in range(simd.find_inside(source + first, size, low, high, rows)):
                band[found] = source[first + rows[i]]
                found += 1
            if found > capacity:  # ties
                found = 0
                break
    if not below < rank < below + found:
        memory = x.copy()
        band, found, below = get_data(memory), n, 0
    cdef OrderStatistics pair = select(band, found, rank - <Py_ssize_t>below)
    position -= rank - 1
    return pair.lower + position * (pair.upper - pair.lower) if position else pair.lower
