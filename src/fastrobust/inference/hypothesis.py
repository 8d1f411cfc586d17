"""The hypotheses and results of tests."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.special import chdtrc, fdtrc

from fastrobust._utils.frozen import Frozen
from fastrobust._utils.tables import MIN_PVALUE, format_list
from fastrobust._utils.types import Floats, Indices
from fastrobust.regression.results.estimates import Estimates

type Terms = int | str | Iterable[int | str]


@dataclass(frozen=True, eq=False, repr=False)
class TestResult(Frozen):
    """A test of one fit, or with arrays, of each fit in a batch.

    Attributes
    ----------
    statistic, pvalue : float or ndarray
        NaN for a fit of a batch that has no such test.
    df : tuple
        The numerator's and the denominator's degrees of freedom. The second is infinite for a
        normal reference, and an array if it differs among the fits of a batch.
    description : str
        The method, the hypothesis and the assumptions.

    Examples
    --------
    >>> fit = fr.fit("loss ~ air + temp + acid", fr.datasets.load("stackloss"), method="ls")
    >>> result = fr.drop_test(fit, drop="acid")
    >>> round(result.statistic, 3), round(result.pvalue, 3)
    (0.947, 0.344)
    """

    statistic: float | Floats
    df: tuple[int, float | Floats]
    pvalue: float | Floats
    description: str = ""

    __test__ = False  # for pytest, in users' test suites

    def __repr__(self) -> str:
        if isinstance(self.statistic, np.ndarray):
            return f"{self.description}\n{len(self.statistic)} fits; see `statistic` and `pvalue`."
        q, df = self.df
        pvalue = f"< {MIN_PVALUE}" if self.pvalue < MIN_PVALUE else f"= {self.pvalue:.3g}"
        result = f"F = {self.statistic:.4g} on {q} and {np.round(df, 1):.10g} df, p {pvalue}"
        return f"{self.description}\n{result}"


def check_fit(fit: object) -> None:
    if not isinstance(fit, Estimates):
        raise TypeError(f"Expected the result of fr.fit or fr.fit_batch, not {type(fit).__name__}.")


def check_single_fit(fit: object) -> None:
    if not isinstance(fit, Estimates) or fit.coef.ndim != 1:
        raise TypeError(f"Expected one fit, as from fr.fit; got {type(fit).__name__}.")


def _resolve_terms(fit: Estimates, drop: Terms, parameter: str) -> tuple[Indices, set[str]]:
    """The indices in `coef`, and the terms that were given by name."""
    p, encoding = len(fit.names), fit._sample.encoding
    found: set[int] = set()
    named: set[str] = set()
    for term in [drop] if isinstance(drop, str) or not isinstance(drop, Iterable) else drop:
        if isinstance(term, str):
            key = term
            if encoding is not None and term not in fit.names:
                key = encoding.find_term(term) or term
            if key in fit._terms:
                named.add(key)
            indices = fit._terms.get(key) or [j for j, name in enumerate(fit.names) if name == key]
            if not indices:
                raise ValueError(
                    f"The fit has no term {term!r}, only {format_list(list(fit._terms))}."
                )
            found.update(indices)
        elif isinstance(term, bool | np.bool_) or not isinstance(term, int | np.integer):
            raise TypeError(f"{parameter} holds term names or indices in coef, not {term!r}.")
        elif not -p <= term < p:
            raise ValueError(f"Position {term} is outside the {p} coefficients.")
        else:
            found.add(int(term) % p)
    if not found:
        raise ValueError(f"{parameter} is empty; it must hold one or more terms.")
    return np.array(sorted(found)), named


def find_coefficients(fit: Estimates, terms: Terms, parameter: str) -> Indices:
    """The indices in `coef` of term names or indices."""
    return _resolve_terms(fit, terms, parameter)[0]


def find_tested_coefficients(fit: Estimates, drop: Terms) -> Indices:
    """As `find_coefficients`, but refuse a main effect that an interaction makes ambiguous."""
    indices, named = _resolve_terms(fit, drop, "drop")
    _check_marginality(fit, named, set(indices.tolist()))
    return indices


def create_f_test(statistic: Any, q: int, df: Any, description: str) -> TestResult:
    pvalue = chdtrc(q, q * statistic) if np.all(np.isinf(df)) else fdtrc(q, df, statistic)
    if np.ndim(df) and np.all(df == df[0]):
        df = df[0]
    if np.ndim(df) == 0:
        df = int(df) if float(df).is_integer() else float(df)
    if np.ndim(statistic) == 0:
        statistic, pvalue = float(statistic), float(pvalue)
    return TestResult(statistic, (q, df), pvalue, description)


def describe_hypothesis(fit: Estimates, dropped: Indices) -> str:
    return f"that {format_list([fit.names[j] for j in dropped], 5)} = 0"


def _check_marginality(fit: Estimates, named: set[str], dropped: set[int]) -> None:
    """Within an interaction with a factor, a main effect is that at the reference level."""
    encoding = fit._sample.encoding
    for name in named if encoding else ():
        assert encoding is not None
        factors = encoding.terms[name].factors
        for other, term in encoding.terms.items():
            others = (term.factors - factors) & encoding.levels.keys()
            if factors and factors < term.factors and others and not dropped >= set(term.indices):
                raise ValueError(
                    f"A test of {name!r} beside {other!r} depends on the reference level of "
                    f"{min(others)!r}. Use fr.anova, whose tests do not, or drop both terms. To "
                    "test at the reference level, give indices in coef."
                )
