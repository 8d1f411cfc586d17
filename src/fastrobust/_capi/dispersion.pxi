# Univariate scales, and the MCD.

cdef double M_SCALE_TUNING = get_resistant_bisquare(0.5).tuning


cdef inline Statistic create_scale_statistic(int estimator) noexcept nogil:
    return Statistic(
        kind=<StatisticKind>estimator, loss=Loss(BISQUARE, M_SCALE_TUNING, 0, 0), breakdown=0.5,
        weights=NULL, trim=0,
    )


cdef Py_ssize_t scale_workspace_size(Py_ssize_t n) noexcept nogil:
    cdef Statistic largest_statistic = create_scale_statistic(QN)
    return n + get_statistic_size(&largest_statistic, n)


cdef int scale(
    int estimator, const double* x, Py_ssize_t n, double* out, double* workspace, Py_ssize_t size
) noexcept nogil:
    if x == NULL or out == NULL or workspace == NULL or n >= 2147483648LL or not (
        MAD <= estimator <= M_SCALE
    ):
        return BAD_ARGUMENT
    out[0] = NAN
    if n < 1:
        return TOO_FEW_ROWS
    if size < scale_workspace_size(n):
        return SMALL_WORKSPACE
    if not simd.find_max_magnitude(x, n) < INFINITY:
        return NOT_FINITE
    cdef Statistic statistic = create_scale_statistic(estimator)
    cdef Workspace work = create_workspace(workspace, size, NULL)
    workspace[0] = 0  # a design that was loaded here is no longer valid
    cdef double* copy = allocate(&work, n)
    memcpy(copy, x, n * sizeof(double))
    out[0] = evaluate(&statistic, copy, n, work)
    return OK


cdef Py_ssize_t get_mcd_workspace_size(const double* method) noexcept nogil:
    if method == NULL or method[0] != MCD_MAGIC_NUMBER:
        return 0
    cdef const McdConstants* constants = &(<const Packed*>method).mcd
    cdef Py_ssize_t n = constants.n_rows, k = constants.n_columns
    return 2 * n + k * (k + 1) + PADDING_RESERVE + get_mcd_size(n, k)


cdef int fit_mcd(
    const double* method, const double* x, Py_ssize_t row_step, Py_ssize_t column_step,
    Py_ssize_t n, Py_ssize_t k, double* location, double* covariance, double* distances,
    double* cutoff, double* workspace, Py_ssize_t size,
) noexcept nogil:
    cdef Py_ssize_t i, j, required_size = get_mcd_workspace_size(method)
    if required_size == 0 or x == NULL or location == NULL or covariance == NULL:
        return BAD_ARGUMENT
    cdef const McdConstants* constants = &(<const Packed*>method).mcd
    if workspace == NULL or n != constants.n_rows or k != constants.n_columns:
        return BAD_ARGUMENT
    if size < required_size:
        return SMALL_WORKSPACE
    cdef Workspace work = create_workspace(workspace, size, NULL)
    cdef StridedMatrix sample = StridedMatrix(x, n, k, row_step, column_step)
    cdef Ellipsoid result
    workspace[0] = 0  # a design that was loaded here is no longer valid
    result.location, result.factor = allocate(&work, k), allocate(&work, k * k)
    result.distances, result.support = allocate(&work, n), allocate(&work, n)
    cdef int status = estimate_mcd(constants, &sample, 0, &result, work)
    if status != OK:
        return status
    memcpy(location, result.location, k * sizeof(double))
    memset(covariance, 0, k * k * sizeof(double))
    for i in range(k):
        for j in range(i, k):
            simd.add_scaled(covariance + j * k, result.factor[i * k + j], result.factor + i * k, k)
    if distances != NULL:
        memcpy(distances, result.distances, n * sizeof(double))
    if cutoff != NULL:
        cutoff[0] = constants.final_cutoff
    return OK
