from fastrobust._kernels.primitives.loss_functions cimport Loss
from fastrobust._kernels.runtime.workspace cimport Workspace

# The values 0 to 3 are the C interface's codes for the scale estimators.
cpdef enum StatisticKind:
    MAD_SCALE = 0
    QN = 1
    SN = 2
    M_SCALE = 3
    M_LOCATION
    HODGES_LEHMANN
    HARRELL_DAVIS
    MEDIAN
    TRIMMED_MEAN
    WINSORIZED_VARIANCE

cdef struct Statistic:
    StatisticKind kind
    Loss loss              # M_SCALE and M_LOCATION
    double breakdown       # M_SCALE
    const double* weights  # HARRELL_DAVIS: one for each order statistic
    double trim            # TRIMMED_MEAN and WINSORIZED_VARIANCE: the fraction at each end

cdef struct Bounds:
    double lower
    double upper

cdef double evaluate(
    const Statistic* statistic, double* x, Py_ssize_t n, Workspace work
) noexcept nogil
cdef double evaluate_sorted(
    const Statistic* statistic, const double* x, Py_ssize_t n, Workspace work
) noexcept nogil
cdef Py_ssize_t get_statistic_size(const Statistic* statistic, Py_ssize_t n) noexcept nogil
cdef Bounds partition_tails(double* x, Py_ssize_t n, double trim) noexcept nogil
cdef double evaluate_trimmed(
    StatisticKind kind, double trim, const double* x, Py_ssize_t n, Bounds bounds
) noexcept nogil
cdef double subtract_median(double* x, Py_ssize_t n) noexcept nogil
cdef double compute_raw_mad(const double* deviations, Py_ssize_t n, Workspace work) noexcept nogil


cdef inline double get_mad_factor() noexcept nogil:
    """Makes the MAD consistent for the normal standard deviation, with R's rounding."""
    return 1.4826


cdef inline double get_tie_tolerance() noexcept nogil:
    """Values that differ by less than this fraction of their magnitude are tied.

    It is 256 units in the last place, which covers decimals and their sums and differences.
    """
    return 5.684341886080802e-14
