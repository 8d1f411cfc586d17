"""Estimates of location and scale for one projection, from which covariances are assembled."""

from libc.math cimport INFINITY, M_PI, sqrt

from fastrobust._kernels.primitives.loss_functions cimport BISQUARE, WEIGHT, Loss
from fastrobust._kernels.runtime.parallel cimport for_each
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, allocate, is_cancelled
from fastrobust._kernels.simd cimport loops as simd
from fastrobust._kernels.statistics.normal cimport compute_central_variance, solve_central_bound
from fastrobust._kernels.statistics.univariate cimport compute_raw_mad, subtract_median

# E min(Z**2, (3 z)**2) for a standard normal Z with upper quartile z.
cdef double TAU_NORMAL_MEAN = 0.9247153921761315
# The reweighting step keeps the central 97.5% of a normal distribution.
cdef double REWEIGHTING_BOUND = solve_central_bound(0.975)
cdef double REWEIGHTED_VARIANCE = compute_central_variance(0.975)


cdef MarginalEstimate estimate_tau(double* x, Py_ssize_t n, Workspace work) noexcept nogil:
    """The tau estimates of Maronna and Zamar (2002). It overwrites x.

    If the MAD is zero, the mean absolute deviation replaces it, scaled to agree at the normal.
    """
    cdef Loss bisquare = Loss(BISQUARE, 4.5, 0, 0)
    cdef double centre = subtract_median(x, n), initial = compute_raw_mad(x, n, work)
    cdef double* weights = allocate(&work, n)
    if initial == 0:
        initial = 0.6745 * sqrt(M_PI / 2) * 2 * simd.sum_check_loss(x, NULL, n, 0.5) / n
    if initial == 0:
        return MarginalEstimate(centre, 0)
    simd.affine_clip(x, 1, n, 0, 1 / initial, 10, x)  # beyond 7.5, only the sign matters
    simd.evaluate_loss(&bisquare, WEIGHT, x, n, 1, weights)
    cdef double shift = simd.dot(x, weights, n) / simd.sum_values(weights, NULL, n)
    simd.affine_clip(x, 1, n, shift, 1, 3, x)
    return MarginalEstimate(
        centre + initial * shift, initial * sqrt(simd.dot(x, x, n) / (n * TAU_NORMAL_MEAN))
    )


cdef MarginalEstimate estimate_univariate_mcd(
    const double* sorted_x, Py_ssize_t n, Py_ssize_t h, Workspace work
) noexcept nogil:
    """The exact MCD of sorted values, reweighted, for h > n / 2.

    Every run of h values holds the median, so sums accumulate outward from it, and an outlier
    cannot cancel the digits of a run that excludes it.
    """
    cdef Py_ssize_t i, first, best = 0, middle = n - h
    cdef double centre = sorted_x[middle], total = 0, squares = 0, deviation, excess
    cdef double* lower_sums = allocate(&work, middle + 1)
    cdef double* lower_squares = allocate(&work, middle + 1)
    for i in range(middle, -1, -1):
        deviation = sorted_x[i] - centre
        total, squares = total + deviation, squares + deviation * deviation
        lower_sums[i], lower_squares[i] = total, squares
    cdef double[2] sums = [0, 0]
    cdef double min_excess = INFINITY, mean = 0
    simd.add_moments(sorted_x + middle, h - 1 - middle, centre, sums)
    for first in range(middle + 1):
        deviation = sorted_x[first + h - 1] - centre
        sums[0], sums[1] = sums[0] + deviation, sums[1] + deviation * deviation
        total = lower_sums[first] + sums[0]
        excess = lower_squares[first] + sums[1] - total / h * total
        if excess < min_excess:
            best, min_excess, mean = first, excess, total / h
    if not min_excess > 0:
        return MarginalEstimate(centre, 0)

    cdef double bound = REWEIGHTING_BOUND * sqrt(
        min_excess / (h - 1) / compute_central_variance(<double>h / n)
    )
    cdef Py_ssize_t end = n
    first, centre = 0, centre + mean
    while first < best and sorted_x[first] < centre - bound:
        first += 1
    while end > best + h and sorted_x[end - 1] > centre + bound:
        end -= 1
    sums[0] = sums[1] = 0
    simd.add_moments(sorted_x + first, end - first, centre, sums)
    mean = sums[0] / (end - first)
    return MarginalEstimate(
        centre + mean, sqrt((sums[1] - mean * sums[0]) / (end - first - 1) / REWEIGHTED_VARIANCE)
    )


cdef struct PairwiseTask:
    const double* variables
    Py_ssize_t k
    Py_ssize_t n
    double* out


cdef void compute_pairwise_row(const void* context, Py_ssize_t j, Workspace work) noexcept nogil:
    cdef const PairwiseTask* task = <const PairwiseTask*>context
    cdef Py_ssize_t i, other, n = task.n
    cdef double* sums = allocate(&work, n)
    cdef double* differences = allocate(&work, n)
    cdef const double* x = task.variables + j * n
    cdef const double* y
    cdef double sum_scale, difference_scale
    task.out[j * task.k + j] = 1
    for other in range(j):
        if is_cancelled(work):
            return
        y = task.variables + other * n
        for i in range(n):
            sums[i], differences[i] = x[i] + y[i], x[i] - y[i]
        sum_scale = estimate_tau(sums, n, work).scale
        difference_scale = estimate_tau(differences, n, work).scale
        task.out[j * task.k + other] = task.out[other * task.k + j] = (
            sum_scale * sum_scale - difference_scale * difference_scale
        ) / 4


cdef void compute_pairwise_covariances(
    const double* variables, Py_ssize_t k, Py_ssize_t n, double* out, Workspace work
) noexcept nogil:
    """Gnanadesikan and Kettenring's (tau(x + y)**2 - tau(x - y)**2) / 4 for each pair.

    `variables` has a row of n standardised values for each of k variables.
    """
    cdef PairwiseTask task = PairwiseTask(variables, k, n, out)
    for_each(compute_pairwise_row, &task, k, get_marginal_size(n), 50.0 * k * n, work)


cdef Py_ssize_t get_marginal_size(Py_ssize_t n) noexcept nogil:
    return 3 * n + 2 * PADDING_RESERVE
