"""Python bindings for the robust covariance kernels.

`samples` is a finite array of shape (n_samples, n, k), in any layout.
"""

cimport numpy as cnp
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from fastrobust._kernels.bindings.arrays cimport create_vector, get_data, get_step
from fastrobust._kernels.covariance.leverage cimport (
    compute_leverage_weights, get_leverage_weights_size,
)
from fastrobust._kernels.covariance.marginal cimport (
    MarginalEstimate, compute_pairwise_covariances, estimate_tau, estimate_univariate_mcd,
    get_marginal_size,
)
from fastrobust._kernels.covariance.moments cimport StridedMatrix, compute_moments, get_moments_size
from fastrobust._kernels.covariance.reweighting cimport find_best_subset, get_best_subset_size
from fastrobust._kernels.design.loading cimport get_design_size, get_loading_size, load_predictors
from fastrobust._kernels.design.model cimport OK, ROBUST_CONDITIONING, Data, Design
from fastrobust._kernels.runtime.thread_context cimport ThreadContext
from fastrobust._kernels.runtime.workspace cimport (
    PADDING_RESERVE, Workspace, allocate, create_workspace, is_cancelled,
)

import numpy as np

cnp.import_array()

cdef struct SearchTask:
    Data data  # the first sample
    Py_ssize_t n_samples
    Py_ssize_t sample_step
    bint by_volume
    double h
    double* support
    double* weights
    Workspace work


cdef void search_sample(const SearchTask* task, Py_ssize_t index, Workspace work) noexcept nogil:
    cdef Data data = task.data
    cdef Py_ssize_t i, n = data.n_rows
    cdef double* support = task.support + index * n
    cdef double* weights = task.weights + index * n
    data.x += index * task.sample_step
    if find_best_subset(&data, task.by_volume, task.h, support, weights, work) != OK:
        for i in range(n):
            support[i] = weights[i] = 1


cdef void run_searches(void* argument, int worker) noexcept nogil:
    cdef SearchTask* task = <SearchTask*>argument
    cdef Py_ssize_t index
    for index in range(task.n_samples):
        if not is_cancelled(task.work):
            search_sample(task, index, task.work)


def find_ellipsoids(
    cnp.ndarray samples not None, bint by_volume, double h, uint64_t seed, int workers
):
    """For each sample, the h rows covered (as 0 or 1), and the weights that give the shape.

    n must exceed k + 1. All n rows are returned for a sample whose columns are collinear.
    """
    cdef Py_ssize_t n_samples = samples.shape[0], n = samples.shape[1], q = samples.shape[2] + 1
    cdef SearchTask task
    cdef ThreadContext context = ThreadContext(workers)
    support, weights = create_vector(n_samples * n), create_vector(n_samples * n)
    task.data = Data(
        get_data(samples), get_step(samples, 1), get_step(samples, 2), NULL, NULL, NULL, n, q - 1,
        True, seed, NULL, NULL, NULL,
    )
    task.n_samples, task.sample_step = n_samples, get_step(samples, 0)
    task.by_volume, task.h = by_volume, h
    task.support, task.weights = get_data(support), get_data(weights)
    cdef Py_ssize_t size = get_best_subset_size(&task.data, workers)
    memory = create_vector(size)
    task.work = create_workspace(get_data(memory), size, &context.runtime)
    context.run(run_searches, &task, (n + 5000.0) * q * q > 2e6)
    return support.reshape(n_samples, n), weights.reshape(n_samples, n)


cdef struct LeverageTask:
    Data data
    const double* row_weights
    double* weights
    Workspace work


cdef void run_leverage_task(void* argument, int _worker) noexcept nogil:
    cdef LeverageTask* task = <LeverageTask*>argument
    cdef Workspace work = task.work
    cdef Design design
    cdef double* dependence = allocate(&work, task.data.n_predictors + 1)
    if load_predictors(&design, &task.data, ROBUST_CONDITIONING, dependence, &work) == OK:
        compute_leverage_weights(&design, task.row_weights, task.weights, work)


def compute_gm_weights(
    cnp.ndarray x not None, cnp.ndarray weights, cnp.ndarray counts, bint intercept,
    cnp.ndarray row_weights not None,
):
    """The leverage weights for a design of full rank.

    `weights` and `counts` are positive or None. `row_weights` include the counts.
    """
    cdef Py_ssize_t n = x.shape[0], k = x.shape[1]
    cdef LeverageTask task
    cdef ThreadContext context = ThreadContext(1)
    leverage_weights = np.ones(n)
    task.data = Data(
        x=get_data(x), row_step=get_step(x, 0), column_step=get_step(x, 1), y=NULL,
        weights=get_data(weights), counts=get_data(counts), n_rows=n, n_predictors=k,
        intercept=intercept, seed=0, start=NULL, offset=NULL, x_float32=NULL,
    )
    task.row_weights, task.weights = get_data(row_weights), get_data(leverage_weights)
    cdef Py_ssize_t size = k + PADDING_RESERVE + get_design_size(&task.data) + max(
        get_loading_size(&task.data), get_leverage_weights_size(n, k + 1)
    )
    memory = create_vector(size)
    task.work = create_workspace(get_data(memory), size, &context.runtime)
    context.run(run_leverage_task, &task, n * k * k > 1e6)
    return leverage_weights


cdef struct MomentsTask:
    StridedMatrix x  # the first sample
    Py_ssize_t n_samples
    Py_ssize_t sample_step
    const double* weights
    double* locations
    double* factors
    double* distances
    double* is_well_conditioned
    Workspace work


cdef void run_moments(void* argument, int worker) noexcept nogil:
    cdef MomentsTask* task = <MomentsTask*>argument
    cdef StridedMatrix x = task.x
    cdef Py_ssize_t b, n = x.n_rows, k = x.n_columns
    for b in range(task.n_samples):
        x.values = task.x.values + b * task.sample_step
        task.is_well_conditioned[b] = compute_moments(
            &x, task.weights + b * n, task.locations + b * k, task.factors + b * k * k,
            task.distances + b * n, task.work,
        )


def compute_weighted_moments(cnp.ndarray samples not None, const double[:, ::1] weights):
    """The results of `compute_moments`, with a leading axis for the samples."""
    cdef Py_ssize_t count = samples.shape[0], n = samples.shape[1], k = samples.shape[2]
    cdef Py_ssize_t size = get_moments_size(n, k)
    cdef ThreadContext context = ThreadContext(1)
    locations, factors = create_vector(count * k), create_vector(count * k * k)
    distances, flags, memory = create_vector(count * n), create_vector(count), create_vector(size)
    cdef MomentsTask task = MomentsTask(
        StridedMatrix(get_data(samples), n, k, get_step(samples, 1), get_step(samples, 2)), count,
        get_step(samples, 0), &weights[0, 0], get_data(locations), get_data(factors),
        get_data(distances), get_data(flags),
        create_workspace(get_data(memory), size, &context.runtime),
    )
    context.run(run_moments, &task, 1.0 * n * k * (k + 10) > 1e8)
    return (
        locations.reshape(count, k), factors.reshape(count, k, k), distances.reshape(count, n),
        flags > 0,
    )


def estimate_tau_rows(const double[:, ::1] x):
    """The tau location and scale of each row, as an array of shape (2, n_rows)."""
    cdef Py_ssize_t j, n_rows = x.shape[0], n = x.shape[1], size = get_marginal_size(n)
    results, memory = create_vector(2 * n_rows), create_vector(size)
    cdef double* out = get_data(results)
    cdef Workspace work = create_workspace(get_data(memory), size, NULL)
    cdef double* copy = allocate(&work, n)
    cdef MarginalEstimate estimate
    with nogil:
        for j in range(n_rows):
            memcpy(copy, &x[j, 0], n * sizeof(double))
            estimate = estimate_tau(copy, n, work)
            out[j], out[n_rows + j] = estimate.location, estimate.scale
    return results.reshape(2, n_rows)


def estimate_mcd_rows(const double[:, ::1] sorted_x, Py_ssize_t h):
    """The univariate MCD location and scale of each sorted row, with shape (2, n_rows)."""
    cdef Py_ssize_t j, n_rows = sorted_x.shape[0], n = sorted_x.shape[1]
    cdef Py_ssize_t size = get_marginal_size(n)
    results, memory = create_vector(2 * n_rows), create_vector(size)
    cdef double* out = get_data(results)
    cdef Workspace work = create_workspace(get_data(memory), size, NULL)
    cdef MarginalEstimate estimate
    with nogil:
        for j in range(n_rows):
            estimate = estimate_univariate_mcd(&sorted_x[j, 0], n, h, work)
            out[j], out[n_rows + j] = estimate.location, estimate.scale
    return results.reshape(2, n_rows)


cdef struct PairwiseCovarianceTask:
    const double* variables
    Py_ssize_t k
    Py_ssize_t n
    double* out
    Workspace work


cdef void run_pairwise(void* argument, int worker) noexcept nogil:
    cdef PairwiseCovarianceTask* task = <PairwiseCovarianceTask*>argument
    compute_pairwise_covariances(task.variables, task.k, task.n, task.out, task.work)


def compute_pairwise_matrix(const double[:, ::1] variables, int workers):
    """The Gnanadesikan-Kettenring matrix of standardised variables, one in each row."""
    cdef Py_ssize_t k = variables.shape[0], n = variables.shape[1]
    cdef Py_ssize_t size = min(workers, k) * (get_marginal_size(n) + PADDING_RESERVE)
    cdef ThreadContext context = ThreadContext(workers)
    results, memory = create_vector(k * k), create_vector(size)
    cdef PairwiseCovarianceTask task = PairwiseCovarianceTask(
        &variables[0, 0], k, n, get_data(results),
        create_workspace(get_data(memory), size, &context.runtime),
    )
    context.run(run_pairwise, &task, 1.0 * n * k * k > 2e6)
    return results.reshape(k, k)
