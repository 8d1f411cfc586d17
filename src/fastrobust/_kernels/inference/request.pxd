# The inputs and outputs of a covariance computation.

cpdef enum CovarianceKind:
    HC2
    HC3
    CR2
    HAC
    MODEL
    HUBER_CORRECTED
    PLAIN
    SANDWICH
    CLUSTER
    UNSCALED  # scale**2 * inv(X'WX), which does not depend on the scores

cdef struct Clustering:
    const Py_ssize_t* codes  # from 0 to count - 1, for each input row that has weight
    Py_ssize_t count

cdef struct CovarianceRequest:
    CovarianceKind kind
    Clustering clusterings[3]    # one; or for two-way clusters both and their intersection
    int clustering_count
    Py_ssize_t lags              # for HAC
    const double* contrasts      # row-major, with p columns; NULL for the identity
    Py_ssize_t contrast_count
    bint is_joint                # one df, that of Hotelling's T-squared for all the contrasts

# What a fit leaves for inference, in the caller's units and rows.
cdef struct FitState:
    const double* coef
    double scale
    double bandwidth
    const double* residuals       # NULL: recompute them from `coef` and y
    const double* robust_weights  # may be NULL if they are those of the method's loss

# The caller sets the pointers.
cdef struct CovarianceResult:
    double* factor         # p by p, row-major. The covariance is factor @ factor.T
    double* standard_errors
    double* df             # for each contrast; NaN if the clusters cannot estimate its variance
    double* psi            # each row's score, for the rows that have weight; may be NULL
    double mean_slope      # of psi, with respect to the residual over the scale
    double psi_variance


cdef inline bint is_leverage_corrected(CovarianceKind kind) noexcept nogil:
    return kind in (HC2, HC3, CR2, HAC)


cdef inline bint is_clustered(CovarianceKind kind) noexcept nogil:
    return kind in (CR2, CLUSTER)


cdef inline Py_ssize_t count_df_values(
    const CovarianceRequest* request, Py_ssize_t p
) noexcept nogil:
    if request.contrasts == NULL:
        return p
    return 1 if request.is_joint else request.contrast_count
