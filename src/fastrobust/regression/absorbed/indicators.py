"""The absorbed route for a formula's factor of many levels, with the result of the dense fit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastrobust._utils.types import Indices
from fastrobust.regression.absorbed.data import Factor
from fastrobust.regression.absorbed.fitting import can_absorb, fit_factors
from fastrobust.regression.absorbed.result import AbsorbedFit
from fastrobust.regression.collinearity import CollinearityError
from fastrobust.regression.data import RegressionData
from fastrobust.regression.errors import emit_fit_warnings
from fastrobust.regression.methods.base import Method
from fastrobust.regression.offset import add_offset
from fastrobust.regression.results.fit import Fit


class IndicatorTerm(NamedTuple):
    """Code 0 is the reference level, and code j that of the coefficient at indices[j - 1]."""

    indices: Indices
    codes: Indices


def _read_indicators(sample: RegressionData, indices: Indices) -> IndicatorTerm | None:
    """None unless the columns indicate disjoint levels, each of which has weight."""
    first, active = indices[0] - sample.intercept, sample.active
    block = sample.x[:, first : first + len(indices)]
    rows, columns = np.divmod(np.flatnonzero(block > 0), len(indices))
    codes = np.zeros(len(block), np.intp)
    codes[rows] = columns + 1
    if (block[rows, columns] != 1).any() or (np.diff(rows) == 0).any() or (block < 0).any():
        return None
    has_weight = np.bincount(codes[active], minlength=len(indices) + 1) > 0
    is_complete = has_weight[1:].all() and has_weight[0] == sample.intercept
    return IndicatorTerm(indices, codes) if is_complete else None


def _expand_result(fit: AbsorbedFit, sample: RegressionData, terms: list[IndicatorTerm]) -> Fit:
    coef, is_slope = np.empty(sample.p), np.arange(sample.p) >= sample.intercept
    for term, effects in zip(terms, fit._effects, strict=True):
        coef[term.indices] = effects[1:] - (effects[0] if sample.intercept else 0)
        is_slope[term.indices] = False
    coef[is_slope] = fit.coef
    if sample.intercept:
        coef[0] = fit._effects[0][0]
    initial = fit.initial
    if isinstance(initial, AbsorbedFit):
        initial = _expand_result(initial, sample, terms)
    return replace(fit._view_predictors(), coef=coef, initial=initial, _sample=sample)


def fit_large_factors(
    sample: RegressionData,
    factor_terms: list[Indices],
    method: Method,
    seed: int,
    workers: int | None,
) -> Fit | None:
    """None if the route does not apply. `factor_terms` has each categorical term's coefficients."""
    if not can_absorb(method) or sample.n <= sample.p:
        return None
    terms = [term for indices in factor_terms if (term := _read_indicators(sample, indices))]
    terms.sort(key=lambda term: -len(term.indices))
    if not terms or len(terms[0].indices) < max(map(len, factor_terms)):
        return None
    if sample.intercept + sum(len(term.indices) for term in terms) == sample.p:
        terms.pop()  # the solvers need one column of X
    if not terms:
        return None
    absorbed = np.concatenate([np.arange(sample.intercept), *(term.indices for term in terms)])
    factors = tuple(Factor("", term.codes, np.arange(len(term.indices) + 1)) for term in terms)
    data = replace(sample.without(absorbed), offset=None)
    try:
        fit = fit_factors(data, factors, method, seed, workers, sample.intercept)
    except CollinearityError:
        return None  # the dense route names the columns
    if fit._sample.rank < sample.p:
        return None
    copies = {
        name: values.copy()
        for name in ("weights", "counts")
        if (values := getattr(sample, name)) is not None
    }
    result = add_offset(_expand_result(fit, replace(sample, **copies), terms))
    emit_fit_warnings(result, True)
    return result
