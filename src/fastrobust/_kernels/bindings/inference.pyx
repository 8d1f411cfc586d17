"""Bindings for the covariances of one fit or of a batch, and for whitened designs."""

cimport numpy as cnp
from libc.math cimport NAN
from libc.string cimport memset

from fastrobust._kernels.bindings.arrays cimport (
    create_read_only_array, create_vector, get_data, get_step,
)
from fastrobust._kernels.bindings.methods cimport MethodConfig
from fastrobust._kernels.design.loading cimport (
    get_design_size, get_loading_size, load_predictors, load_response,
)
from fastrobust._kernels.design.model cimport OK, Design, Method, Status
from fastrobust._kernels.inference.basis cimport Basis, compute_distances, create_basis
from fastrobust._kernels.inference.request cimport (
    Clustering, CovarianceKind, CovarianceRequest, CovarianceResult, FitState, count_df_values,
)
from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.regression.descriptor cimport count_coefficients
from fastrobust._kernels.regression.linear cimport get_conditioning
from fastrobust._kernels.regression.standard_errors cimport (
    clear_covariance, compute_covariance, compute_input_transform, gather_input_rows,
    get_covariance_size,
)
from fastrobust._kernels.runtime.thread_context cimport ThreadContext
from fastrobust._kernels.runtime.workspace cimport (
    PADDING_RESERVE, Workspace, allocate, create_workspace, pad_length, unpoison_doubles,
)
from fastrobust._kernels.simd cimport loops as simd

from types import SimpleNamespace

import numpy as np

cnp.import_array()

# Fits on a leading axis, or one fit. `state` points at the first.
cdef struct FitStack:
    FitState state
    const double* scales
    const double* bandwidths

cdef struct CovarianceCall:
    const Method* method
    Data data
    Py_ssize_t x_step  # between the designs of two fits, or 0 if they share one
    Py_ssize_t weight_step
    Py_ssize_t count_step
    Py_ssize_t y_step
    Py_ssize_t count
    FitStack fits
    FitStack* initial
    CovarianceRequest request
    CovarianceResult out
    double* mean_slopes
    double* psi_variances
    Workspace work
    Status status


cdef Data describe_sample(sample) except *:
    cdef cnp.ndarray x = sample.x
    cdef int row_axis = x.ndim - 2
    return Data(
        x=get_data(x), row_step=get_step(x, row_axis), column_step=get_step(x, row_axis + 1),
        y=get_data(sample.y), weights=get_data(sample.weights), counts=get_data(sample.counts),
        n_rows=x.shape[row_axis], n_predictors=x.shape[row_axis + 1], intercept=sample.intercept,
        seed=0, start=NULL, offset=get_data(sample.link_offset), x_float32=NULL,
    )


cdef Py_ssize_t get_replicate_step(values, int shared_ndim) except? -1:
    """The doubles between the values of two replicates, or 0 if they share them."""
    return 0 if values is None or (<cnp.ndarray>values).ndim == shared_ndim else get_step(values, 0)


cdef FitStack describe_fits(fits, bint with_rows, double* scalars) except *:
    """`scalars` gets the scale and the bandwidth, if there is only one fit."""
    cdef FitStack stack
    memset(&stack, 0, sizeof(FitStack))
    stack.state.coef = get_data(fits.coef)
    if with_rows:
        stack.state.residuals = get_data(fits.residuals)
        stack.state.robust_weights = get_data(fits.robust_weights)
    if isinstance(fits.scale, float):
        scalars[0], scalars[1] = fits.scale, fits.bandwidth
        stack.scales, stack.bandwidths = scalars, scalars + 1
    else:
        stack.scales, stack.bandwidths = get_data(fits.scale), get_data(fits.bandwidth)
    return stack


cdef inline FitState get_fit(const FitStack* stack, const Data* data, Py_ssize_t b) noexcept nogil:
    cdef FitState fit = stack.state
    fit.coef += b * count_coefficients(data)
    fit.scale, fit.bandwidth = stack.scales[b], stack.bandwidths[b]
    if fit.residuals != NULL:
        fit.residuals += b * data.n_rows
        fit.robust_weights += b * data.n_rows
    return fit


cdef void run_call(void* argument, int _worker) noexcept nogil:
    cdef CovarianceCall* call = <CovarianceCall*>argument
    cdef Data data = call.data
    cdef Py_ssize_t b, j, p = count_coefficients(&data)
    cdef Py_ssize_t df_count = count_df_values(&call.request, p)
    cdef double* dependence = allocate(&call.work, p)
    cdef CovarianceResult out = call.out
    cdef Workspace work
    cdef Design design
    cdef FitState fit, initial
    cdef Status status, load_status = OK
    for b in range(call.count):
        data.x, data.y = call.data.x + b * call.x_step, call.data.y + b * call.y_step
        data.weights = call.data.weights + b * call.weight_step
        data.counts = call.data.counts + b * call.count_step
        fit = get_fit(&call.fits, &data, b)
        if call.initial != NULL:
            initial = get_fit(call.initial, &data, b)
        if b == 0 or call.x_step or call.weight_step or call.count_step:
            work = call.work
            load_status = load_predictors(
                &design, &data, get_conditioning(call.method), dependence, &work
            )
        status = load_status
        if status == OK and fit.residuals == NULL:
            status = load_response(&design, &data, work)
        if status == OK:
            call.status = compute_covariance(
                call.method, &design, &data, &fit, NULL if call.initial == NULL else &initial,
                &call.request, &out, work,
            )
            if call.status != OK:
                return
        else:  # the fit failed for the same reason
            clear_covariance(&out, p, NAN)
            for j in range(df_count):
                out.df[j] = NAN
        call.mean_slopes[b], call.psi_variances[b] = out.mean_slope, out.psi_variance
        out.factor, out.standard_errors = out.factor + p * p, out.standard_errors + p
        out.df += df_count


cdef cnp.ndarray create_output(Py_ssize_t count, int ndim, Py_ssize_t length):
    """Of shape (count, length, ...), without the first axis if count is -1."""
    cdef cnp.npy_intp shape[3]
    shape[0], shape[1], shape[2] = count, length, length
    return create_read_only_array(
        ndim + (count >= 0), &shape[count < 0], abs(count) * length * (length if ndim == 2 else 1)
    )


def estimate_covariance(
    MethodConfig config not None, sample, fits, initial, CovarianceKind kind, bint with_rows,
    ThreadContext thread_context, tuple clusterings=(), Py_ssize_t lags=0,
    cnp.ndarray contrasts=None, bint is_joint=False, bint with_psi=False,
):
    """`fits` and `initial` have the fields of a `Fit` or of a `Batch`; see inference/request.pxd.

    Each clustering is an array of codes and their count.
    """
    cdef double scalars[4]
    cdef double stack[8192]
    cdef FitStack initial_stack
    cdef CovarianceCall call
    cdef cnp.ndarray x = sample.x, y = sample.y
    cdef Py_ssize_t count = y.shape[0] if y.ndim == 2 else -1
    call.method, call.data, call.status = &config.method, describe_sample(sample), OK
    call.x_step, call.weight_step = get_replicate_step(x, 2), get_replicate_step(sample.weights, 1)
    call.count_step = get_replicate_step(sample.counts, 1)
    call.y_step, call.count = get_step(y, 0), abs(count)
    call.fits, call.initial = describe_fits(fits, with_rows, scalars), NULL
    if initial is not None:
        initial_stack, call.initial = describe_fits(initial, True, scalars + 2), &initial_stack
    call.request.kind, call.request.lags, call.request.is_joint = kind, lags, is_joint
    call.request.contrasts = get_data(contrasts)
    call.request.contrast_count = 0 if contrasts is None else contrasts.shape[0]
    call.request.clustering_count = len(clusterings)
    for k, (codes, cluster_count) in enumerate(clusterings):
        call.request.clusterings[k] = Clustering(<Py_ssize_t*>get_data(codes), cluster_count)

    cdef Py_ssize_t n = call.data.n_rows, p = count_coefficients(&call.data)
    result = SimpleNamespace()
    result.factor, result.stderr = create_output(count, 2, p), create_output(count, 1, p)
    result.df = create_output(count, 1, count_df_values(&call.request, p))
    result.mean_slope, result.psi_variance = create_output(count, 0, 1), create_output(count, 0, 1)
    result.psi = np.zeros(n) if with_psi else None
    call.out.factor, call.out.standard_errors = get_data(result.factor), get_data(result.stderr)
    call.out.df, call.out.psi = get_data(result.df), get_data(result.psi)
    call.mean_slopes, call.psi_variances = get_data(result.mean_slope), get_data(
        result.psi_variance
    )

    cdef Py_ssize_t size = get_design_size(&call.data) + p + PADDING_RESERVE + max(
        get_loading_size(&call.data), get_covariance_size(&call.data, &call.request)
    )
    cdef cnp.ndarray memory = create_vector(size) if size > 8192 else None
    cdef bint is_long = thread_context is None and 1.0 * call.count * n * (p * p + 50) > 2e8
    if is_long:
        thread_context = ThreadContext(1)
    call.work = create_workspace(
        &stack[0] if memory is None else get_data(memory), size,
        NULL if thread_context is None else &thread_context.runtime,
    )
    if is_long:
        thread_context.run(run_call, &call, True)
    else:
        with nogil:
            run_call(&call, 0)
    unpoison_doubles(stack, 8192)
    result.status = <int>call.status
    return result


def whiten_design(MethodConfig config not None, sample, cnp.ndarray weights, bint with_design):
    """Returns T with T @ T.T = inv(X'WX), each row's x' inv(X'WX) x, and perhaps X @ T.

    X has the rows with weight, times the roots of their precisions. W holds the frequencies times
    `weights`, of which there is one for each input row. The results are NaN if X'WX is singular.
    """
    cdef Data data = describe_sample(sample)
    cdef Py_ssize_t n = data.n_rows, p = count_coefficients(&data)
    cdef Py_ssize_t size = (
        get_design_size(&data) + get_loading_size(&data) + p * p + 2 * PADDING_RESERVE
    )
    memory = create_vector(size)
    cdef Workspace work = create_workspace(get_data(memory), size, NULL)
    cdef double* dependence = allocate(&work, p)
    cdef Design design
    cdef Basis basis
    cdef Status status = load_predictors(
        &design, &data, get_conditioning(&config.method), dependence, &work
    )
    n = design.matrix.n_rows
    cdef const double* row_weights = NULL
    if status == OK and weights is not None:
        row_weights = gather_input_rows(&design, get_data(weights), &work)
    if status != OK or not create_basis(&basis, &design.matrix, row_weights, &work):
        return np.full((p, p), NAN), np.full(n, NAN), np.full((n, p), NAN) if with_design else None

    transform, distances = np.empty((p, p)), np.empty(pad_length(n))
    compute_input_transform(&design, &data, &basis, 1, get_data(transform), work)
    compute_distances(&basis, get_data(distances), work)
    if not with_design:
        return transform.T, distances[:n], None
    columns = np.empty((p, pad_length(n)))
    cdef Matrix whitened = design.matrix
    whitened.values, whitened.stride = get_data(columns), pad_length(n)
    simd.solve_upper_right(&design.matrix, p, basis.factor, p + 1, &whitened)
    return transform.T, distances[:n], columns[:, :n].T
