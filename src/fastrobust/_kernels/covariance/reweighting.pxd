# The reweighted MCD of one sample in general position, without Python.

from libc.math cimport sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from fastrobust._kernels.covariance.ellipsoid cimport find_support, get_support_size
from fastrobust._kernels.covariance.moments cimport StridedMatrix, compute_moments, get_moments_size
from fastrobust._kernels.design.loading cimport get_design_size, get_loading_size, load_predictors
from fastrobust._kernels.design.model cimport (
    COLLINEAR, OK, ROBUST_CONDITIONING, TOO_EXTREME, Data, Design, Status,
)
from fastrobust._kernels.primitives.matrix cimport allocate_vector, get_response
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace
from fastrobust._kernels.simd cimport loops as simd

# The constants depend only on the shape and on h. They include the small-sample factors.
cdef struct McdConstants:
    Py_ssize_t n_rows
    Py_ssize_t n_columns
    Py_ssize_t h
    double raw_consistency    # multiplies the sample covariance of the h rows
    double final_consistency  # multiplies the sample covariance of the rows within raw_cutoff
    double raw_cutoff
    double final_cutoff

# The caller sets the pointers.
cdef struct Ellipsoid:
    double* location
    double* factor   # upper triangular, with covariance = factor.T @ factor
    double* distances
    double* support  # 0 or 1 for each row


cdef inline Status find_best_subset(
    const Data* data, bint by_volume, double h, double* support, double* weights, Workspace work
) noexcept nogil:
    """The results of `find_support` for the caller's rows. `data` must have an intercept."""
    cdef Design design
    cdef Py_ssize_t n = data.n_rows
    cdef Status status = load_predictors(&design, data, ROBUST_CONDITIONING, support, &work)
    if status != OK:
        return status
    cdef double* padded_support = get_response(&design.matrix)  # the design has no response
    cdef double* padded_weights = allocate_vector(&work, n)
    design.matrix.n_columns -= 1
    find_support(&design.matrix, by_volume, h, data.seed, padded_support, padded_weights, work)
    memcpy(support, padded_support, n * sizeof(double))
    memcpy(weights, padded_weights, n * sizeof(double))
    return OK


cdef inline Py_ssize_t get_best_subset_size(const Data* data, int workers) noexcept nogil:
    return get_design_size(data) + data.n_rows + PADDING_RESERVE + max(
        get_loading_size(data), get_support_size(data.n_rows, data.n_predictors + 1, False, workers)
    )


cdef inline bint fit_support(
    const StridedMatrix* x, double consistency, Ellipsoid* out, Workspace work
) noexcept nogil:
    """The moments of out.support. Returns False if its rows may lie on a hyperplane."""
    cdef Py_ssize_t i
    cdef double count = simd.sum_values(out.support, NULL, x.n_rows)
    cdef double multiplier = sqrt(consistency * count / (count - 1))
    if not compute_moments(x, out.support, out.location, out.factor, out.distances, work):
        return False
    for i in range(x.n_columns * x.n_columns):
        out.factor[i] *= multiplier
    for i in range(x.n_rows):
        out.distances[i] /= multiplier
    return True


cdef inline Status estimate_mcd(
    const McdConstants* constants, const StridedMatrix* x, uint64_t seed, Ellipsoid* out,
    Workspace work,
) noexcept nogil:
    """Returns COLLINEAR if the raw or the final support lies on or near a hyperplane."""
    cdef Py_ssize_t i, n = x.n_rows, k = x.n_columns
    cdef Data data = Data(
        x.values, x.row_step, x.column_step, NULL, NULL, NULL, n, k, True, seed, NULL, NULL, NULL
    )
    cdef Status status = find_best_subset(
        &data, False, constants.h, out.support, out.distances, work
    )
    if status != OK:
        return status
    if not fit_support(x, constants.raw_consistency, out, work):
        return COLLINEAR
    cdef Py_ssize_t inlier_count = 0
    for i in range(n):
        inlier_count += out.distances[i] <= constants.raw_cutoff
    for i in range(n if inlier_count > k else 0):
        out.support[i] = out.distances[i] <= constants.raw_cutoff
    if not fit_support(x, constants.final_consistency, out, work):
        return COLLINEAR
    return OK if simd.find_max_magnitude(out.factor, k * k) < 1e150 else TOO_EXTREME


cdef inline Py_ssize_t get_mcd_size(Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    cdef Data data = Data(NULL, 0, 0, NULL, NULL, NULL, n, k, True, 0, NULL, NULL, NULL)
    return max(get_best_subset_size(&data, 1), get_moments_size(n, k))
