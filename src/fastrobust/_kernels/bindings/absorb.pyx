"""Bindings for fits with absorbed factors.

`design` is an `AbsorbedDesign`, and `levels` a `LevelRuns`, of regression/absorbed/design.py.
Arrays must be contiguous float64 or intp. `columns` holds one padded column in each of its rows.
"""

cimport numpy as cnp
from libc.string cimport memcpy, memset

from fastrobust._kernels.bindings.arrays cimport create_vector, get_data, get_step
from fastrobust._kernels.bindings.methods cimport MethodConfig
from fastrobust._kernels.design.absorbed cimport (
    AbsorbedDesign, LevelRuns, compute_within_gram, count_absorbed_columns, get_within_gram_size,
)
from fastrobust._kernels.design.loading cimport (
    convert_to_input_units, get_clipping_bound, get_design_size, get_loading_size, load_predictors,
    load_response,
)
from fastrobust._kernels.design.model cimport (
    FIXED, OK, Data, Design, Scale, Solution, Status, create_scale,
)
from fastrobust._kernels.inference.absorbed_hat cimport SparseHat, multiply_sparse_hat
from fastrobust._kernels.inference.basis cimport Basis, Directions, compute_row_df
from fastrobust._kernels.inference.clusters cimport compute_cluster_meat, get_cluster_size
from fastrobust._kernels.inference.request cimport Clustering, CovarianceKind, CovarianceResult
from fastrobust._kernels.inference.scores cimport ScoreInput, Scores
from fastrobust._kernels.inference.serial cimport compute_hac_meat
from fastrobust._kernels.primitives.matrix cimport Matrix, allocate_vector
from fastrobust._kernels.regression.linear cimport get_conditioning
from fastrobust._kernels.regression.registry cimport get_estimator
from fastrobust._kernels.regression.standard_errors cimport compute_pooled_spread, summarise_scores
from fastrobust._kernels.runtime.thread_context cimport ThreadContext
from fastrobust._kernels.runtime.workspace cimport (
    PADDING_RESERVE, Workspace, allocate, create_workspace, pad_length,
)
from fastrobust._kernels.simd cimport inference_loops, loops as simd
from fastrobust._kernels.solvers.absorbed_operator cimport (
    describe_full_design, get_absorbed_solver_size, solve_absorbed_equations,
)
from fastrobust._kernels.solvers.equations cimport Equations, update_scale
from fastrobust._kernels.solvers.level_effects cimport (
    get_level_rows, get_level_size, search_level, select_level_quantile,
)

from types import SimpleNamespace

import numpy as np

cnp.import_array()

cdef struct SolverCall:
    AbsorbedDesign design
    Py_ssize_t rank
    Equations equations
    Solution fit
    double* effects
    Workspace work


cdef class Arena:
    """Owns the memory of a workspace."""

    cdef cnp.ndarray memory
    cdef Workspace work

    def __cinit__(self, Py_ssize_t size):
        self.memory = create_vector(size + PADDING_RESERVE)
        self.work = create_workspace(get_data(self.memory), size + PADDING_RESERVE, NULL)

    cdef double* copy_padded(self, cnp.ndarray values) noexcept:
        if values is None:
            return NULL
        cdef Py_ssize_t n = values.shape[0]
        return <double*>memcpy(allocate_vector(&self.work, n), get_data(values), n * sizeof(double))

    cdef object create_view(self, const double* values, Py_ssize_t n):
        if values == NULL:
            return None
        return self.memory[values - get_data(self.memory):][:n]


cdef inline const Py_ssize_t* get_indices(cnp.ndarray array) noexcept:
    return <const Py_ssize_t*>get_data(array)


cdef LevelRuns describe_levels(levels) except *:
    return LevelRuns(
        starts=get_indices(levels.starts), count=len(levels.starts) - 1,
        sqrt_weights=get_data(levels.sqrt_weights), counts=get_data(levels.counts),
    )


cdef Matrix describe_columns(cnp.ndarray columns, Py_ssize_t n, cnp.ndarray counts) noexcept:
    return Matrix(
        values=get_data(columns), n_rows=n, n_columns=columns.shape[0],
        stride=get_step(columns, 0), counts=get_data(counts),
        total=n if counts is None else simd.sum_values(get_data(counts), NULL, n), runtime=NULL,
    )


cdef AbsorbedDesign describe_design(design) except *:
    return AbsorbedDesign(
        matrix=describe_columns(design.columns, design.row_count, design.levels.counts),
        levels=describe_levels(design.levels), codes=get_indices(design.codes),
        factor_count=len(design.codes), sparse_count=design.sparse_count,
    )


def describe_method(MethodConfig config not None):
    """The estimator's kind, its iteration limit, and its scale if that is fixed (else None)."""
    cdef Scale scale = config.method.scale
    return SimpleNamespace(
        estimator=config.method.estimator, max_iter=config.method.max_iter,
        fixed_scale=scale.constant if scale.rule == FIXED else None,
        rejects_rows=get_estimator(config.method.estimator).rejects_rows(&config.method),
    )


def allocate_columns(Py_ssize_t column_count, Py_ssize_t row_count):
    """Zeros, in the layout of `columns`."""
    return np.zeros((column_count, pad_length(row_count)))


def load_columns(
    MethodConfig config not None, cnp.ndarray x, cnp.ndarray y, cnp.ndarray weights,
    cnp.ndarray counts,
):
    """Scale and precondition rows of positive weight. No column of x may be a nonzero constant."""
    cdef Py_ssize_t j, n = x.shape[0], p = x.shape[1]
    cdef Data data = Data(
        x=get_data(x), row_step=get_step(x, 0), column_step=get_step(x, 1), y=get_data(y),
        weights=get_data(weights), counts=get_data(counts), n_rows=n, n_predictors=p,
        intercept=False, seed=0, start=NULL, offset=NULL, x_float32=NULL,
    )
    cdef Arena arena = Arena(get_design_size(&data) + get_loading_size(&data))
    cdef cnp.ndarray dependence = np.zeros(p), transform = np.empty((p, p)), identity = np.eye(p)
    cdef double* involved = get_data(dependence)
    cdef Design design
    cdef Status status
    with nogil:
        status = load_predictors(
            &design, &data, get_conditioning(&config.method), involved, &arena.work
        )
        if status == OK:
            status = load_response(&design, &data, arena.work)
    if status != OK:
        return SimpleNamespace(status=<int>status, dependence=dependence)
    for j in range(p):
        convert_to_input_units(&design, get_data(identity) + j * p, get_data(transform) + j * p)
    columns = arena.create_view(design.matrix.values, (p + 1) * design.matrix.stride)
    return SimpleNamespace(
        status=<int>status, columns=columns.reshape(p + 1, -1), transform=transform.T,
        sqrt_weights=arena.create_view(design.sqrt_weights, n),
        counts=arena.create_view(design.matrix.counts, n), response_unit=design.unit[p],
        weight_unit=design.weight_unit,
        is_response_clipped=design.y_extent > get_clipping_bound() / 2,
    )


def compute_gram(design, cnp.ndarray r not None, cnp.ndarray weights not None):
    """The upper triangle of the Gram matrix of [S, X, r] within the primary levels."""
    cdef AbsorbedDesign described = describe_design(design)
    cdef Py_ssize_t q = count_absorbed_columns(&described) + 1
    cdef Arena arena = Arena(get_within_gram_size(&described))
    cdef cnp.ndarray gram = np.empty((q, q))
    cdef const double* last = get_data(r)
    cdef const double* row_weights = get_data(weights)
    cdef double* out = get_data(gram)
    with nogil:
        compute_within_gram(&described, last, row_weights, out, arena.work)
    return gram


def factor_cholesky(cnp.ndarray gram not None):
    """Factor all but the last column in place; see simd/triangular.pxi. Returns the nullity."""
    return simd.factor_cholesky(get_data(gram), gram.shape[0] - 1, gram.shape[0], 0)


def select_level_quantiles(levels, cnp.ndarray values not None, double tau):
    """The effect of each level that minimises the check loss of `values`."""
    cdef LevelRuns runs = describe_levels(levels)
    cdef Arena arena = Arena(get_level_size(values.shape[0]))
    cdef cnp.ndarray effects = create_vector(runs.count)
    cdef Py_ssize_t level
    for level in range(runs.count):
        get_data(effects)[level] = select_level_quantile(
            get_level_rows(&runs, level, get_data(values)), tau, arena.work
        )
    return effects


def search_levels(levels, cnp.ndarray values not None, MethodConfig config not None, double scale):
    """The effect of each level that gives `values` the least loss found."""
    cdef LevelRuns runs = describe_levels(levels)
    cdef Arena arena = Arena(get_level_size(values.shape[0]))
    cdef cnp.ndarray effects = create_vector(runs.count)
    cdef Py_ssize_t level
    for level in range(runs.count):
        get_data(effects)[level] = search_level(
            get_level_rows(&runs, level, get_data(values)), &config.method.loss, scale, arena.work
        )
    return effects


def compute_scale(design, MethodConfig config not None, cnp.ndarray residuals, double guess):
    """The method's scale of the residuals, with the absorbed degrees of freedom counted."""
    cdef AbsorbedDesign described = describe_design(design)
    cdef Matrix full_design = describe_full_design(&described.matrix, design.rank)
    cdef Arena arena = Arena(4 * residuals.shape[0] + PADDING_RESERVE)
    cdef const double* r = arena.copy_padded(residuals)
    return update_scale(&full_design, &config.method.scale, r, guess, 1e-6, arena.work)


cdef void run_solver(void* argument, int _worker) noexcept nogil:
    cdef SolverCall* call = <SolverCall*>argument
    solve_absorbed_equations(
        &call.design, call.rank, &call.equations, &call.fit, call.effects, call.work
    )


def solve_equations(
    design, MethodConfig config not None, start, fixed_scale, int max_iter, double tolerance
):
    """Returns the coefficients, effects, residuals, scale, iterations and convergence."""
    cdef SolverCall call
    call.design, call.rank = describe_design(design), design.rank
    cdef Py_ssize_t n = call.design.matrix.n_rows, p = count_absorbed_columns(&call.design)
    cdef Scale scale = config.method.scale
    if fixed_scale is not None:
        scale = create_scale(FIXED, fixed_scale, 0)
    call.equations = Equations(config.method.loss, scale, max_iter, tolerance, NULL, False)
    coef, effects, residuals = start.coef.copy(), start.effects.copy(), np.zeros(pad_length(n))
    residuals[:n] = start.residuals
    call.fit = Solution(get_data(coef), get_data(residuals), start.scale, 0, False)
    call.effects = get_data(effects)

    cdef Arena arena = Arena(get_absorbed_solver_size(&call.design))
    cdef ThreadContext thread_context = ThreadContext(1)
    call.work = arena.work
    call.work.runtime = &thread_context.runtime
    thread_context.run(run_solver, &call, n > 20_000 or p > 100)
    return coef, effects, residuals[:n], call.fit.scale, call.fit.n_iter, call.fit.converged


def compute_scores(
    design, MethodConfig config not None, CovarianceKind kind, cnp.ndarray u, cnp.ndarray weights,
    cnp.ndarray distances,
):
    """The method's `Scores`, and the pooled spread, as for the design with indicator columns."""
    cdef AbsorbedDesign described = describe_design(design)
    cdef Py_ssize_t n = u.shape[0]
    cdef Matrix full_design = describe_full_design(&described.matrix, design.rank)
    cdef Arena arena = Arena(11 * pad_length(n) + 2 * PADDING_RESERVE)
    cdef ScoreInput rows
    memset(&rows, 0, sizeof(ScoreInput))
    rows.matrix, rows.u, rows.zero_tolerance = &full_design, arena.copy_padded(u), 1e-9
    rows.weights, rows.distances = arena.copy_padded(weights), arena.copy_padded(distances)
    psi, slopes = allocate_columns(2, n)
    cdef Scores scores = Scores(
        psi=get_data(psi), slopes=get_data(slopes), psi_means=NULL, known_spread=0, inflation=1,
        location_inflation=1, depends_on_x=False,
    )
    get_estimator(config.method.estimator).compute_scores(
        &config.method, &rows, &scores, arena.work
    )
    cdef CovarianceResult summary
    summary.psi = NULL
    summarise_scores(&full_design, &scores, &summary)
    cdef Basis basis = Basis(matrix=&full_design, p=design.rank, weights=rows.weights, factor=NULL)
    scores.slopes = arena.copy_padded(slopes[:n])
    return SimpleNamespace(
        psi=psi[:n], slopes=slopes[:n], known_spread=scores.known_spread,
        inflation=scores.inflation,
        psi_variance=summary.psi_variance,
        pooled_spread=compute_pooled_spread(&basis, kind, &scores, &summary),
    )


def compute_variance_factors(cnp.ndarray distances, cnp.ndarray weights):
    cdef cnp.ndarray factors = create_vector(distances.shape[0])
    inference_loops.compute_variance_factors(
        get_data(distances), get_data(weights), distances.shape[0], get_data(factors)
    )
    return factors


cdef class WhitenedColumns:
    """The dense routines of inference/, on columns from which the effects are partialled out.

    The last of `columns` is not read. Directions are the rows of a matrix.
    """

    cdef object columns
    cdef Arena arena
    cdef Matrix matrix
    cdef Basis basis

    def __init__(self, cnp.ndarray columns, Py_ssize_t n, weights, counts, Py_ssize_t m):
        cdef Py_ssize_t p = columns.shape[0] - 1
        self.columns, self.matrix = columns, describe_columns(columns, n, counts)
        self.arena = Arena(3 * n + get_cluster_size(n, p, m) + (p + 1 + m) * (p + 5) + 2048)
        self.matrix.counts = self.arena.copy_padded(counts)
        self.basis = Basis(
            matrix=&self.matrix, p=p, weights=self.arena.copy_padded(weights),
            factor=self.arena.copy_padded(np.eye(p + 1).ravel()),
        )

    def compute_row_df(self, cnp.ndarray vectors, bint is_joint, cnp.ndarray factors):
        cdef Directions directions = Directions(get_data(vectors), vectors.shape[0], is_joint)
        cdef cnp.ndarray df = create_vector(1 if is_joint else directions.count)
        cdef Arena padded = Arena(factors.shape[0])
        compute_row_df(
            &self.basis, &directions, padded.copy_padded(factors), get_data(df), self.arena.work
        )
        return df

    def compute_cluster_df(
        self, cnp.ndarray vectors, bint is_joint, cnp.ndarray codes, Py_ssize_t count,
        bint is_bias_reduced,
    ):
        cdef Directions directions = Directions(get_data(vectors), vectors.shape[0], is_joint)
        cdef cnp.ndarray df = create_vector(1 if is_joint else directions.count)
        cdef cnp.ndarray psi = np.zeros(self.matrix.n_rows)
        cdef Clustering clustering = Clustering(get_indices(codes), count)
        cdef Workspace work = self.arena.work
        cdef double* meat = allocate(&work, self.basis.p * self.basis.p)
        cdef Design design
        design.matrix, design.rows = self.matrix, NULL
        compute_cluster_meat(
            &self.basis, &design, &clustering, get_data(psi), is_bias_reduced, &directions, meat,
            get_data(df), work,
        )
        return df

    def compute_hac_meat(self, cnp.ndarray psi, Py_ssize_t lags):
        cdef cnp.ndarray meat = np.empty((self.basis.p, self.basis.p))
        compute_hac_meat(&self.basis, get_data(psi), lags, get_data(meat), self.arena.work)
        return meat


def multiply_secondary_hat(hat, cnp.ndarray v not None):
    """`hat` has the arrays of the `SparseHat` in inference/absorbed_hat.pxd."""
    cdef SparseHat described = SparseHat(
        cluster_starts=get_indices(hat.cluster_starts), cluster_count=len(hat.cluster_starts) - 1,
        levels=get_indices(hat.levels), codes=get_indices(hat.codes),
        factor_count=hat.codes.shape[1], mean_starts=get_indices(hat.mean_starts),
        mean_columns=get_indices(hat.mean_columns), means=get_data(hat.means),
        inverse=get_data(hat.inverse), sparse_count=len(hat.inverse),
    )
    cdef Arena arena = Arena(4 * described.sparse_count)
    cdef cnp.ndarray out = create_vector(v.shape[0])
    multiply_sparse_hat(&described, get_data(v), get_data(out), arena.work)
    return out
