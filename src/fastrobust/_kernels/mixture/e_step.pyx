"""The E step of a Gaussian mixture, which also draws the allocations of the Gibbs sampler."""

from libc.math cimport INFINITY, M_PI, NAN, log
from libc.string cimport memcpy, memset

from fastrobust._kernels.primitives.matrix cimport (
    allocate_matrix, allocate_vector, get_column, get_response, set_row_count,
)
from fastrobust._kernels.runtime.random cimport draw_uniform
from fastrobust._kernels.runtime.workspace cimport allocate, is_cancelled
from fastrobust._kernels.simd cimport loops as simd


cdef inline void centre_block(const Matrix* block, const double* mean, Matrix* out) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(block.n_columns):
        simd.affine_clip(
            get_column(block, j), 1, block.n_rows, mean[j], 1, INFINITY, get_column(out, j)
        )


cdef bint factor_components(Mixture mixture, double* factors, double* log_peaks) noexcept nogil:
    """Each covariance's factor, and the log of its weighted density at the mean."""
    cdef Py_ssize_t j, k, d = mixture.d
    cdef double* factor
    cdef double product
    for k in range(mixture.n_components):
        factor, product = factors + k * d * d, get_component(mixture, k)[0]
        memcpy(factor, get_component(mixture, k) + 1 + d, d * d * sizeof(double))
        if simd.factor_cholesky(factor, d, d, 1e-16):
            return False
        log_peaks[k] = -d / 2.0 * log(2 * M_PI)
        for j in range(d):
            product *= factor[j * d + j]
            if j % 8 == 7 or j == d - 1:
                log_peaks[k], product = log_peaks[k] + log(product), 1
        log_peaks[k] = max(log_peaks[k], -1e300)
    return True


cdef void draw_components(
    Matrix* responsibilities, Stream* stream, double* uniforms
) noexcept nogil:
    cdef Py_ssize_t i, k
    for i in range(responsibilities.n_rows):
        uniforms[i] = draw_uniform(stream)
    for k in range(responsibilities.n_columns):
        simd.mark_drawn(
            get_column(responsibilities, k), uniforms, responsibilities.n_rows,
            k == responsibilities.n_columns - 1,
        )


cdef double run_e_step(
    const Matrix* data, Mixture mixture, EStepOutputs outputs, Workspace work
) noexcept nogil:
    """Returns the log likelihood, or NaN if a covariance is singular."""
    cdef Py_ssize_t i, j, k, first, n, d = mixture.d, q = d + 1
    cdef Py_ssize_t component_count = mixture.n_components
    cdef Py_ssize_t block_size = min((data.n_rows + 31) & -32, <Py_ssize_t>BLOCK_ROW_COUNT)
    cdef double* factors = allocate(&work, component_count * d * d)
    cdef double* log_peaks = allocate(&work, component_count)
    cdef double* gram = allocate(&work, q * q)
    cdef double* scratch = allocate_vector(&work, 2 * block_size)
    cdef Matrix responsibilities = allocate_matrix(&work, block_size, component_count)
    cdef Matrix centred = allocate_matrix(&work, block_size, q)
    cdef Matrix block = allocate_matrix(&work, block_size, d)
    cdef double* whitened = allocate(&work, 32 * d)
    cdef double log_likelihood = 0
    if not factor_components(mixture, factors, log_peaks):
        return NAN
    if outputs.moments != NULL:
        memset(outputs.moments, 0, component_count * q * q * sizeof(double))
    if outputs.agreement != NULL:
        memset(outputs.agreement, 0, component_count * component_count * sizeof(double))
    for i in range(block_size):
        get_response(&centred)[i] = 1
    for j in range(d):
        memset(get_column(&block, j), 0, block_size * sizeof(double))

    for first in range(0, data.n_rows, 256):
        if is_cancelled(work):
            return NAN
        n = min(data.n_rows - first, block_size)
        if n < block_size:
            set_row_count(&centred, n)
            block.n_rows = responsibilities.n_rows = n
        for j in range(d):
            simd.affine_clip(get_column(data, j) + first, 1, n, 0, 1, 1e150, get_column(&block, j))
        for k in range(component_count):
            simd.compute_squared_distances(
                &block, get_component(mixture, k) + 1, factors + k * d * d, whitened,
                get_column(&responsibilities, k),
            )
        log_likelihood += simd.compute_distance_softmax(&responsibilities, log_peaks, scratch)
        if outputs.stream != NULL:
            draw_components(&responsibilities, outputs.stream, scratch)

        for k in range(component_count):
            if outputs.probabilities != NULL:
                memcpy(
                    get_column(outputs.probabilities, k) + first, get_column(&responsibilities, k),
                    n * sizeof(double),
                )
            if outputs.moments != NULL:
                centre_block(&block, get_component(mixture, k) + 1, &centred)
                simd.compute_gram(
                    &centred, get_response(&centred), get_column(&responsibilities, k), gram
                )
                for j in range(q * q):
                    outputs.moments[k * q * q + j] += gram[j]
            if outputs.agreement != NULL:
                simd.compute_logarithms(get_column(&responsibilities, k), n, scratch)
                for j in range(component_count):
                    outputs.agreement[j * component_count + k] += simd.dot(
                        get_column(outputs.reference, j) + first, scratch, n
                    )
    return log_likelihood if log_likelihood < INFINITY else NAN
