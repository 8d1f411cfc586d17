"""What a fit keeps of its formula: the terms, the levels, and how to encode new rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.transforms import C

from fastrobust._utils.arrays import row_as_frame
from fastrobust._utils.frames import ColumnSource
from fastrobust._utils.series import check_known_levels, restore_dtype
from fastrobust._utils.types import Floats, Indices, Mask
from fastrobust.formula.factors import Factor
from fastrobust.formula.parsing import parse_formula
from fastrobust.formula.reference import ReferenceValues
from fastrobust.formula.transforms import Categorical


class Term(NamedTuple):
    """One term. It contains another term if its `factors` are a superset of the other's."""

    indices: tuple[int, ...]  # in `coef`
    factors: frozenset[str]  # such as {"log(x)", "site"}; empty for the intercept
    variables: frozenset[str]  # the data columns that they read


@dataclass(frozen=True, eq=False)
class Encoding:
    """The mapping from a data frame to the columns of a design. It holds no rows of data."""

    formula: str
    response: str
    terms: dict[str, Term]  # in the order of `coef`
    levels: dict[str, tuple[Any, ...]]  # of each categorical factor, in the order of its contrasts
    dtypes: dict[str, Any]  # of each data column that the terms read
    _factors: dict[str, Factor | None]  # None for one that is not row-wise
    _spec: ModelSpec
    _column_indices: Indices
    reference: ReferenceValues

    @property
    def parts(self) -> dict[str, set[str]]:
        """The factors of each term but the intercept."""
        return {name: set(term.factors) for name, term in self.terms.items() if term.factors}

    @property
    def categorical_indices(self) -> set[int]:
        """The indices in `coef` of the terms that have a categorical factor."""
        terms = (term for term in self.terms.values() if term.factors & self.levels.keys())
        return {index for term in terms for index in term.indices}

    def find_term(self, text: str) -> str | None:
        """The key in `terms` for `text`, whatever its spacing and the order of its factors."""
        if text in self.terms:
            return text
        try:
            parsed = parse_formula(f"y ~ 0 + {text}", self.dtypes)
        except ValueError:
            return None
        factors = {factor.text for factor in parsed.factors.values()}
        matches = (name for name, term in self.terms.items() if term.factors == factors)
        return next(matches, None) if len(parsed.terms) == 1 else None

    def drop_coefficients(self, dropped: Indices) -> Encoding:
        """The encoding of the same design without the coefficients at those indices."""
        kept = np.delete(np.arange(len(self._column_indices)), dropped).tolist()
        new_indices, terms = {old: new for new, old in enumerate(kept)}, {}
        for name, term in self.terms.items():
            if indices := tuple(new_indices[old] for old in term.indices if old in new_indices):
                terms[name] = term._replace(indices=indices)
        return replace(self, terms=terms, _column_indices=self._column_indices[kept])

    def encode(self, data: Any) -> Floats:
        """A column for each coefficient, the intercept included, with NaN in incomplete rows."""
        source = ColumnSource(row_as_frame(data, list(self.dtypes)))
        columns, index = source.read_columns(self.dtypes)
        index, values, is_missing = pd.RangeIndex(len(index)), {}, np.zeros(len(index), bool)
        for name, dtype in self.dtypes.items():
            columns[name] = restore_dtype(columns[name], dtype, name).set_axis(index)
        for key, factor in self._factors.items() if len(index) else ():
            if factor is not None:
                values[key], has_no_value = factor.evaluate(columns, index)
                is_missing |= has_no_value
            if factor is None or not factor.is_row_wise(columns, values[key], len(index)):
                raise ValueError(
                    f"Cannot encode new rows: the value of {key} at a row depends on other rows, "
                    "or on a variable outside the data. Compute it as a column before the fit, or "
                    "use center, scale, poly or a spline, which keep what they learn."
                )
        if is_missing.all():
            return np.full((len(index), len(self._column_indices)), np.nan)
        matrix, _ = build_matrix(self._spec, values, self.levels, is_missing)
        return matrix[:, self._column_indices]


def build_matrix(
    spec: ModelSpec, values: dict[str, Any], levels: Mapping[str, Any], is_missing: Mask
) -> tuple[Floats, ModelSpec]:
    """Multiply out the terms. The returned spec has the structure of the columns."""
    context = dict(values)
    for key in values.keys() & levels.keys():
        value = values[key]
        labels: Any = value.labels if isinstance(value, Categorical) else np.asarray(value)
        check_known_levels(labels[~is_missing], levels[key], key)
        if isinstance(value, Categorical):
            codes = {level: code for code, level in enumerate(levels[key])}
            new_codes = np.array([codes.get(level, 0) for level in labels.categories.tolist()])
            labels = pd.Categorical.from_codes(new_codes[labels.codes], list(codes))
            context[key] = C(pd.Series(labels), **value.options or {})
    with np.errstate(all="ignore"):
        result = spec.get_model_matrix(pd.DataFrame(index=range(len(is_missing))), context)
    matrix = np.asarray(result, float)
    matrix[is_missing] = np.nan
    return matrix, result.model_spec
