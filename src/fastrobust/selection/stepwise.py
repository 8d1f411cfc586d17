"""Stepwise search, and a starting model for it that needs no refitting."""

from collections.abc import Callable

import numpy as np

from fastrobust._utils.types import Floats
from fastrobust.regression.results.fit import Fit
from fastrobust.selection.terms import Model, ModelSpace

# A term whose Wald chi-square exceeds its penalty by this factor is kept without a refit.
DECISIVE_RATIO = 20


def eliminate_by_wald(fit: Fit, space: ModelSpace, penalty: float) -> tuple[Model, Model]:
    """Drop terms one at a time while a Wald chi-square is below `penalty` for each coefficient.

    In the quadratic approximation to the objective, dropping a term conditions the other
    coefficients on its being zero. That is one Schur complement, in place of a refit.

    Returns the resulting model, and those of its terms whose chi-square is decisive.
    """
    model = space.full_model
    try:
        covariance = fit.cov("model")
    except ValueError:  # the method or this fit has no covariance
        return model, frozenset()
    sd = np.sqrt(np.diagonal(covariance))
    if not (np.isfinite(covariance).all() and sd.all()):
        return model, frozenset()
    z, correlation = fit.coef / sd, covariance / sd / sd[:, None]

    def invert_block(indices: list[int]) -> Floats:
        block = correlation[indices][:, indices]
        return 1 / block if len(indices) == 1 else np.linalg.pinv(block, hermitian=True)

    def compute_chi_square(term: str) -> float:
        indices = space.term_indices[term]
        chi_square = float(z[indices] @ invert_block(indices) @ z[indices])
        return chi_square if 0 <= chi_square < np.inf else np.nan  # else rounding has spoiled it

    costs = {term: penalty * len(space.term_indices[term]) for term in space.optional_terms}
    with np.errstate(all="ignore"):
        while True:
            chi_squares = {
                term: compute_chi_square(term)
                for term in space.optional_terms
                if term in model and space.is_valid(model - {term})
            }
            gains = {t: costs[t] - value for t, value in chi_squares.items() if value < costs[t]}
            if not gains:
                decisive = (
                    t for t, value in chi_squares.items() if value > DECISIVE_RATIO * costs[t]
                )
                return model, frozenset(decisive)
            term = max(gains, key=gains.__getitem__)
            indices, model = space.term_indices[term], model - {term}
            slopes = correlation[:, indices] @ invert_block(indices)
            z, correlation = z - slopes @ z[indices], correlation - slopes @ correlation[indices]


def search_stepwise(
    space: ModelSpace, start: Model, decisive_terms: Model, score: Callable[[Model], float]
) -> None:
    """Drop or add the term that lowers `score` most, until none lowers it.

    `decisive_terms` stay, unless a term outside `start` enters, which may make them redundant.
    """
    current = start
    while True:
        required = decisive_terms if current <= start else frozenset()
        neighbours = (model for model in space.list_neighbours(current) if required <= model)
        best = min([current, *neighbours], key=score)
        if best == current:
            return
        current = best
