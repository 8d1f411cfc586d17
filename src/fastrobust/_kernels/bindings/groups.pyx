"""Bindings for fits to segments, which are ranges of rows: groups and rolling windows."""

cimport cython
cimport numpy as cnp
from libc.math cimport NAN, fabs
from libc.stdint cimport int8_t, uint64_t
from libc.string cimport memset

from fastrobust._kernels.bindings.arrays cimport create_vector, get_data
from fastrobust._kernels.bindings.inference cimport describe_sample
from fastrobust._kernels.bindings.methods cimport MethodConfig
from fastrobust._kernels.bindings.replicates cimport (
    Results, add_field, allocate_results, get_output, record_fit,
)
from fastrobust._kernels.design.loading cimport get_design_size, load_predictors
from fastrobust._kernels.design.model cimport (
    COLLINEAR, NOT_CONVERGED, OK, TOO_FEW_ROWS, Data, Design, Fit, Method, Status,
)
from fastrobust._kernels.inference.request cimport (
    CovarianceKind, CovarianceRequest, CovarianceResult, FitState,
)
from fastrobust._kernels.regression.descriptor cimport count_coefficients
from fastrobust._kernels.regression.linear cimport fit_response, get_conditioning, get_linear_size
from fastrobust._kernels.regression.standard_errors cimport compute_covariance, get_covariance_size
from fastrobust._kernels.runtime.thread_context cimport ThreadContext
from fastrobust._kernels.runtime.workspace cimport Workspace, create_workspace, is_cancelled

import numpy as np

cnp.import_array()


def sort_by_code(const Py_ssize_t[::1] codes, Py_ssize_t group_count):
    """A stable counting sort of the rows whose code is not -1.

    Returns their indices, or None if they are all the rows in order; and each code's offset.
    """
    offsets = np.zeros(group_count + 2, np.intp)
    cdef Py_ssize_t[::1] cursors = offsets
    cdef Py_ssize_t i, previous = 0
    cdef bint is_sorted = True
    for i in range(codes.shape[0]):
        cursors[codes[i] + 2] += codes[i] >= 0
        is_sorted &= codes[i] >= previous
        previous = codes[i]
    np.cumsum(offsets, out=offsets)
    if is_sorted:
        return None, offsets[1:]
    order = np.empty(cursors[group_count + 1], np.intp)
    cdef Py_ssize_t[::1] rows = order
    for i in range(codes.shape[0]):
        if codes[i] >= 0:
            rows[cursors[codes[i] + 1]] = i
            cursors[codes[i] + 1] += 1
    return order, offsets[:group_count + 1]


cdef inline Data slice_rows(Data data, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    data.x, data.y, data.n_rows = data.x + start * data.row_step, data.y + start, stop - start
    if data.weights != NULL:
        data.weights += start
    if data.counts != NULL:
        data.counts += start
    if data.offset != NULL:
        data.offset += start
    return data


cdef inline bint has_weight(const Data* data, Py_ssize_t i) noexcept nogil:
    return (data.weights == NULL or data.weights[i] > 0) and (
        data.counts == NULL or data.counts[i] > 0
    )


cdef bint is_zero_column(const Data* data, Py_ssize_t j) noexcept nogil:
    cdef const double* x = data.x + (j - data.intercept) * data.column_step
    cdef Py_ssize_t i
    for i in range(data.n_rows):
        if x[i * data.row_step] != 0 and has_weight(data, i):
            return False
    return True


cdef Data copy_columns(
    const Data* source, const Py_ssize_t* indices, Py_ssize_t count, double* x
) noexcept nogil:
    """The same rows with only the coefficients at `indices`, which ascend. `x` gets the columns."""
    cdef Data data = source[0]
    cdef const double* column
    cdef Py_ssize_t i, j, n = data.n_rows
    data.intercept = source.intercept and indices[0] == 0
    data.x, data.row_step, data.column_step, data.n_predictors = x, 1, n, count - data.intercept
    for j in range(data.n_predictors):
        column = source.x + (indices[j + data.intercept] - source.intercept) * source.column_step
        for i in range(n):
            x[j * n + i] = column[i * source.row_step]
    return data


cdef bint is_ill_conditioned(const Design* design) noexcept nogil:
    """A necessary condition for columns that are collinear to the precision of float32."""
    cdef Py_ssize_t j
    for j in range(design.p):
        if fabs(design.centre[j]) > 1e4 * fabs(design.unit[j]):
            return True
    return design.preconditioner != NULL


cdef inline void set_row_outputs(Fit* fit, double* rows, Py_ssize_t stride) noexcept nogil:
    fit.fitted, fit.residuals, fit.robust_weights = rows, rows + stride, rows + 2 * stride


cdef inline FitState get_state(const Fit* fit) noexcept nogil:
    return FitState(
        coef=fit.coef, scale=fit.scale, bandwidth=fit.bandwidth, residuals=fit.residuals,
        robust_weights=fit.robust_weights,
    )


@cython.final
cdef class SegmentFitter:
    """Fits one segment after another, each with its standard errors.

    `is_level` marks the coefficients of factor levels, which a segment may be unable to estimate.
    `with_initial` is for a method whose covariance needs its first stage.
    """

    cdef Method method
    cdef Data all_rows
    cdef CovarianceRequest request
    cdef bint with_initial
    cdef const int8_t* is_level  # or NULL
    cdef Workspace empty_work
    cdef object memory
    cdef list borrowed
    # The current segment. `data` and `design` have only the coefficients at `kept`.
    cdef Data data
    cdef Design design
    cdef Workspace work  # what is left after the design
    cdef Py_ssize_t* kept
    cdef int8_t* is_estimable
    # Scratch.
    cdef Py_ssize_t* involved
    cdef double* dependence
    cdef double* columns
    cdef double* probe_counts

    def __init__(
        self, MethodConfig config not None, sample, uint64_t seed, CovarianceKind kind,
        bint with_initial, cnp.ndarray is_level, ThreadContext thread_context,
    ):
        self.method, self.all_rows = config.method, describe_sample(sample)
        self.all_rows.seed, self.request.kind, self.with_initial = seed, kind, with_initial
        self.is_level = <int8_t*>get_data(is_level)
        self.empty_work.runtime = NULL if thread_context is None else &thread_context.runtime
        self.borrowed = [sample, is_level, thread_context]

    cdef double* allocate_buffer(self, Py_ssize_t size) except NULL:
        buffer = create_vector(size + 1)
        self.borrowed.append(buffer)
        return get_data(buffer)

    cdef int load_design(self, const Data* data) except -1 nogil:
        """Returns a Status. A workspace size need not be monotonic in n or p, so it grows here."""
        cdef Py_ssize_t size = max(
            get_linear_size(&self.method, data, 1),
            get_design_size(data) + get_covariance_size(data, &self.request),
        )
        if size > self.empty_work.end - self.empty_work.free:
            with gil:
                size += size // 8
                self.memory = None
                self.memory = create_vector(size)
                self.empty_work = create_workspace(
                    get_data(self.memory), size, self.empty_work.runtime
                )
        self.work = self.empty_work
        return load_predictors(
            &self.design, data, get_conditioning(&self.method), self.dependence, &self.work
        )

    cdef int probe_rank(
        self, const Data* segment, const Py_ssize_t* indices, Py_ssize_t count
    ) except -1 nogil:
        """Load some columns with the rows repeated, if there are too few to load otherwise."""
        cdef Data data = copy_columns(segment, indices, count, self.columns)
        cdef Py_ssize_t i, row_count = 0
        for i in range(data.n_rows):
            row_count += has_weight(segment, i)
        cdef Py_ssize_t repeat_count = count // max(row_count, 1) + 1
        for i in range(data.n_rows):
            self.probe_counts[i] = has_weight(segment, i) * repeat_count
        data.counts = self.probe_counts
        return self.load_design(&data)

    cdef Py_ssize_t drop_aliased_levels(
        self, const Data* segment, Py_ssize_t count
    ) except -1 nogil:
        """Remove from `kept` each level that depends on earlier columns. Returns the new count.

        A coefficient is estimable only if it takes part in no dependence. So without the reference
        level, the intercept and the contrasts are not.
        """
        cdef Py_ssize_t j, last, constant, involved_count
        while count > 1 and self.probe_rank(segment, self.kept, count) == COLLINEAR:
            last, involved_count, constant = -1, 0, self.design.intercept_index
            for j in range(count):
                if self.dependence[j] and j != constant:
                    last, self.involved[involved_count] = j, self.kept[j]
                    self.is_estimable[self.kept[j]] = False
                    involved_count += 1
            if last < 0 or not self.is_level[self.kept[last]]:
                break
            # The columns were centred, which hides whether the constant takes part.
            if constant >= 0 and self.probe_rank(segment, self.involved, involved_count) == OK:
                self.is_estimable[self.kept[constant]] = False
            count -= 1
            for j in range(last, count):
                self.kept[j] = self.kept[j + 1]
        return count

    cdef int load_segment(self, const Data* segment) except -1 nogil:
        """Load the predictors, without the levels that the segment lacks. Returns a Status."""
        cdef Py_ssize_t j, count = 0, p = count_coefficients(segment)
        for j in range(p):
            self.kept[count] = j
            self.is_estimable[j] = not (
                self.is_level != NULL and self.is_level[j] and is_zero_column(segment, j)
            )
            count += self.is_estimable[j]
        self.data = segment[0]
        if 0 < count < p:
            self.data = copy_columns(segment, self.kept, count, self.columns)
        cdef int status = self.load_design(&self.data)
        if self.is_level == NULL or count == 0 or (status != COLLINEAR and status != TOO_FEW_ROWS):
            return status
        count = self.drop_aliased_levels(segment, count)
        self.data = copy_columns(segment, self.kept, count, self.columns)
        return self.load_design(&self.data)

    cdef Status fit_segment(self, Fit* fit, Fit* initial, const double* start) noexcept nogil:
        """A warm start is discarded unless it reaches an optimum that is the only one."""
        cdef Status status
        if start != NULL:
            self.data.start = start
            status = fit_response(&self.method, &self.design, &self.data, fit, initial, self.work)
            if status == OK and not (fit.non_unique or fit.exact_fit):
                return OK
        self.data.start = NULL
        return fit_response(&self.method, &self.design, &self.data, fit, initial, self.work)

    cdef void expand_coefficients(self, double* values, Py_ssize_t p) noexcept nogil:
        """Move the values of the kept coefficients to their indices among all p."""
        cdef Py_ssize_t j, k = self.design.p - 1
        for j in range(p - 1, -1, -1):
            values[j] = values[k] if self.is_estimable[j] else NAN
            k -= k > 0 and self.kept[k] == j

    def fit_segments(
        self, const Py_ssize_t[::1] starts, const Py_ssize_t[::1] stops,
        const Py_ssize_t[::1] lags, Py_ssize_t restart_period, bint with_rows,
    ):
        """Fit rows starts[b] to stops[b], for each b, and return the fields of the fits.

        Fit b starts from fit b - 1, unless b is a multiple of `restart_period`. Negative `lags`
        leave the standard errors NaN. `with_rows` requires disjoint segments.
        """
        cdef Py_ssize_t b, j, count = starts.shape[0], p = count_coefficients(&self.all_rows)
        cdef Py_ssize_t n = 0
        for b in range(count):
            n = max(n, stops[b] - starts[b])
        cdef Results out
        fields = allocate_results(&out, count, 0, p, False)
        cdef double* stderr = <double*>add_field(fields, "stderr", (count, p), float)
        cdef double* df = <double*>add_field(fields, "df", (count, p), float)
        cdef int8_t* errors = <int8_t*>add_field(fields, "covariance_status", count, np.int8)
        cdef int8_t* flags = <int8_t*>add_field(fields, "is_ill_conditioned", count, bool)
        cdef Py_ssize_t stride = self.all_rows.n_rows if with_rows else n
        cdef double* rows = <double*>add_field(fields, "rows", (3, stride), float)

        self.kept = <Py_ssize_t*>self.allocate_buffer(p)
        self.involved = <Py_ssize_t*>self.allocate_buffer(p)
        self.is_estimable = <int8_t*>self.allocate_buffer(p)
        self.dependence = self.allocate_buffer(p)
        if self.is_level != NULL:
            self.columns, self.probe_counts = self.allocate_buffer(n * p), self.allocate_buffer(n)
        cdef Fit fit, initial
        memset(&initial, 0, sizeof(Fit))
        if self.with_initial:
            initial.coef = self.allocate_buffer(p)
            set_row_outputs(&initial, self.allocate_buffer(3 * n), n)
        cdef CovarianceResult covariance
        covariance.factor, covariance.psi = self.allocate_buffer(p * p), NULL
        cdef FitState state, initial_state
        cdef Data segment
        cdef Status status
        cdef bint is_warm = False

        with nogil:
            for b in range(count):
                if is_cancelled(self.empty_work):
                    break
                segment = slice_rows(self.all_rows, starts[b], stops[b])
                fit, out.n = get_output(&out, b, True), segment.n_rows
                set_row_outputs(&fit, rows + (starts[b] if with_rows else 0), stride)
                covariance.standard_errors, covariance.df = stderr + b * p, df + b * p
                status = <Status>self.load_segment(&segment)
                flags[b], errors[b] = status == OK and is_ill_conditioned(&self.design), OK
                if status == OK:
                    is_warm &= b % restart_period != 0 and self.design.p == p
                    status = self.fit_segment(
                        &fit, &initial if self.with_initial else NULL,
                        fit.coef - p if is_warm else NULL,
                    )
                is_warm = status == OK and self.design.p == p
                record_fit(&out, b, &fit, status)
                for j in range(p):
                    covariance.standard_errors[j] = covariance.df[j] = NAN
                if status > NOT_CONVERGED:
                    continue
                if lags[b] >= 0:
                    state, initial_state = get_state(&fit), get_state(&initial)
                    self.request.lags = lags[b]
                    errors[b] = compute_covariance(
                        &self.method, &self.design, &self.data, &state,
                        &initial_state if self.with_initial else NULL, &self.request, &covariance,
                        self.work,
                    )
                if self.design.p < p:
                    self.expand_coefficients(fit.coef, p)
                    self.expand_coefficients(covariance.standard_errors, p)
                    self.expand_coefficients(covariance.df, p)
        return fields
