from fastrobust._kernels.primitives.loss_functions cimport Loss, LossComponent
from fastrobust._kernels.primitives.matrix cimport Matrix

# elementwise.pxi
# A row is in the band if the squared distance from abs(r) to `threshold` or to `median` is at most
# base + gain * leverage.
cdef struct HuberBand:
    double threshold
    double median
    double base
    double gain

cdef void evaluate_loss(
    const Loss* loss, LossComponent component, const double* r, Py_ssize_t n, double scale,
    double* out,
) noexcept nogil
cdef void affine_clip(
    const double* x, Py_ssize_t step, Py_ssize_t n, double centre, double factor, double bound,
    double* out,
) noexcept nogil
cdef void mark_within(const double* r, Py_ssize_t n, double bound, double* out) noexcept nogil
cdef void classify_residuals(
    double* r, const double* leverages, Py_ssize_t n, HuberBand band, double* classes
) noexcept nogil
cdef void compute_ramp(
    const double* r, Py_ssize_t n, double end, double slope, double* out
) noexcept nogil
cdef void multiply(double* x, const double* factors, Py_ssize_t n) noexcept nogil
cdef void add_scaled(double* y, double a, const double* x, Py_ssize_t n) noexcept nogil
cdef void compute_signs(const double* r, Py_ssize_t n, double* out) noexcept nogil
cdef void compute_power_derivatives(
    const double* r, Py_ssize_t n, double power, double smoothing, double unit, double* slopes,
    double* curvatures,
) noexcept nogil
cdef void compute_logarithms(const double* x, Py_ssize_t n, double* out) noexcept nogil
cdef void mark_drawn(
    double* probabilities, double* uniforms, Py_ssize_t n, bint last
) noexcept nogil
cdef double compute_distance_softmax(
    Matrix* matrix, const double* log_peaks, double* scratch
) noexcept nogil

# sums.pxi
cdef double sum_values(const double* x, const double* counts, Py_ssize_t n) noexcept nogil
cdef double sum_squares(const double* x, const double* counts, Py_ssize_t n) noexcept nogil
cdef double sum_signs(const double* x, const double* counts, Py_ssize_t n) noexcept nogil
cdef double count_below(const double* x, Py_ssize_t n, double bound) noexcept nogil
cdef void add_moments(const double* x, Py_ssize_t n, double centre, double* sums) noexcept nogil
cdef double sum_check_loss(
    const double* r, const double* counts, Py_ssize_t n, double tau
) noexcept nogil
cdef double sum_bisquare(
    const double* r, const double* counts, Py_ssize_t n, double width
) noexcept nogil
cdef double sum_bisquare_slope(
    const double* r, const double* counts, Py_ssize_t n, double width
) noexcept nogil
cdef double sum_capped_squares(
    const double* r, const double* counts, Py_ssize_t n, double bound
) noexcept nogil
cdef double count_within(
    const double* r, const double* counts, Py_ssize_t n, double bound
) noexcept nogil
cdef double find_max_magnitude(const double* r, Py_ssize_t n) noexcept nogil

# scans.pxi
cdef Py_ssize_t collect_band(
    const double* r, Py_ssize_t n, double low, double high, Py_ssize_t max_count, double* out
) noexcept nogil
cdef Py_ssize_t find_band(
    const double* r, Py_ssize_t n, double low, double high, Py_ssize_t* rows
) noexcept nogil
cdef Py_ssize_t find_inside(
    const double* x, Py_ssize_t n, double low, double high, Py_ssize_t* rows
) noexcept nogil
cdef Py_ssize_t find_outside(
    const double* x, Py_ssize_t n, double low, double high, Py_ssize_t* rows
) noexcept nogil
cdef Py_ssize_t find_changes(
    const double* before, const double* after, Py_ssize_t n, Py_ssize_t max_count, Py_ssize_t* rows
) noexcept nogil
cdef Py_ssize_t find_sign_mismatches(
    const double* r, const double* signs, Py_ssize_t n, double tolerance, Py_ssize_t* rows
) noexcept nogil
cdef Py_ssize_t find_crossings(
    const double* r, const double* slopes, const double* signs, Py_ssize_t n, double max_distance,
    double min_slope, Py_ssize_t* rows,
) noexcept nogil
cdef Py_ssize_t find_cutoff_crossings(
    const double* r, const double* weights, const double* counts, Py_ssize_t n, double low,
    double high, Py_ssize_t max_count, Py_ssize_t* rows,
) noexcept nogil

# products.pxi
cdef enum:
    SERIES_TERMS = 12
    SLICE_TERMS = 4

cdef void add_cell_moments(
    const double* positions, const double* y, Py_ssize_t n, Py_ssize_t n_cells, bint is_sliced,
    double* moments, double* y_moments,
) noexcept nogil
cdef double dot(const double* x, const double* y, Py_ssize_t n) noexcept nogil
cdef void subtract_matvec(
    const Matrix* matrix, Py_ssize_t p, const double* coef, const double* start, double* out
) noexcept nogil
cdef void multiply_transposed(
    const Matrix* matrix, Py_ssize_t p, const double* v, double* out
) noexcept nogil
cdef void compute_row_squares(const Matrix* matrix, double* out) noexcept nogil
cdef void compute_weighted_row_squares(
    const Matrix* matrix, Py_ssize_t p, const double* column_weights, double* out
) noexcept nogil

# gram.pxi
cdef enum:
    FLOAT32_BLOCK = 512
    FLOAT32_STRIDE = FLOAT32_BLOCK + 16  # floats of `scratch` for each of n_columns + 2 columns

cdef void compute_gram(
    const Matrix* matrix, const double* last, const double* weights, double* out
) noexcept nogil
cdef void compute_cross_products(
    const Matrix* left, const Matrix* right, double* out
) noexcept nogil
cdef void compute_gram_float32(const Matrix* matrix, double* scratch, double* out) noexcept nogil

# triangular.pxi
cdef Py_ssize_t factor_cholesky(
    double* a, Py_ssize_t p, Py_ssize_t stride, double floor
) noexcept nogil
cdef void solve_lower(
    const double* factor, Py_ssize_t p, Py_ssize_t stride, double* x
) noexcept nogil
cdef void solve_upper(
    const double* factor, Py_ssize_t p, Py_ssize_t stride, double* x
) noexcept nogil
cdef void read_solution(const double* system, Py_ssize_t p, double* x) noexcept nogil
cdef void solve_upper_right(
    const Matrix* matrix, Py_ssize_t p, const double* factor, Py_ssize_t stride, Matrix* out
) noexcept nogil
cdef void compute_squared_distances(
    const Matrix* matrix, const double* centre, const double* factor, double* scratch, double* out
) noexcept nogil
cdef bint eliminate_row(
    double* rows, Py_ssize_t* pivots, Py_ssize_t rank, Py_ssize_t p, Py_ssize_t stride
) noexcept nogil
cdef void multiply_rows(
    const double* rows, Py_ssize_t n_rows, Py_ssize_t p, const double* x, double* out
) noexcept nogil
cdef void pivot_rows(
    double* rows, Py_ssize_t p, const double* entries, Py_ssize_t index
) noexcept nogil
