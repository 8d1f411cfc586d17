"""Bindings for many linear fits of one size: batches and bootstrap replicates."""

cimport numpy as cnp
from libc.math cimport NAN
from libc.stdint cimport int8_t, int32_t, uint64_t
from libc.string cimport memset

from fastrobust._kernels.bindings.arrays cimport create_vector, get_data, get_step
from fastrobust._kernels.bindings.inference cimport get_replicate_step
from fastrobust._kernels.bindings.methods cimport MethodConfig
from fastrobust._kernels.design.loading cimport (
    convert_from_input_units, convert_to_input_units, load_predictors, load_response,
)
from fastrobust._kernels.design.model cimport (
    FIXED, NOT_CONVERGED, NOT_FINITE, OK, QUANTILE, THEIL_SEN, TOO_FEW_ROWS, Data, Design, Method,
)
from fastrobust._kernels.primitives.matrix cimport allocate_vector
from fastrobust._kernels.regression.linear cimport (
    fit_linear, fit_loaded, fit_response, get_conditioning, get_linear_size,
)
from fastrobust._kernels.regression.resample cimport (
    Clusters, ResponseModel, build_resample, draw_pairs, draw_response, get_pairs_size,
)
from fastrobust._kernels.runtime.random cimport create_substream
from fastrobust._kernels.runtime.thread_context cimport ThreadContext
from fastrobust._kernels.runtime.workspace cimport (
    PADDING_RESERVE, Workspace, allocate, create_workspace, is_cancelled,
)
from fastrobust._kernels.simd cimport loops as simd

import numpy as np

cnp.import_array()


cdef void* add_field(dict fields, str name, shape, dtype) except? NULL:
    fields[name] = np.empty(shape, dtype)
    return cnp.PyArray_DATA(fields[name])


cdef dict allocate_results(
    Results* out, Py_ssize_t count, Py_ssize_t n, Py_ssize_t p, bint with_rows
):
    cdef dict fields = {}
    out.n, out.p, out.fitted, out.residuals, out.robust_weights = n, p, NULL, NULL, NULL
    out.coef = <double*>add_field(fields, "coef", (count, p), float)
    out.scale = <double*>add_field(fields, "scale", count, float)
    out.objective = <double*>add_field(fields, "objective", count, float)
    out.bandwidth = <double*>add_field(fields, "bandwidth", count, float)
    out.n_iter = <int32_t*>add_field(fields, "n_iter", count, np.int32)
    out.status = <int8_t*>add_field(fields, "status", count, np.int8)
    out.exact_fit = <int8_t*>add_field(fields, "exact_fit", count, bool)
    out.non_unique = <int8_t*>add_field(fields, "non_unique", count, bool)
    if with_rows:
        out.fitted = <double*>add_field(fields, "fitted", (count, n), float)
        out.residuals = <double*>add_field(fields, "residuals", (count, n), float)
        out.robust_weights = <double*>add_field(fields, "robust_weights", (count, n), float)
    return fields


cdef Fit get_output(const Results* out, Py_ssize_t b, bint check_uniqueness) noexcept nogil:
    cdef Fit fit
    memset(&fit, 0, sizeof(Fit))
    fit.coef, fit.check_uniqueness = out.coef + b * out.p, check_uniqueness
    if out.residuals != NULL:
        fit.fitted, fit.residuals = out.fitted + b * out.n, out.residuals + b * out.n
        fit.robust_weights = out.robust_weights + b * out.n
    return fit


cdef void record_fit(Results* out, Py_ssize_t b, Fit* fit, Status status) noexcept nogil:
    cdef Py_ssize_t i
    if status > NOT_CONVERGED:
        fit.scale = fit.objective = fit.bandwidth = NAN
        fit.n_iter = fit.exact_fit = fit.non_unique = 0
        for i in range(out.p):
            fit.coef[i] = NAN
        for i in range(0 if fit.residuals == NULL else out.n):
            fit.fitted[i] = fit.residuals[i] = fit.robust_weights[i] = NAN
    out.scale[b], out.objective[b], out.n_iter[b] = fit.scale, fit.objective, fit.n_iter
    out.bandwidth[b] = fit.bandwidth
    out.status[b], out.exact_fit[b], out.non_unique[b] = status, fit.exact_fit, fit.non_unique


cdef void report_factored_solution(const Design* design, Fit* fit, Workspace work) noexcept nogil:
    """Only the coefficients, from normal equations that are already factored."""
    cdef double* coef = allocate(&work, design.p)
    simd.read_solution(design.factor, design.p, coef)
    convert_to_input_units(design, coef, fit.coef)
    fit.scale = fit.objective = fit.bandwidth = NAN
    fit.n_iter = fit.exact_fit = fit.non_unique = 0


cdef class Replicates:
    """A method, a design and a workspace for repeated fits."""

    cdef Method method
    cdef Data data
    cdef Workspace work
    cdef Py_ssize_t x_step, weight_step, count_step  # between replicates, or 0 if shared
    cdef object borrowed

    def __init__(
        self, MethodConfig config not None, cnp.ndarray x not None, cnp.ndarray weights,
        cnp.ndarray counts, bint intercept, uint64_t seed, ThreadContext thread_context,
        bint resampling=False,
    ):
        """x, weights and counts are each shared, or have a leading axis of replicates."""
        cdef int rows = x.ndim - 2
        self.method, self.x_step = config.method, get_replicate_step(x, 2)
        self.weight_step = get_replicate_step(weights, 1)
        self.count_step = get_replicate_step(counts, 1)
        self.data = Data(
            get_data(x), get_step(x, rows), get_step(x, rows + 1), NULL, get_data(weights),
            get_data(counts), x.shape[rows], x.shape[rows + 1], intercept, seed, NULL, NULL, NULL,
        )
        cdef Py_ssize_t n = self.data.n_rows, p = self.data.n_predictors + intercept
        cdef Py_ssize_t b, size = 0
        cdef Data data = self.data
        for b in range(counts.shape[0] if self.count_step else 1):
            data.counts = self.data.counts + b * self.count_step
            size = max(size, get_linear_size(&self.method, &data, 1) + p + PADDING_RESERVE)
        if resampling:
            size += get_pairs_size(n, p) + 2 * n + get_resample_size(&self.method, &self.data)
        memory = create_vector(size)
        self.work = create_workspace(
            get_data(memory), size, NULL if thread_context is None else &thread_context.runtime
        )
        self.borrowed = memory, x, weights, counts, thread_context

    def fit_each(
        self, cnp.ndarray y not None, cnp.ndarray scales, cnp.ndarray starts, bint with_rows,
        bint with_initial,
    ):
        """Fit each row of y, perhaps at its own fixed scale and from its own start.

        Returns the fields of the fits, and those of their first stages or None.
        """
        cdef Py_ssize_t b, count = y.shape[0], p = self.data.n_predictors + self.data.intercept
        cdef Results out, out_initial
        fields = allocate_results(&out, count, self.data.n_rows, p, with_rows)
        first_stage = None
        if with_initial:
            first_stage = allocate_results(&out_initial, count, out.n, p, with_rows)
        cdef const double* responses = get_data(y)
        cdef const double* fixed = get_data(scales)
        cdef const double* first_coef = get_data(starts)
        cdef Py_ssize_t y_step = get_step(y, 0)
        cdef bint shared = not (self.x_step or self.weight_step or self.count_step)
        cdef Method method = self.method
        cdef Data data = self.data
        cdef Workspace work = self.work
        cdef double* start = allocate(&work, p)
        cdef Design design
        cdef Fit fit, initial
        cdef Fit* initial_output = &initial if with_initial else NULL
        cdef Status status, loaded = OK
        with nogil:
            if shared:
                loaded = load_predictors(&design, &data, get_conditioning(&method), start, &work)
            for b in range(count):
                if is_cancelled(work):
                    break
                fit, status, data.y = get_output(&out, b, True), loaded, responses + b * y_step
                if with_initial:
                    initial = get_output(&out_initial, b, False)
                if first_coef != NULL:
                    data.start = first_coef + b * p
                if fixed != NULL:
                    method.scale.rule, method.scale.constant = FIXED, fixed[b]
                    status = status if fixed[b] > 0 else NOT_FINITE
                if status == OK and shared:
                    status = fit_response(&method, &design, &data, &fit, initial_output, work)
                elif status == OK:
                    data.x = self.data.x + b * self.x_step
                    data.weights = self.data.weights + b * self.weight_step
                    data.counts = self.data.counts + b * self.count_step
                    status = fit_linear(&method, &data, &fit, initial_output, work)
                record_fit(&out, b, &fit, status)
                if with_initial:
                    record_fit(&out_initial, b, &initial, status)
        return fields, first_stage

    def resample_pairs(
        self, cnp.ndarray y not None, cnp.ndarray codes, Py_ssize_t n_clusters, double n_draws,
        cnp.ndarray start, cnp.ndarray tallied, uint64_t seed, Py_ssize_t first, Py_ssize_t count,
    ):
        """Fit resamples of the rows, all of which must have weight.

        The fields include "singular". With `tallied`, the fit is one least-squares step, and
        "tally" is each resample's sum of it.
        """
        cdef Py_ssize_t b, n = self.data.n_rows, p = self.data.n_predictors + self.data.intercept
        cdef Results out
        fields = allocate_results(&out, count, n, p, False)
        cdef int8_t* singular = <int8_t*>add_field(fields, "singular", count, bool)
        cdef double* tallies = <double*>add_field(fields, "tally", count, float)
        cdef const double* terms = get_data(tallied)
        cdef const double* input_start = get_data(start)
        cdef Clusters clusters = Clusters(<Py_ssize_t*>get_data(codes), n_clusters)
        cdef Data data = self.data
        cdef Workspace scratch, work = self.work
        cdef double* coef = allocate(&work, p)
        cdef double* copies = allocate_vector(&work, n)
        cdef bint as_counts = (
            self.method.estimator == QUANTILE or codes is not None or data.counts != NULL
            or n_draws != n
        )
        cdef Design design, resample
        cdef Fit fit
        cdef Status status
        data.y = get_data(y)
        with nogil:
            status = load_predictors(&design, &data, get_conditioning(&self.method), coef, &work)
            if status == OK:
                status = load_response(&design, &data, work)
        if status != OK and not is_cancelled(work):
            raise ValueError("The fit's own rows do not support a bootstrap of this kind.")
        with nogil:
            if input_start != NULL and status == OK:
                convert_from_input_units(&design, input_start, coef)
                design.start = coef
            data.y = NULL  # a resample's rows are not the caller's
            resample = design
            resample.factor = allocate(&work, (p + 1) * (p + 1))
            for b in range(count):
                if is_cancelled(work):
                    break
                scratch, fit = work, get_output(&out, b, False)
                singular[b] = draw_pairs(
                    &design.matrix, clusters, n_draws, create_substream(seed, first + b), copies,
                    resample.factor, work,
                )
                if terms != NULL:
                    tallies[b], status = simd.dot(copies, terms, n), OK
                    report_factored_solution(&resample, &fit, work)
                else:
                    build_resample(&scratch, &design, copies, as_counts or singular[b], &resample)
                    status = TOO_FEW_ROWS
                    if resample.matrix.total > p:
                        status = fit_loaded(&self.method, &resample, &data, &fit, NULL, scratch)
                record_fit(&out, b, &fit, status)
        return fields


cdef Py_ssize_t get_resample_size(const Method* method, const Data* data) noexcept nogil:
    """The extra doubles that a resample needs for its counts, or for more rows."""
    cdef Data resample = data[0]
    cdef double unread = 0
    if method.estimator == THEIL_SEN:
        return 8 * get_linear_size(method, data, 1)
    resample.counts = &unread
    return get_linear_size(method, &resample, 1) - get_linear_size(method, data, 1)


def draw_responses(
    cnp.ndarray base not None, cnp.ndarray spread not None, cnp.ndarray pool, tuple two_points,
    cnp.ndarray codes, Py_ssize_t n_clusters, uint64_t seed, Py_ssize_t first, Py_ssize_t count,
):
    """Rows of base + spread * draw, for the residual and the wild bootstrap."""
    cdef Py_ssize_t b, n = base.shape[0]
    cdef ResponseModel model = ResponseModel(
        get_data(base), get_data(spread), get_data(pool), 0 if pool is None else len(pool),
        two_points[0], two_points[1], two_points[2],
    )
    cdef Clusters clusters = Clusters(<Py_ssize_t*>get_data(codes), n_clusters)
    responses, memory = np.empty((count, n)), create_vector(n + PADDING_RESERVE)
    cdef double* y = get_data(responses)
    cdef Workspace work = create_workspace(get_data(memory), n + PADDING_RESERVE, NULL)
    with nogil:
        for b in range(count):
            draw_response(
                &model, clusters, n, create_substream(seed, first + b), y + b * n, work
            )
    return responses
