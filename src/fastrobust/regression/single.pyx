"""One fit, from checked data to its result. Python would take longer than a small fit does."""

cimport numpy as cnp
from cpython.object cimport PyTypeObject
from libc.stdint cimport uint64_t

from fastrobust._kernels.bindings.arrays cimport (
    copy_read_only, create_read_only_vector, create_vector, get_data, is_plain_float64,
    set_read_only,
)
from fastrobust._kernels.bindings.methods cimport MethodConfig
from fastrobust._kernels.design.model cimport NOT_CONVERGED, Data, Fit, Method, Status
from fastrobust._kernels.regression.linear cimport estimate_fit_seconds, fit_linear, get_linear_size
from fastrobust._kernels.runtime.thread_context cimport ThreadContext
from fastrobust._kernels.runtime.workspace cimport Workspace, create_workspace, unpoison_doubles

from dataclasses import fields, replace

import numpy as np

from fastrobust._utils.arrays import MAX_ROWS
from fastrobust._utils.options import draw_seed
from fastrobust._utils.parallel import count_workers
from fastrobust.regression.errors import check_enough_rows, raise_for_status, emit_fit_warnings
from fastrobust.regression.methods.base import Method as AnyMethod
from fastrobust.regression.methods.registry import METHODS
from fastrobust.regression.offset import add_offset
from fastrobust.regression.results.fit import Fit as Result
from fastrobust.regression.variance import resolve_kind
from fastrobust.regression.data import MAX_COLUMNS, RegressionData

cnp.import_array()

cdef extern from "Python.h":
    object PyType_GenericAlloc(PyTypeObject* kind, Py_ssize_t n_items)

cdef extern from *:
    """
    #define set_slot(slot, instance, value) Py_TYPE(slot)->tp_descr_set(slot, instance, value)
    """
    int set_slot(object slot, object instance, object value) except -1

# C variables, which unlike Python's globals need no looking up.
cdef Py_ssize_t max_rows = MAX_ROWS, max_columns = MAX_COLUMNS
cdef object default_result_type = Result
cdef PyTypeObject* sample_type = <PyTypeObject*>RegressionData
cdef dict methods = METHODS
# The descriptors of the slots. The dataclasses' own constructors take longer than a small fit.
cdef object method_slot = Result.method
cdef object coef_slot = Result.coef
cdef object scale_slot = Result.scale
cdef object fitted_slot = Result.fitted
cdef object residuals_slot = Result.residuals
cdef object robust_weights_slot = Result.robust_weights
cdef object objective_slot = Result.objective
cdef object bandwidth_slot = Result.bandwidth
cdef object converged_slot = Result.converged
cdef object n_iter_slot = Result.n_iter
cdef object exact_fit_slot = Result.exact_fit
cdef object non_unique_slot = Result.non_unique
cdef object initial_slot = Result.initial
cdef object sample_slot = Result._sample
cdef object seed_slot = Result._seed
cdef object x_slot = RegressionData.x
cdef object y_slot = RegressionData.y
cdef object intercept_slot = RegressionData.intercept
cdef object cov_slot = RegressionData.cov
cdef tuple optional_slots = tuple(
    getattr(RegressionData, field.name) for field in fields(RegressionData) if field.default is None
)

cdef struct Call:
    const Method* method
    Data data
    Fit fit
    Fit* initial
    Workspace work
    Status status


cdef void run_call(void* job, int worker) noexcept nogil:
    cdef Call* call = <Call*>job
    call.status = fit_linear(call.method, &call.data, &call.fit, call.initial, call.work)


cdef cnp.ndarray execute_call(Call* call, workers):
    """Returns the memory that it allocated, if any."""
    cdef double stack[4096]
    cdef double seconds = estimate_fit_seconds(call.method, &call.data)
    cdef ThreadContext thread_context = ThreadContext(
        count_workers(workers, seconds)
    ) if seconds > 0.004 else None
    cdef Py_ssize_t size = get_linear_size(
        call.method, &call.data, 1 if thread_context is None else thread_context.runtime.workers
    )
    cdef cnp.ndarray memory = create_vector(size) if size > 4096 else None
    call.work = create_workspace(
        &stack[0] if memory is None else get_data(memory), size,
        NULL if thread_context is None else &thread_context.runtime,
    )
    if thread_context is not None:
        thread_context.run(run_call, call, seconds > 0.05)
    elif seconds < 4e-6:  # too short for another thread to gain from the lock
        run_call(call, 0)
    else:
        with nogil:
            run_call(call, 0)
    if memory is None:
        unpoison_doubles(stack, 4096)
    return memory


cdef tuple attach_arrays(Fit* fit, Py_ssize_t n, Py_ssize_t p):
    coef, fitted = create_read_only_vector(p), create_read_only_vector(n)
    residuals, weights = create_read_only_vector(n), create_read_only_vector(n)
    fit.coef, fit.fitted, fit.residuals = get_data(coef), get_data(fitted), get_data(residuals)
    fit.robust_weights, fit.check_uniqueness = get_data(weights), True
    return coef, fitted, residuals, weights


cdef object create_result(const Fit* fit, tuple arrays, sample, method, seed, initial):
    coef, fitted, residuals, weights = arrays
    result_type = method._result_type or default_result_type
    result = PyType_GenericAlloc(<PyTypeObject*>result_type, 0)
    set_slot(method_slot, result, method)
    set_slot(coef_slot, result, coef)
    set_slot(scale_slot, result, fit.scale)
    set_slot(fitted_slot, result, fitted)
    set_slot(residuals_slot, result, residuals)
    set_slot(robust_weights_slot, result, weights)
    set_slot(objective_slot, result, fit.objective)
    set_slot(bandwidth_slot, result, fit.bandwidth)
    set_slot(converged_slot, result, fit.converged)
    set_slot(n_iter_slot, result, fit.n_iter)
    set_slot(exact_fit_slot, result, fit.exact_fit)
    set_slot(non_unique_slot, result, fit.non_unique)
    set_slot(initial_slot, result, initial)
    set_slot(sample_slot, result, sample)
    set_slot(seed_slot, result, seed)
    return result


cdef tuple mask_dropped_rows(tuple arrays, dropped):
    return arrays[0], *[set_read_only(np.where(dropped, np.nan, rows)) for rows in arrays[1:]]


cdef object create_plain_sample(x, y, intercept):
    sample = PyType_GenericAlloc(sample_type, 0)
    set_slot(x_slot, sample, x)
    set_slot(y_slot, sample, y)
    set_slot(intercept_slot, sample, intercept)
    for slot in optional_slots:
        set_slot(slot, sample, None)
    return sample


cdef cnp.ndarray copy_into(cnp.ndarray memory, x):
    """Reusing pages is much quicker than having the system clear new ones."""
    memory.resize(x.size, refcheck=False)
    copy = memory.reshape(x.shape, order="F" if x.flags.f_contiguous else "C")
    copy[...] = x
    return set_read_only(copy)


cdef object fit_arrays(
    cnp.ndarray x, cnp.ndarray y, bint intercept, sample, method, seed, workers, cnp.ndarray start,
    bint copy, bint warn,
):
    """`sample` holds the other inputs, and is None if there are none.

    With `copy`, x may be float32. The result's copy of it is float64.
    """
    cdef cnp.ndarray weights = None if sample is None else sample.weights
    cdef cnp.ndarray counts = None if sample is None else sample.counts
    cdef cnp.ndarray offset = None if sample is None else sample.link_offset
    cdef MethodConfig config = method._config
    cdef Py_ssize_t n = x.shape[0], k = x.shape[1], p = k + intercept
    cdef bint is_float32 = cnp.PyArray_TYPE(x) == cnp.NPY_FLOAT
    cdef int item_bits = 2 if is_float32 else 3
    cdef Call call
    cdef Fit first
    if n <= k:
        check_enough_rows(sample or create_plain_sample(x, y, intercept))
    call.method, call.initial = &config.method, NULL
    call.data = Data(
        x=get_data(x), row_step=cnp.PyArray_STRIDE(x, 0) >> item_bits,
        column_step=cnp.PyArray_STRIDE(x, 1) >> item_bits, y=get_data(y),
        weights=get_data(weights), counts=get_data(counts), n_rows=n, n_predictors=k,
        intercept=intercept, seed=<uint64_t>seed, start=get_data(start), offset=get_data(offset),
        x_float32=NULL,
    )
    if is_float32:
        call.data.x, call.data.x_float32 = NULL, <const float*>cnp.PyArray_DATA(x)
    first_stage = method._first_stage
    arrays, initial = attach_arrays(&call.fit, n, p), None
    if first_stage is not None:
        initial, call.initial = attach_arrays(&first, n, p), &first
    memory = execute_call(&call, workers)
    if call.status > NOT_CONVERGED:
        sample = sample or create_plain_sample(x, y, intercept)
        sample = replace(sample, x=np.asarray(x, float))
        raise_for_status(call.status, method, sample, arrays[0])

    if copy:
        # Inference comes later, when the caller's arrays may have changed. The copy of X reuses
        # the kernel's memory, so that there is never more than one.
        if sample is not None and sample.encoding is not None:
            x = set_read_only(x)  # a formula's design was built for this fit
        elif n * k >= 2 ** 21:
            x = copy_into(memory, x)
        else:
            x = copy_into(create_vector(n * k), x) if is_float32 else copy_read_only(x)
        y, weights, counts = copy_read_only(y), copy_read_only(weights), copy_read_only(counts)
    if sample is None:
        sample = create_plain_sample(x, y, intercept)
    else:
        if copy:
            sample = replace(sample, x=x, y=y, weights=weights, counts=counts)
        if sample.dropped is not None:
            arrays = mask_dropped_rows(arrays, sample.dropped)
            initial = initial and mask_dropped_rows(initial, sample.dropped)
    if initial is not None:
        initial = create_result(&first, initial, sample, first_stage, seed, None)
    result = create_result(&call.fit, arrays, sample, method, seed, initial)
    if warn and (call.fit.has_ties or call.fit.exact_fit or not call.fit.converged):
        emit_fit_warnings(result, call.fit.has_ties)
    return result


def fit_sample(sample, method, seed, workers, *, start=None, bint copy=False, bint warn=False):
    """Fit checked data. `copy` is for arrays that the caller still holds."""
    result = fit_arrays(
        sample.x, sample.y, sample.intercept, sample, method, seed, workers, start, copy, warn
    )
    return result if sample.offset is None else add_offset(result)


def fit_plain_arrays(X, y, method, intercept, missing, cov, rng, workers):
    """The fit, if no argument needs converting or could be invalid, and otherwise None."""
    if type(method) is str:
        method = methods.get(method)
    elif not isinstance(method, AnyMethod):
        return None
    if method is None or type(intercept) is not bool or not (
        workers is None or (type(workers) is int and 0 < workers < 256)
    ):
        return None
    if not (missing is None or (type(missing) is str and missing == "raise")):
        return None
    if not (is_plain_float64(X, 2) and is_plain_float64(y, 1) and cnp.PyArray_IS_C_CONTIGUOUS(y)):
        return None
    cdef Py_ssize_t n = (<cnp.ndarray>X).shape[0], p = (<cnp.ndarray>X).shape[1] + <bint>intercept
    if not (n == (<cnp.ndarray>y).shape[0] <= max_rows and 0 < p <= max_columns):
        return None
    seed = 0 if rng is None else draw_seed(rng)
    if cov is not None:
        resolve_kind(cov, create_plain_sample(X, y, intercept))
    result = fit_arrays(X, y, intercept, None, method, seed, workers, None, True, True)
    if cov is not None:
        set_slot(cov_slot, result._sample, cov)
    return result
