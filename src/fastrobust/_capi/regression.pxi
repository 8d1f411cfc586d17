# Linear fits.

# The header of a workspace.
cdef struct Loaded:
    double magic_number
    model.Method method
    model.Data data
    Design design
    Workspace work
    # The latest fit, for `compute_covariance`. A `coef` is NULL if that stage is not retained.
    model.Fit fit
    model.Fit initial
    bint has_fit

cdef Py_ssize_t HEADER_SIZE = sizeof(Loaded) // sizeof(double) + 1


cdef inline model.Data describe_shape(
    Py_ssize_t n, Py_ssize_t k, int intercept, const double* weights, const double* freq_weights
) noexcept nogil:
    return model.Data(
        NULL, 0, 0, NULL, weights, freq_weights, n, k, intercept != 0, 0, NULL, NULL, NULL
    )


cdef Py_ssize_t workspace_size(
    const double* method, Py_ssize_t n, Py_ssize_t k, int intercept, const double* weights,
    const double* freq_weights,
) noexcept nogil:
    if method == NULL or method[0] != MAGIC_NUMBER or k < 0 or not (
        0 <= n < 2147483648LL and 0 < k + (intercept != 0) <= 5000
    ):
        return 0
    cdef model.Data data = describe_shape(n, k, intercept, weights, freq_weights)
    return HEADER_SIZE + k + PADDING_RESERVE + linear.get_linear_size(
        &(<const Packed*>method).method, &data, 1
    )


cdef void set_row_outputs(model.Fit* result, double* rows, Py_ssize_t n) noexcept nogil:
    result.fitted, result.residuals, result.robust_weights = rows, rows + n, rows + 2 * n


cdef void allocate_fit(model.Fit* result, const model.Data* data, Workspace* work) noexcept nogil:
    result.coef, result.check_uniqueness = allocate(work, data.n_predictors + 1), False
    set_row_outputs(result, allocate(work, 3 * data.n_rows), data.n_rows)


cdef int load_design(
    const double* method, const double* x, Py_ssize_t row_step, Py_ssize_t column_step,
    Py_ssize_t n, Py_ssize_t k, int intercept, const double* weights, const double* freq_weights,
    double* workspace, Py_ssize_t size,
) noexcept nogil:
    cdef Py_ssize_t required_size = workspace_size(method, n, k, intercept, weights, freq_weights)
    cdef const Packed* packed = <const Packed*>method
    cdef Loaded* loaded = <Loaded*>workspace
    if workspace != NULL and size > 0:
        loaded.magic_number = 0
    if required_size == 0 or workspace == NULL or (x == NULL and k):
        return BAD_ARGUMENT
    if size < required_size:
        return SMALL_WORKSPACE
    loaded.method = packed.method
    loaded.data = describe_shape(n, k, intercept, weights, freq_weights)
    loaded.data.x, loaded.data.row_step, loaded.data.column_step = x, row_step, column_step
    loaded.work = create_workspace(workspace + HEADER_SIZE, size - HEADER_SIZE, NULL)
    loaded.fit.coef, loaded.initial.coef, loaded.has_fit = NULL, NULL, False
    if size >= required_size + get_inference_extra_size(packed, &loaded.data, required_size):
        allocate_fit(&loaded.fit, &loaded.data, &loaded.work)
        if packed.needs_initial_fit:
            allocate_fit(&loaded.initial, &loaded.data, &loaded.work)
    cdef double* dependence = allocate(&loaded.work, k + 1)
    cdef int status = load_predictors(
        &loaded.design, &loaded.data, linear.get_conditioning(&loaded.method), dependence,
        &loaded.work,
    )
    loaded.magic_number = MAGIC_NUMBER if status == OK else 0
    return status


cdef int fit_response(
    const double* y, double* coef, double* summary, double* rows, double* workspace
) noexcept nogil:
    cdef Loaded* loaded = <Loaded*>workspace
    if workspace == NULL or loaded.magic_number != MAGIC_NUMBER:
        return BAD_ARGUMENT
    loaded.has_fit = False
    if y == NULL or coef == NULL:
        return BAD_ARGUMENT
    cdef Py_ssize_t n = loaded.data.n_rows
    cdef bint is_retained = loaded.fit.coef != NULL
    cdef model.Fit direct
    cdef model.Fit* result = &loaded.fit if is_retained else &direct
    direct.coef, direct.residuals, direct.check_uniqueness = coef, NULL, False
    if rows != NULL:
        set_row_outputs(&direct, rows, n)
    loaded.data.y = y
    cdef int status = linear.fit_response(
        &loaded.method, &loaded.design, &loaded.data, result,
        NULL if loaded.initial.coef == NULL else &loaded.initial, loaded.work,
    )
    if status > NOT_CONVERGED:
        return status
    loaded.has_fit = True
    if is_retained:
        memcpy(coef, result.coef, loaded.design.p * sizeof(double))
        if rows != NULL:
            memcpy(rows, result.fitted, 3 * n * sizeof(double))
    if summary != NULL:
        summary[<int>SCALE], summary[<int>OBJECTIVE] = result.scale, result.objective
        summary[<int>N_ITER], summary[<int>EXACT_FIT] = result.n_iter, result.exact_fit
    return status


cdef int fit(
    const double* method, const double* x, Py_ssize_t row_step, Py_ssize_t column_step,
    const double* y, Py_ssize_t n, Py_ssize_t k, int intercept, const double* weights,
    const double* freq_weights, double* coef, double* summary, double* rows, double* workspace,
    Py_ssize_t size,
) noexcept nogil:
    cdef int status = load_design(
        method, x, row_step, column_step, n, k, intercept, weights, freq_weights, workspace, size
    )
    return fit_response(y, coef, summary, rows, workspace) if status == OK else status
