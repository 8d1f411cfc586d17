/* The C and C++ interface of fastrobust. docs/embedding.md describes it.
 *
 * Call fastrobust_initialize once, before any other function. This header includes Python.h, so it
 * must precede the standard headers.
 */

#ifndef FASTROBUST_H
#define FASTROBUST_H

#include <Python.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* All the translation units of a program share one table of function addresses. */
#ifdef _WIN32
#define FASTROBUST_SHARED __declspec(selectany)
#else
#define FASTROBUST_SHARED __attribute__((weak, visibility("hidden")))
#endif

typedef void (*fastrobust_function)(void);

/* BEGIN code that tools/write_capi.py generates from capi.pxd */

#define FASTROBUST_FUNCTION_NAMES { \
    "abi_version", "create_method", "set_number_option", "set_string_option", "create_mcd_method", \
    "get_method_error", "workspace_size", "fit", "load_design", "fit_response", \
    "get_inference_workspace_size", "compute_covariance", "scale_workspace_size", "scale", \
    "get_mcd_workspace_size", "fit_mcd"}
FASTROBUST_SHARED fastrobust_function fastrobust_functions[16] = {0};

// Sizes and steps count doubles. Only the functions that create or configure a method acquire the
// GIL. The others allocate nothing and keep no state outside the workspace.
enum {
    FASTROBUST_ABI_VERSION = 1,  // compare with abi_version()
    FASTROBUST_METHOD_SIZE = 128,  // of the array that holds a method
};

// Statuses, with the values of fastrobust.Status. Only the first two come with a fit.
enum {
    FASTROBUST_OK = 0,
    FASTROBUST_NOT_CONVERGED = 1,
    FASTROBUST_NOT_FINITE = 2,
    FASTROBUST_BAD_WEIGHTS = 3,
    FASTROBUST_TOO_FEW_ROWS = 4,
    FASTROBUST_COLLINEAR = 5,
    FASTROBUST_TOO_EXTREME = 6,
    FASTROBUST_BAD_COVERAGE = 7,
    FASTROBUST_WRONG_MODEL = 8,  // the method does not apply to these columns or weights
    FASTROBUST_CANCELLED = 9,
    FASTROBUST_SMALL_WORKSPACE = 10,
    FASTROBUST_BAD_ARGUMENT = 11,
    FASTROBUST_BAD_RESPONSE = 12,  // outside the range of a GLM's family
    FASTROBUST_SEPARATED = 13,     // a GLM's coefficients diverge
};

// Indices into the `summary` of a fit.
enum {
    FASTROBUST_SCALE = 0,
    FASTROBUST_OBJECTIVE = 1,
    FASTROBUST_N_ITER = 2,
    FASTROBUST_EXACT_FIT = 3,
    FASTROBUST_SUMMARY_SIZE = 4,
};

// Scale estimators.
enum {
    FASTROBUST_MAD = 0,
    FASTROBUST_QN = 1,
    FASTROBUST_SN = 2,
    FASTROBUST_M_SCALE = 3,
};

// Kinds of covariance, named as for the `cov` parameter of fastrobust.fit.
enum {
    FASTROBUST_COV_HC2 = 0,
    FASTROBUST_COV_HC3 = 1,
    FASTROBUST_COV_CR2 = 2,
    FASTROBUST_COV_HAC = 3,
    FASTROBUST_COV_MODEL = 4,
    FASTROBUST_COV_HUBER = 5,
    FASTROBUST_COV_PLAIN = 6,
    FASTROBUST_COV_SANDWICH = 7,
    FASTROBUST_COV_CLUSTER = 8,
};

static inline int fastrobust_abi_version(void) {
    typedef int (*Function)(void);
    return ((Function)fastrobust_functions[0])();
}

// These four return OK or BAD_ARGUMENT. After a failure every function rejects the method until it
// is created again, and `get_method_error` returns the cause.
static inline int fastrobust_create_method(double* method, const char* name) {
    typedef int (*Function)(double*, const char*);
    return ((Function)fastrobust_functions[1])(method, name);
}

static inline int fastrobust_set_number_option(double* method, const char* option, double value) {
    typedef int (*Function)(double*, const char*, double);
    return ((Function)fastrobust_functions[2])(method, option, value);
}

static inline int fastrobust_set_string_option(
    double* method, const char* option, const char* value) {
    typedef int (*Function)(double*, const char*, const char*);
    return ((Function)fastrobust_functions[3])(method, option, value);
}

// The MCD of samples with n rows and k columns. h = 0 selects the default subset size.
static inline int fastrobust_create_mcd_method(
    double* method, Py_ssize_t n, Py_ssize_t k, Py_ssize_t h) {
    typedef int (*Function)(double*, Py_ssize_t, Py_ssize_t, Py_ssize_t);
    return ((Function)fastrobust_functions[4])(method, n, k, h);
}

static inline const char* fastrobust_get_method_error(const double* method) {
    typedef const char* (*Function)(const double*);
    return ((Function)fastrobust_functions[5])(method);
}

// `method` is from `create_method` or fastrobust.capi.pack. `weights` and `freq_weights` may be
// NULL. The result is 0 if an argument is out of range.
static inline Py_ssize_t fastrobust_workspace_size(
    const double* method, Py_ssize_t n, Py_ssize_t k, int intercept, const double* weights,
    const double* freq_weights) {
    typedef Py_ssize_t (*Function)(
        const double*, Py_ssize_t, Py_ssize_t, int, const double*, const double*);
    return ((Function)fastrobust_functions[6])(method, n, k, intercept, weights, freq_weights);
}

// Entry (i, j) of X is x[i * row_step + j * column_step]. `summary` may be NULL, and so may `rows`,
// which gets n fitted values, n residuals and n robust weights.
static inline int fastrobust_fit(
    const double* method, const double* x, Py_ssize_t row_step, Py_ssize_t column_step,
    const double* y, Py_ssize_t n, Py_ssize_t k, int intercept, const double* weights,
    const double* freq_weights, double* coef, double* summary, double* rows, double* workspace,
    Py_ssize_t size) {
    typedef int (*Function)(
        const double*, const double*, Py_ssize_t, Py_ssize_t, const double*, Py_ssize_t,
        Py_ssize_t, int, const double*, const double*, double*, double*, double*, double*,
        Py_ssize_t);
    return ((Function)fastrobust_functions[7])(
        method, x, row_step, column_step, y, n, k, intercept, weights, freq_weights, coef,
        summary, rows, workspace, size);
}

// The two halves of `fit`, for many responses with one design. Between the calls, X, the weights and
// the workspace must keep their addresses and their values.
static inline int fastrobust_load_design(
    const double* method, const double* x, Py_ssize_t row_step, Py_ssize_t column_step,
    Py_ssize_t n, Py_ssize_t k, int intercept, const double* weights, const double* freq_weights,
    double* workspace, Py_ssize_t size) {
    typedef int (*Function)(
        const double*, const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t, int,
        const double*, const double*, double*, Py_ssize_t);
    return ((Function)fastrobust_functions[8])(
        method, x, row_step, column_step, n, k, intercept, weights, freq_weights, workspace, size);
}

static inline int fastrobust_fit_response(
    const double* y, double* coef, double* summary, double* rows, double* workspace) {
    typedef int (*Function)(const double*, double*, double*, double*, double*);
    return ((Function)fastrobust_functions[9])(y, coef, summary, rows, workspace);
}

// Use this in place of `workspace_size` if `compute_covariance` is to follow the fit.
static inline Py_ssize_t fastrobust_get_inference_workspace_size(
    const double* method, Py_ssize_t n, Py_ssize_t k, int intercept, const double* weights,
    const double* freq_weights) {
    typedef Py_ssize_t (*Function)(
        const double*, Py_ssize_t, Py_ssize_t, int, const double*, const double*);
    return ((Function)fastrobust_functions[10])(method, n, k, intercept, weights, freq_weights);
}

// For the latest fit in `workspace`, whose X, y and weights must be unchanged: p standard errors,
// their p degrees of freedom, and the p by p covariance. Any of the three outputs may be NULL.
// COV_CR2 and COV_CLUSTER need n labels in `clusters`, and for two-way clusters in
// `second_clusters`. Both are NULL for other kinds. `lags` is for COV_HAC, and otherwise 0.
static inline int fastrobust_compute_covariance(
    int kind, const int64_t* clusters, const int64_t* second_clusters, Py_ssize_t lags,
    double* standard_errors, double* df, double* covariance, double* workspace) {
    typedef int (*Function)(
        int, const int64_t*, const int64_t*, Py_ssize_t, double*, double*, double*, double*);
    return ((Function)fastrobust_functions[11])(
        kind, clusters, second_clusters, lags, standard_errors, df, covariance, workspace);
}

static inline Py_ssize_t fastrobust_scale_workspace_size(Py_ssize_t n) {
    typedef Py_ssize_t (*Function)(Py_ssize_t);
    return ((Function)fastrobust_functions[12])(n);
}

static inline int fastrobust_scale(
    int estimator, const double* x, Py_ssize_t n, double* out, double* workspace, Py_ssize_t size) {
    typedef int (*Function)(int, const double*, Py_ssize_t, double*, double*, Py_ssize_t);
    return ((Function)fastrobust_functions[13])(estimator, x, n, out, workspace, size);
}

// `method` is from `create_mcd_method` or fastrobust.capi.pack_mcd, for the same n and k. The
// outputs are k locations, the k by k covariance, n robust distances, and the distance above which
// a row is an outlier. `distances` and `cutoff` may be NULL.
static inline Py_ssize_t fastrobust_get_mcd_workspace_size(const double* method) {
    typedef Py_ssize_t (*Function)(const double*);
    return ((Function)fastrobust_functions[14])(method);
}

static inline int fastrobust_fit_mcd(
    const double* method, const double* x, Py_ssize_t row_step, Py_ssize_t column_step,
    Py_ssize_t n, Py_ssize_t k, double* location, double* covariance, double* distances,
    double* cutoff, double* workspace, Py_ssize_t size) {
    typedef int (*Function)(
        const double*, const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t, double*,
        double*, double*, double*, double*, Py_ssize_t);
    return ((Function)fastrobust_functions[15])(
        method, x, row_step, column_step, n, k, location, covariance, distances, cutoff,
        workspace, size);
}

/* END generated code */

static inline int fastrobust_start_interpreter(const char* executable) {
    /* This configuration leaves the program's signal handlers, locale and streams unchanged. */
    PyInitConfig* config = PyInitConfig_Create();
    const char* message = NULL;
    if (config == NULL) return -1;
    if (PyInitConfig_SetInt(config, "isolated", 0) < 0
        || PyInitConfig_SetInt(config, "use_environment", 1) < 0
        || PyInitConfig_SetInt(config, "user_site_directory", 1) < 0
        || PyInitConfig_SetInt(config, "utf8_mode", 1) < 0
        || (executable != NULL && PyInitConfig_SetStr(config, "executable", executable) < 0)
        || Py_InitializeFromInitConfig(config) < 0) {
        PyInitConfig_GetError(config, &message);
        fprintf(stderr, "fastrobust cannot start Python: %s\n", message ? message : "it exited");
        PyInitConfig_Free(config);
        return -1;
    }
    PyInitConfig_Free(config);
    PyEval_SaveThread();
    return 0;
}

/* Requires the GIL. Returns -1 with a Python exception set, or 0. */
static inline int fastrobust_import_functions(void) {
    static const char* const names[] = FASTROBUST_FUNCTION_NAMES;
    size_t index;
    PyObject* capsules = PyImport_ImportModuleAttrString("fastrobust.capi", "__pyx_capi__");
    if (capsules == NULL) return -1;
    for (index = 0; index < sizeof names / sizeof *names; index++) {
        PyObject* capsule = PyDict_GetItemString(capsules, names[index]);
        void* address;
        if (capsule == NULL) break;
        address = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule));
        memcpy(&fastrobust_functions[index], &address, sizeof address);
    }
    Py_DECREF(capsules);
    if (index == sizeof names / sizeof *names && fastrobust_abi_version() == FASTROBUST_ABI_VERSION)
        return 0;
    PyErr_SetString(PyExc_ImportError, "This program was built against another fastrobust version.");
    return -1;
}

/* Import fastrobust. If the process has no interpreter, start one and release its GIL.
 *
 * `executable` is the path of the Python in whose environment fastrobust is installed, or NULL for
 * the python3 on the PATH. Returns 0, or prints the cause to stderr and returns -1.
 */
static inline int fastrobust_initialize(const char* executable) {
    PyGILState_STATE state;
    int status;
    if (!Py_IsInitialized() && fastrobust_start_interpreter(executable) < 0) return -1;
    state = PyGILState_Ensure();
    status = fastrobust_import_functions();
    if (status < 0) PyErr_Print();
    PyGILState_Release(state);
    return status;
}

#ifdef __cplusplus
}
#endif

#endif
