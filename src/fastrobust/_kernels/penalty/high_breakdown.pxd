from libc.stdint cimport uint64_t

from fastrobust._kernels.penalty.problem cimport Iterate, PenalisedProblem
from fastrobust._kernels.primitives.matrix cimport Matrix
from fastrobust._kernels.runtime.workspace cimport Workspace
from fastrobust._kernels.solvers.convergence cimport StoppingRule

# A robust scale of the residuals: the root mean square of the smallest, or an S-scale.
cdef struct ScaleObjective:
    bint is_trimmed
    double coverage  # if trimmed, h / n; else 1 - mean(rho)
    double tuning    # of the bisquare, if not trimmed
    # If positive, local minima are ranked by scale * exp(df_cost * df / n), not by the objective.
    double df_cost

cdef double descend_scale(
    const PenalisedProblem* original, const ScaleObjective* objective, Iterate* iterate,
    StoppingRule rule, double* scale, Workspace work,
) noexcept nogil
cdef void search_penalised(
    const PenalisedProblem* problem, const ScaleObjective* objective, const Matrix* features,
    uint64_t seed, double* coef, Workspace work,
) noexcept nogil
cdef Py_ssize_t get_penalised_search_size(
    const PenalisedProblem* problem, const Matrix* features
) noexcept nogil
