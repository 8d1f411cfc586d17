"""Give each draw the labels that bring it nearest to a centre, in a metric that couples components.

That is a quadratic assignment. All permutations are tried for a few components, and otherwise pairs
are swapped until no swap reduces the distance.
"""

from libc.string cimport memcpy

from fastrobust._kernels.simd cimport loops as simd

import numpy as np

cdef enum:
    MAX_TO_ENUMERATE = 4

# One draw: `block_count` blocks of `width` features, and the gradient precision @ (draw - centre).
cdef struct Draw:
    double* features
    Py_ssize_t* labels
    double* gradient
    double* difference
    const double* precision
    Py_ssize_t block_count
    Py_ssize_t width


cdef double compute_swap_cost(Draw* draw, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """The change in the squared distance if blocks a and b are swapped."""
    cdef Py_ssize_t f, g, m = draw.width, size = draw.block_count * m
    cdef const double* row_a
    cdef const double* row_b
    cdef double inner, change = 0
    for f in range(m):
        draw.difference[f] = draw.features[b * m + f] - draw.features[a * m + f]
    for f in range(m):
        row_a, row_b = draw.precision + (a * m + f) * size, draw.precision + (b * m + f) * size
        inner = 2 * (draw.gradient[a * m + f] - draw.gradient[b * m + f])
        for g in range(m):
            inner += draw.difference[g] * (
                row_a[a * m + g] - row_a[b * m + g] - row_b[a * m + g] + row_b[b * m + g]
            )
        change += draw.difference[f] * inner
    return change


cdef void swap_blocks(Draw* draw, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    cdef Py_ssize_t f, m = draw.width, size = draw.block_count * m
    cdef double* first = draw.features + a * m
    cdef double* second = draw.features + b * m
    for f in range(m):
        simd.add_scaled(
            draw.gradient, second[f] - first[f], draw.precision + (a * m + f) * size, size
        )
        simd.add_scaled(
            draw.gradient, first[f] - second[f], draw.precision + (b * m + f) * size, size
        )
        first[f], second[f] = second[f], first[f]
    draw.labels[a], draw.labels[b] = draw.labels[b], draw.labels[a]


cdef void enumerate_permutations(Draw* draw, Py_ssize_t* best) noexcept nogil:
    """Heap's algorithm, which reaches each permutation by one swap from the last."""
    cdef Py_ssize_t[MAX_TO_ENUMERATE] counters = [0, 0, 0, 0]
    cdef Py_ssize_t other, k = 1
    cdef double change = 0, min_change = -1e-7
    while k < draw.block_count:
        if counters[k] < k:
            other = counters[k] if k % 2 else 0
            change += compute_swap_cost(draw, other, k)
            swap_blocks(draw, other, k)
            if change < min_change:
                min_change = change
                memcpy(best, draw.labels, draw.block_count * sizeof(Py_ssize_t))
            counters[k], k = counters[k] + 1, 1
        else:
            counters[k], k = 0, k + 1


cdef void run_local_search(Draw* draw, Py_ssize_t* best) noexcept nogil:
    cdef Py_ssize_t a, b
    cdef bint improved = True
    while improved:
        improved = False
        for b in range(draw.block_count):
            for a in range(b):
                if compute_swap_cost(draw, a, b) < -1e-7:
                    swap_blocks(draw, a, b)
                    improved = True
    memcpy(best, draw.labels, draw.block_count * sizeof(Py_ssize_t))


def improve_labels(
    double[:, :, ::1] features, double[:, ::1] gradients, const double[:, ::1] precision,
    Py_ssize_t[:, ::1] labels,
):
    """Update `labels`, the order of `features`. Overwrites `features` and `gradients`."""
    cdef Py_ssize_t t, block_count = features.shape[1], width = features.shape[2]
    cdef double[::1] difference = np.empty(width)
    cdef Py_ssize_t[::1] current = np.empty(block_count, np.intp)
    cdef Draw draw = Draw(
        NULL, &current[0], NULL, &difference[0], &precision[0, 0], block_count, width
    )
    with nogil:
        for t in range(features.shape[0]):
            draw.features, draw.gradient = &features[t, 0, 0], &gradients[t, 0]
            memcpy(draw.labels, &labels[t, 0], block_count * sizeof(Py_ssize_t))
            if block_count <= MAX_TO_ENUMERATE:
                enumerate_permutations(&draw, &labels[t, 0])
            else:
                run_local_search(&draw, &labels[t, 0])
