# The C-level interface of fastrobust. docs/embedding.md describes it.
# tools/write_capi.py copies the statuses from the kernels, and translates this file to the header.

from libc.stdint cimport int64_t

# Sizes and steps count doubles. Only the functions that create or configure a method acquire the
# GIL. The others allocate nothing and keep no state outside the workspace.

cdef enum:
    ABI_VERSION = 1  # compare with abi_version()
    METHOD_SIZE = 128  # of the array that holds a method

# Statuses, with the values of fastrobust.Status. Only the first two come with a fit.
cdef enum:
    OK = 0
    NOT_CONVERGED = 1
    NOT_FINITE = 2
    BAD_WEIGHTS = 3
    TOO_FEW_ROWS = 4
    COLLINEAR = 5
    TOO_EXTREME = 6
    BAD_COVERAGE = 7
    WRONG_MODEL = 8  # the method does not apply to these columns or weights
    CANCELLED = 9
    SMALL_WORKSPACE = 10
    BAD_ARGUMENT = 11
    BAD_RESPONSE = 12  # outside the range of a GLM's family
    SEPARATED = 13     # a GLM's coefficients diverge

# Indices into the `summary` of a fit.
cdef enum:
    SCALE = 0
    OBJECTIVE = 1
    N_ITER = 2
    EXACT_FIT = 3
    SUMMARY_SIZE = 4

# Scale estimators.
cdef enum:
    MAD = 0
    QN = 1
    SN = 2
    M_SCALE = 3

# Kinds of covariance, named as for the `cov` parameter of fastrobust.fit.
cdef enum:
    COV_HC2 = 0
    COV_HC3 = 1
    COV_CR2 = 2
    COV_HAC = 3
    COV_MODEL = 4
    COV_HUBER = 5
    COV_PLAIN = 6
    COV_SANDWICH = 7
    COV_CLUSTER = 8

cdef int abi_version() noexcept nogil

# These four return OK or BAD_ARGUMENT. After a failure every function rejects the method until it
# is created again, and `get_method_error` returns the cause.
cdef int create_method(double* method, const char* name) noexcept nogil
cdef int set_number_option(double* method, const char* option, double value) noexcept nogil
cdef int set_string_option(double* method, const char* option, const char* value) noexcept nogil
# The MCD of samples with n rows and k columns. h = 0 selects the default subset size.
cdef int create_mcd_method(double* method, Py_ssize_t n, Py_ssize_t k, Py_ssize_t h) noexcept nogil
cdef const char* get_method_error(const double* method) noexcept nogil

# `method` is from `create_method` or fastrobust.capi.pack. `weights` and `freq_weights` may be
# NULL. The result is 0 if an argument is out of range.
cdef Py_ssize_t workspace_size(
    const double* method, Py_ssize_t n, Py_ssize_t k, int intercept, const double* weights,
    const double* freq_weights,
) noexcept nogil

# Entry (i, j) of X is x[i * row_step + j * column_step]. `summary` may be NULL, and so may `rows`,
# which gets n fitted values, n residuals and n robust weights.
cdef int fit(
    const double* method, const double* x, Py_ssize_t row_step, Py_ssize_t column_step,
    const double* y, Py_ssize_t n, Py_ssize_t k, int intercept, const double* weights,
    const double* freq_weights, double* coef, double* summary, double* rows, double* workspace,
    Py_ssize_t size,
) noexcept nogil

# The two halves of `fit`, for many responses with one design. Between the calls, X, the weights and
# the workspace must keep their addresses and their values.
cdef int load_design(
    const double* method, const double* x, Py_ssize_t row_step, Py_ssize_t column_step,
    Py_ssize_t n, Py_ssize_t k, int intercept, const double* weights, const double* freq_weights,
    double* workspace, Py_ssize_t size,
) noexcept nogil
cdef int fit_response(
    const double* y, double* coef, double* summary, double* rows, double* workspace
) noexcept nogil

# Use this in place of `workspace_size` if `compute_covariance` is to follow the fit.
cdef Py_ssize_t get_inference_workspace_size(
    const double* method, Py_ssize_t n, Py_ssize_t k, int intercept, const double* weights,
    const double* freq_weights,
) noexcept nogil

# For the latest fit in `workspace`, whose X, y and weights must be unchanged: p standard errors,
# their p degrees of freedom, and the p by p covariance. Any of the three outputs may be NULL.
# COV_CR2 and COV_CLUSTER need n labels in `clusters`, and for two-way clusters in
# `second_clusters`. Both are NULL for other kinds. `lags` is for COV_HAC, and otherwise 0.
cdef int compute_covariance(
    int kind, const int64_t* clusters, const int64_t* second_clusters, Py_ssize_t lags,
    double* standard_errors, double* df, double* covariance, double* workspace,
) noexcept nogil

cdef Py_ssize_t scale_workspace_size(Py_ssize_t n) noexcept nogil
cdef int scale(
    int estimator, const double* x, Py_ssize_t n, double* out, double* workspace, Py_ssize_t size
) noexcept nogil

# `method` is from `create_mcd_method` or fastrobust.capi.pack_mcd, for the same n and k. The
# outputs are k locations, the k by k covariance, n robust distances, and the distance above which
# a row is an outlier. `distances` and `cutoff` may be NULL.
cdef Py_ssize_t get_mcd_workspace_size(const double* method) noexcept nogil
cdef int fit_mcd(
    const double* method, const double* x, Py_ssize_t row_step, Py_ssize_t column_step,
    Py_ssize_t n, Py_ssize_t k, double* location, double* covariance, double* distances,
    double* cutoff, double* workspace, Py_ssize_t size,
) noexcept nogil
