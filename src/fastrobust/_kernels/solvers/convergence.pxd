# The stopping rule of irls.pyx. A step's length is the weighted root mean square of the change that
# it makes in the fitted values.

cdef struct StoppingRule:
    int max_iter
    double tolerance  # on a step's length, relative to the scale


cdef inline bint has_converged(
    StoppingRule rule, double scale, double rounding_error, double plain_length,
    double accelerated_length,
) noexcept nogil:
    """Whether both steps are within the tolerance, or the plain one is only rounding error.

    A plain step underestimates the distance to the solution where convergence is slow, and the
    accelerated step does not. `accelerated_length` is 0 if there is no such step.
    """
    cdef double threshold = max(rule.tolerance * scale, rounding_error)
    return plain_length <= rounding_error or (
        plain_length <= threshold and accelerated_length <= threshold
    )
