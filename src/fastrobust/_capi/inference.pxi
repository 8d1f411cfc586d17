# The covariance of the fit that a workspace retains.

cdef enum:
    KIND_COUNT = 9

cdef CovarianceKind KINDS[KIND_COUNT]
KINDS[<int>COV_HC2], KINDS[<int>COV_HC3] = requests.HC2, requests.HC3
KINDS[<int>COV_CR2], KINDS[<int>COV_CLUSTER] = requests.CR2, requests.CLUSTER
KINDS[<int>COV_MODEL], KINDS[<int>COV_HUBER] = requests.MODEL, requests.HUBER_CORRECTED
KINDS[<int>COV_PLAIN], KINDS[<int>COV_SANDWICH] = requests.PLAIN, requests.SANDWICH
KINDS[<int>COV_HAC] = requests.HAC


cdef Py_ssize_t get_inference_extra_size(
    const Packed* packed, const model.Data* data, Py_ssize_t fit_size
) noexcept nogil:
    """The doubles that inference needs beyond `fit_size`, whose scratch memory it reuses."""
    cdef Py_ssize_t n = data.n_rows, q = data.n_predictors + 1
    cdef CovarianceRequest largest
    largest.kind, largest.contrasts = requests.CR2, NULL
    # Three arrays of cluster codes, and the outputs. Numbering clusters takes less scratch memory
    # than the covariance does.
    cdef Py_ssize_t covariance_size = (
        HEADER_SIZE + get_design_size(data) + 3 * n + q * (q + 3) + 2 * PADDING_RESERVE
        + inference.get_covariance_size(data, &largest)
    )
    cdef Py_ssize_t retained_size = (1 + packed.needs_initial_fit) * (3 * n + q) + PADDING_RESERVE
    return retained_size + max(covariance_size - fit_size, 0)


cdef Py_ssize_t get_inference_workspace_size(
    const double* method, Py_ssize_t n, Py_ssize_t k, int intercept, const double* weights,
    const double* freq_weights,
) noexcept nogil:
    cdef Py_ssize_t size = workspace_size(method, n, k, intercept, weights, freq_weights)
    cdef model.Data data = describe_shape(n, k, intercept, weights, freq_weights)
    return size + get_inference_extra_size(<const Packed*>method, &data, size) if size else 0


cdef Clustering number_clusters(
    const Design* design, const int64_t* labels, Py_ssize_t* codes, Workspace work
) noexcept nogil:
    """Number the labels of the rows that have weight from 0, with an open-addressing hash table."""
    cdef Py_ssize_t i, row, slot, capacity, count = 0, n = design.matrix.n_rows
    cdef int bit_count = 1
    while (<Py_ssize_t>1 << bit_count) < 2 * n:
        bit_count += 1
    capacity = <Py_ssize_t>1 << bit_count
    cdef Py_ssize_t* first_rows = allocate_indices(&work, capacity)
    memset(first_rows, -1, capacity * sizeof(Py_ssize_t))
    for i in range(n):
        row = get_input_row(design, i)
        slot = (<uint64_t>labels[row] * 0x9E3779B97F4A7C15ULL) >> (64 - bit_count)
        while first_rows[slot] >= 0 and labels[first_rows[slot]] != labels[row]:
            slot = (slot + 1) & (capacity - 1)
        if first_rows[slot] < 0:
            first_rows[slot], codes[row] = row, count
            count += 1
        codes[row] = codes[first_rows[slot]]
    return Clustering(codes, count)


cdef bint add_clusterings(
    CovarianceRequest* request, const Loaded* loaded, const int64_t* clusters,
    const int64_t* second_clusters, Workspace* work,
) noexcept nogil:
    """Returns whether each clustering has at least two clusters."""
    cdef const Design* design = &loaded.design
    cdef Py_ssize_t i, row, n = loaded.data.n_rows
    cdef Py_ssize_t* codes = allocate_indices(work, 3 * n)
    cdef Clustering first = number_clusters(design, clusters, codes, work[0])
    request.clusterings[0], request.clustering_count = first, 1
    if second_clusters == NULL:
        return first.count > 1
    cdef Clustering second = number_clusters(design, second_clusters, codes + n, work[0])
    cdef Workspace scratch = work[0]
    cdef int64_t* pairs = <int64_t*>allocate(&scratch, n)
    for i in range(design.matrix.n_rows):
        row = get_input_row(design, i)
        pairs[row] = first.codes[row] * second.count + second.codes[row]
    request.clusterings[1], request.clustering_count = second, 3
    request.clusterings[2] = number_clusters(design, pairs, codes + 2 * n, scratch)
    return first.count > 1 and second.count > 1


cdef bint are_lags_valid(const Loaded* loaded, CovarianceKind kind, Py_ssize_t lags) noexcept nogil:
    """HAC expands frequency weights into rows, so it has the limit of `check_expansion_limit`."""
    if kind != requests.HAC:
        return lags == 0
    return 0 <= lags < loaded.design.matrix.total <= max(1e7, 10.0 * loaded.data.n_rows)


cdef inline FitState get_fit_state(const model.Fit* result) noexcept nogil:
    return FitState(
        result.coef, result.scale, result.bandwidth, result.residuals, result.robust_weights
    )


cdef void expand_factor(
    const CovarianceResult* result, Py_ssize_t p, double* covariance
) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(p):
        for j in range(i + 1):
            covariance[i * p + j] = covariance[j * p + i] = (
                NAN if isnan(result.standard_errors[i] + result.standard_errors[j])
                else simd.dot(result.factor + i * p, result.factor + j * p, p)
            )


cdef int compute_covariance(
    int kind, const int64_t* clusters, const int64_t* second_clusters, Py_ssize_t lags,
    double* standard_errors, double* df, double* covariance, double* workspace,
) noexcept nogil:
    cdef const Loaded* loaded = <const Loaded*>workspace
    if workspace == NULL or loaded.magic_number != MAGIC_NUMBER or not (
        loaded.has_fit and 0 <= kind < KIND_COUNT
    ):
        return BAD_ARGUMENT
    if loaded.fit.coef == NULL:
        return SMALL_WORKSPACE
    cdef CovarianceRequest request
    memset(&request, 0, sizeof(CovarianceRequest))
    request.kind, request.lags = KINDS[kind], lags
    if is_clustered(request.kind) != (clusters != NULL) or (
        clusters == NULL and second_clusters != NULL
    ) or not are_lags_valid(loaded, request.kind, lags):
        return BAD_ARGUMENT
    cdef Workspace work = loaded.work
    if clusters != NULL and not add_clusterings(&request, loaded, clusters, second_clusters, &work):
        return TOO_FEW_ROWS

    cdef Py_ssize_t p = loaded.design.p
    cdef CovarianceResult result
    result.factor, result.psi = allocate(&work, p * p), NULL
    result.standard_errors, result.df = allocate(&work, p), allocate(&work, p)
    cdef FitState state = get_fit_state(&loaded.fit), initial = get_fit_state(&loaded.initial)
    cdef int status = inference.compute_covariance(
        &loaded.method, &loaded.design, &loaded.data, &state,
        NULL if initial.coef == NULL else &initial, &request, &result, work,
    )
    if status != OK:
        return status
    if isnan(result.factor[0]) and not loaded.fit.exact_fit:
        return TOO_FEW_ROWS  # with a small residual
    if standard_errors != NULL:
        memcpy(standard_errors, result.standard_errors, p * sizeof(double))
    if df != NULL:
        memcpy(df, result.df, p * sizeof(double))
    if covariance != NULL:
        expand_factor(&result, p, covariance)
    return OK
