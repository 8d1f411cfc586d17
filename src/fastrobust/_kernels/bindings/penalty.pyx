"""Bindings for penalised fits. Vectors must be contiguous float64.

A design is a `scipy.sparse.csc_array` with intp indices and no duplicates, or the result of
`create_dense_design`.
"""

cimport numpy as cnp
from libc.math cimport NAN
from libc.stdint cimport uint64_t

from fastrobust._kernels.bindings.arrays cimport create_vector, get_data, get_step
from fastrobust._kernels.bindings.methods cimport MethodConfig
from fastrobust._kernels.design.model cimport FIXED, LS, LTS, M, QUANTILE, S, Method
from fastrobust._kernels.penalty.columns cimport Columns
from fastrobust._kernels.penalty.descent cimport get_descent_size, minimise_penalised
from fastrobust._kernels.penalty.estimators cimport (
    estimate_residual_scale, solve_quantile, solve_with_scale,
)
from fastrobust._kernels.penalty.high_breakdown cimport (
    ScaleObjective, descend_scale, get_penalised_search_size, search_penalised,
)
from fastrobust._kernels.penalty.problem cimport (
    Iterate, PenalisedProblem, count_parameters, set_squared_loss, update_residuals,
)
from fastrobust._kernels.penalty.standardisation cimport measure_column
from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.thread_context cimport ThreadContext
from fastrobust._kernels.runtime.workspace cimport (
    PADDING_RESERVE, Workspace, create_workspace, pad_length,
)
from fastrobust._kernels.solvers.convergence cimport StoppingRule
from fastrobust._kernels.statistics.location_scale cimport LocationScale

import numpy as np

cnp.import_array()

cdef enum:
    DEFAULT_MAX_ITER = 1000  # for the methods that have no such option


def create_dense_design(Py_ssize_t n, Py_ssize_t p):
    """An (n, p) array of zeros whose columns are padded as the kernels require."""
    return np.zeros((pad_length(n), p), order="F")[:n]


def describe_method(MethodConfig config not None):
    """The `Method` struct, as a dict."""
    return config.method


cdef Columns convert_design(design, cnp.ndarray counts) except *:
    cdef Py_ssize_t n = design.shape[0]
    cdef Columns columns = Columns(
        Matrix(NULL, n, design.shape[1], pad_length(n), get_data(counts), n, NULL), NULL, NULL
    )
    if counts is not None:
        columns.matrix.total = counts.sum()
    if isinstance(design, cnp.ndarray):
        columns.matrix.values = get_data(design)
        if columns.matrix.n_columns > 1 and get_step(design, 1) != pad_length(n):
            raise ValueError("A dense design must come from create_dense_design.")
        return columns
    if not design.indptr.dtype == design.indices.dtype == np.intp:
        raise ValueError(f"A sparse design must have intp indices; got {design.indices.dtype}.")
    columns.matrix.values = get_data(design.data)
    columns.starts = <Py_ssize_t*>get_data(design.indptr)
    columns.rows = <Py_ssize_t*>get_data(design.indices)
    return columns


def measure_columns(design, cnp.ndarray counts, bint is_centred):
    """The robust centre and scale of each column, as an array of shape (2, p)."""
    cdef Columns columns = convert_design(design, counts)
    cdef Py_ssize_t j, p = columns.matrix.n_columns
    cdef Py_ssize_t size = 2 * columns.matrix.n_rows + PADDING_RESERVE
    results, memory = create_vector(2 * p), create_vector(size)
    cdef double* out = get_data(results)
    cdef Workspace work = create_workspace(get_data(memory), size, NULL)
    cdef LocationScale estimate
    with nogil:
        for j in range(p):
            estimate = measure_column(&columns, j, is_centred, work)
            out[j], out[p + j] = estimate.centre, estimate.scale
    return results.reshape(2, p)


cdef struct PenalisedTask:
    PenalisedProblem problem
    Iterate iterate
    Method method
    StoppingRule rule
    double* multipliers
    const Matrix* features  # NULL for no search
    uint64_t seed
    double df_cost
    double objective
    Workspace work


cdef void run_scale_task(PenalisedTask* task) noexcept nogil:
    cdef PenalisedProblem* problem = &task.problem
    cdef ScaleObjective objective = ScaleObjective(
        False, 1 - task.method.scale.constant, task.method.scale.tuning, task.df_cost
    )
    if task.method.estimator == LTS:
        objective = ScaleObjective(True, task.method.h / problem.design.matrix.total, 0, 0)
    if task.features != NULL:
        search_penalised(
            problem, &objective, task.features, task.seed, task.iterate.coef, task.work
        )
    task.objective = descend_scale(
        problem, &objective, &task.iterate, task.rule, &problem.scale, task.work
    )


cdef void run_task(void* argument, int worker) noexcept nogil:
    cdef PenalisedTask* task = <PenalisedTask*>argument
    cdef PenalisedProblem* problem = &task.problem
    cdef const Method* method = &task.method
    if method.estimator in (S, LTS):
        run_scale_task(task)
        return
    if method.estimator == QUANTILE:
        solve_quantile(problem, &task.iterate, method.tau, task.multipliers, task.rule, task.work)
        return
    problem.loss = method.loss
    if method.estimator == LS:
        set_squared_loss(problem)
    update_residuals(problem, &task.iterate, task.work)
    if method.estimator == M and method.scale.rule != FIXED:
        solve_with_scale(problem, &task.iterate, &method.scale, task.rule, task.work)
    else:
        minimise_penalised(problem, &task.iterate, task.rule, task.work)


cdef class PenalisedSolver:
    """Solves a sequence of problems on one standardised design, each from the last one's state."""

    cdef PenalisedTask task
    cdef Matrix feature_matrix
    cdef tuple arrays  # keeps the memory of the pointers alive
    cdef cnp.ndarray memory
    cdef bint has_features
    cdef readonly cnp.ndarray coef
    cdef readonly cnp.ndarray residuals
    cdef readonly cnp.ndarray multipliers

    def __init__(
        self, design, cnp.ndarray y not None, cnp.ndarray counts, cnp.ndarray factors not None,
        cnp.ndarray features=None,
    ):
        """`features` is a dense design for the search; see penalty/high_breakdown.pyx."""
        cdef PenalisedProblem* problem = &self.task.problem
        n, p = design.shape
        self.coef, self.residuals, self.multipliers = np.zeros(p), np.zeros(n + 8)[:n], np.zeros(n)
        activities = create_vector(p)
        self.arrays = design, y, counts, factors, features, activities
        problem.design = convert_design(design, counts)
        problem.y, problem.factors = get_data(y), get_data(factors)
        self.task.multipliers = get_data(self.multipliers)
        self.task.iterate = Iterate(
            coef=get_data(self.coef), residuals=get_data(self.residuals),
            activities=get_data(activities), screening_bound=NAN, damping=0,
            prefers_cholesky=False, n_iter=0, converged=False,
        )
        size = get_descent_size(n, p, problem.design.starts != NULL) + 2 * (n + p) + PADDING_RESERVE
        self.has_features = features is not None
        if self.has_features:
            self.feature_matrix = convert_design(features, counts).matrix
            size = max(size, get_penalised_search_size(problem, &self.feature_matrix))
        self.memory = create_vector(size)

    cdef Workspace get_workspace(self, ThreadContext context):
        return create_workspace(get_data(self.memory), self.memory.shape[0], &context.runtime)

    def solve(
        self, MethodConfig config not None, double l1, double l2, double scale, double tolerance,
        ThreadContext context, bint is_long, cnp.ndarray start=None, seed=None,
        double df_cost=0,
    ):
        """Update `coef` and `residuals`. Return the scale, the objective and convergence.

        `scale` is that of an MM step or a fixed-scale M fit, and otherwise a guess. The objective
        is set only for S and LTS, which search first if there is a `seed`. `context` is that of
        the enclosing pool, if any.
        """
        cdef PenalisedTask* task = &self.task
        cdef bint is_enclosed = context is not None
        if seed is not None and not self.has_features:
            raise ValueError("A search requires features.")
        if start is not None:
            self.coef[:] = start
        if start is None and 0 < l1 <= task.problem.l1:  # the sequential strong rule
            task.iterate.screening_bound = min(
                task.iterate.screening_bound, 2 * l1 / task.problem.l1 - 1
            ) if task.iterate.converged else NAN
        else:
            task.iterate.screening_bound = NAN
        task.problem.l1, task.problem.l2, task.problem.scale, task.problem.tilt = l1, l2, scale, 0
        task.method, task.objective, task.df_cost = config.method, NAN, df_cost
        task.iterate.n_iter, task.iterate.damping, task.iterate.prefers_cholesky = 0, 0, False
        task.rule = StoppingRule(task.method.max_iter or DEFAULT_MAX_ITER, tolerance)
        task.features, task.seed = NULL if seed is None else &self.feature_matrix, seed or 0
        context = context if is_enclosed else ThreadContext(1)
        task.work = self.get_workspace(context)
        task.problem.design.matrix.runtime = &context.runtime
        if is_enclosed:
            with nogil:
                run_task(task, 0)
        else:
            context.run(run_task, task, is_long)
        return task.problem.scale, task.objective, task.iterate.converged

    def count_parameters(self):
        """The degrees of freedom of the last fit."""
        return count_parameters(&self.task.problem, self.task.iterate.coef)

    def estimate_scale(self, MethodConfig config not None):
        """The method's scale of the last fit's residuals."""
        cdef ThreadContext context = ThreadContext(1)
        return estimate_residual_scale(
            &self.task.problem, &self.task.iterate, &config.method.scale,
            self.get_workspace(context),
        )
