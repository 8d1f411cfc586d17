from fastrobust._kernels.primitives.matrix cimport Matrix, get_matrix_size
from fastrobust._kernels.runtime.random cimport Stream
from fastrobust._kernels.runtime.workspace cimport PADDING_RESERVE, Workspace

cdef enum:
    BLOCK_ROW_COUNT = 256

# Each component is its weight, its mean, and its covariance, one after the other.
cdef struct Mixture:
    double* values
    Py_ssize_t n_components
    Py_ssize_t d

# The outputs of one pass over the data. Each may be NULL.
cdef struct EStepOutputs:
    Stream* stream          # if set, each row's responsibilities become a random 0/1 draw
    double* moments         # for each component, the weighted Gram matrix of [x - mean, 1]
    Matrix* probabilities   # a column for each component
    const Matrix* reference  # other probabilities, to be compared with these in `agreement`
    double* agreement       # [j, k] = sum(reference[:, j] * log(probabilities[:, k]))

cdef double run_e_step(
    const Matrix* data, Mixture mixture, EStepOutputs outputs, Workspace work
) noexcept nogil


cdef inline Py_ssize_t get_component_size(Py_ssize_t d) noexcept nogil:
    return 1 + d + d * d


cdef inline double* get_component(Mixture mixture, Py_ssize_t k) noexcept nogil:
    return mixture.values + k * get_component_size(mixture.d)


cdef inline Py_ssize_t get_e_step_size(Py_ssize_t n_components, Py_ssize_t d) noexcept nogil:
    return get_matrix_size(
        BLOCK_ROW_COUNT, 2 * n_components + 3 * d + 5
    ) + (n_components + 2) * (d + 1) * (d + 1) + PADDING_RESERVE
