from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.workspace cimport Workspace

cdef enum:
    SAMPLE_SIZE = 15

cdef struct LocationScale:
    double centre
    double scale   # NaN if a sampled value is not finite
    bint has_ties

cdef void select_sample_rows(const Matrix* matrix, Py_ssize_t* sample_rows) noexcept nogil
cdef LocationScale estimate_location_scale(double* sample, bint centred) noexcept nogil
cdef LocationScale measure_location_scale(
    const Matrix* matrix, const double* x, double guess, bint centred, Workspace work
) noexcept nogil


cdef inline LocationScale find_location_scale(
    const Matrix* matrix, const double* x, bint centred, Workspace work
) noexcept nogil:
    """The location and scale of a contiguous column, from a few rows if they suffice."""
    cdef double sample[SAMPLE_SIZE]
    cdef Py_ssize_t sample_rows[SAMPLE_SIZE]
    cdef Py_ssize_t i
    select_sample_rows(matrix, sample_rows)
    for i in range(SAMPLE_SIZE):
        sample[i] = x[sample_rows[i]]
    cdef LocationScale estimate = estimate_location_scale(sample, centred)
    return measure_location_scale(
        matrix, x, estimate.centre, centred, work
    ) if estimate.scale == 0 else estimate
