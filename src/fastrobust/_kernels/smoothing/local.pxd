from fastrobust._kernels.primitives.matrix cimport get_matrix_size
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace
from fastrobust._kernels.solvers.m_estimator cimport get_m_estimator_size

cpdef enum Kernel:
    GAUSSIAN
    EPANECHNIKOV
    BOX
    TRICUBE

# The fields of a LocalFit to compute.
cpdef enum Detail:
    VALUE
    GAIN            # also the value and the leverage
    ERROR_VARIANCE  # all

cdef enum:
    MAX_COEFFICIENTS = 6  # the bias correction of a cubic's third derivative is a quintic

cdef struct Smoother:
    const double* x       # sorted
    const double* y
    const double* counts  # or NULL
    Py_ssize_t n
    Kernel kernel
    double bandwidth
    double error_bandwidth  # infinite for least squares
    int degree
    int derivative
    bint reduces_degree  # where the window does not determine the polynomial
    Detail detail

# All NaN where the window has too few distinct values.
cdef struct LocalFit:
    double value
    double gain            # the variance of the value, divided by that of an error
    double leverage        # the weight in the value of an observation at the point itself
    double error_variance  # E[psi**2] / E[psi']**2 in the window
    double df              # the degrees of freedom of error_variance

cdef LocalFit fit_locally(const Smoother* smoother, double at, Workspace work) noexcept nogil
cdef double sum_kernel(const Smoother* smoother, double at, Workspace work) noexcept nogil


cdef inline Py_ssize_t get_local_size(Py_ssize_t n, int degree) noexcept nogil:
    cdef Py_ssize_t matrix_size = get_matrix_size(n + 128, degree + 6)
    return matrix_size + get_m_estimator_size(n, degree + 1) + PADDING_RESERVE
