# One pass of lowess over increasing points.
cdef struct TricubeTask:
    const double* x        # sorted
    const double* y        # standardised
    const double* weights  # the robustness weights
    Py_ssize_t n_rows
    const double* at       # sorted
    const double* bandwidths
    Py_ssize_t n_points
    Py_ssize_t neighbour_count
    int degree
    double min_spread      # a window whose x has no larger deviation gets a constant
    double* out            # NaN where no row in the window has weight

cdef void fit_tricube(const TricubeTask* task) noexcept nogil
cdef void compute_robustness_weights(
    const double* r, Py_ssize_t n, double cutoff, double* out
) noexcept nogil
cdef double sum_weights_below(
    const double* x, const double* weights, Py_ssize_t n, double bound
) noexcept nogil
cdef void add_to_bins(
    const double* x, const double* weights, Py_ssize_t n, double start, double spacing, int last,
    double* bins,
) noexcept nogil
