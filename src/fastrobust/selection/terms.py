"""The models that can be formed from the terms of a fit."""

import itertools

import numpy as np

from fastrobust._utils.types import Indices
from fastrobust.inference.hypothesis import Terms, find_tested_coefficients
from fastrobust.regression.results.fit import Fit

MAX_TERMS_FOR_ALL_SUBSETS = 15
# The optional terms that a model includes.
type Model = frozenset[str]


class ModelSpace:
    """Subsets of the optional terms that keep the parts of each interaction, and a coefficient."""

    def __init__(self, fit: Fit, keep: Terms) -> None:
        data = fit._sample
        self.term_indices = fit._terms
        required = set() if keep in ((), []) else set(find_tested_coefficients(fit, keep))
        required |= {0} if data.intercept else set()
        self.optional_terms = [
            term for term, indices in self.term_indices.items() if required.isdisjoint(indices)
        ]
        self.full_model: Model = frozenset(self.optional_terms)
        self._listed_terms = list(self.term_indices)[data.intercept :]
        parts = {} if data.encoding is None else data.encoding.parts
        parts = {term: parts[term] for term in self.term_indices if term in parts}
        self._interactions = {
            term: containing
            for term in parts
            if (containing := {other for other in parts if parts[term] < parts[other]})
        }

    def get_dropped_indices(self, model: Model) -> Indices:
        indices = (index for term in self.full_model - model for index in self.term_indices[term])
        return np.array(sorted(indices), dtype=np.intp)

    def get_terms(self, model: Model) -> tuple[str, ...]:
        """Return the model's optional and required terms in order, without the intercept."""
        absent = self.full_model - model
        return tuple(term for term in self._listed_terms if term not in absent)

    def is_valid(self, model: Model) -> bool:
        absent = self.full_model - model
        return len(absent) < len(self.term_indices) and all(
            self._interactions[term] <= absent for term in absent & self._interactions.keys()
        )

    def list_neighbours(self, model: Model) -> list[Model]:
        """Return the valid models that differ from `model` by one term."""
        return list(filter(self.is_valid, (model ^ {term} for term in self.optional_terms)))

    def list_subsets(self) -> list[Model]:
        term_count = len(self.optional_terms)
        if term_count > MAX_TERMS_FOR_ALL_SUBSETS:
            raise ValueError(
                f'search="all" takes at most {MAX_TERMS_FOR_ALL_SUBSETS} optional terms; got '
                f'{term_count}. Use search="stepwise".'
            )
        subsets = itertools.chain.from_iterable(
            itertools.combinations(self.optional_terms, size) for size in range(term_count + 1)
        )
        return list(filter(self.is_valid, map(frozenset, subsets)))
