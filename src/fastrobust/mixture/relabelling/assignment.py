"""Linear assignment, for many draws."""

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from fastrobust._utils.types import Floats, Indices


def solve_assignments(costs: Floats) -> Indices:
    """For each costs[t], the permutation p with the least sum of costs[t, j, p[j]]."""
    permutations = costs.argmin(axis=2)
    # If the row-wise minima form a permutation, it is optimal.
    has_conflict = (np.sort(permutations, axis=1) != np.arange(costs.shape[1])).any(axis=1)
    for t in np.flatnonzero(has_conflict):
        permutations[t] = linear_sum_assignment(costs[t])[1]
    return permutations
