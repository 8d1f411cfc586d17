"""From a formula and a data frame to a design matrix."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from formulaic import ModelSpec

from fastrobust._utils.arrays import MAX_COLUMNS
from fastrobust._utils.frames import ColumnSource, read_column
from fastrobust._utils.row_options import RowOptions, list_column_names, read_row_options
from fastrobust._utils.series import align_rows
from fastrobust._utils.types import Floats, Mask
from fastrobust.formula.encoding import Encoding, Term, build_matrix
from fastrobust.formula.factors import Factor, split_columns
from fastrobust.formula.parsing import COLUMN_ONE, parse_formula
from fastrobust.formula.reference import find_reference_values
from fastrobust.formula.transforms import Categorical


class Design(NamedTuple):
    """All of the caller's rows. `matrix` has a column for each name, and NaN in incomplete rows."""

    matrix: Floats
    response: Floats
    names: tuple[str, ...]
    has_intercept: bool  # as the first column
    is_missing: Mask
    has_float32: bool
    options: RowOptions
    encoding: Encoding
    row_labels: Any  # the pandas index


def build_design(
    formula: str,
    data: Any,
    *,
    numbers: Mapping[str, Any] = {},
    labels: Mapping[str, Any] = {},
    drop_missing: bool = True,
) -> Design:
    """`numbers` and `labels` hold per-row options by name, as values, column names or None."""
    source = ColumnSource(data)
    parsed = parse_formula(formula, source.names, list_column_names({**numbers, **labels}))
    expressions = {"": parsed.response, **parsed.factors}
    used = {key: source.match_names(e.variables) for key, e in expressions.items()}
    columns, index = source.read_columns(dict.fromkeys(n for names in used.values() for n in names))
    n = len(index)
    options = read_row_options(numbers, labels, n, drop_missing, {"data": data}, source.get_column)
    factors, values, is_missing = {}, {}, options.is_missing.copy()
    for key, expression in expressions.items():
        factor = factors[key] = Factor(expression, used[key], index)
        if expression.is_column and not factor.columns:  # the caller's variable acts as a column
            name, variable = expression.text, factor.namespace.pop(expression.text, 0)
            variable = variable if np.ndim(variable) else source.get_column(name)
            columns[name], factor.columns = align_rows(read_column(variable, name), index), (name,)
        values[key], has_no_value = factor.evaluate(columns, index)
        if has_no_value.all():
            raise ValueError(f"No row has a value for {expression.text!r}.")
        if has_no_value.any() and not drop_missing:
            row = has_no_value.argmax()
            raise ValueError(f"{expression.text!r} has a missing value at row {row}.")
        is_missing |= has_no_value
    if is_missing.all():
        raise ValueError(f"No row has a value for every term of {formula!r}.")
    categorical = {key: value for key, value in values.items() if isinstance(value, Categorical)}
    levels = {k: v.find_levels(expressions[k].text, is_missing) for k, v in categorical.items()}
    response, _ = split_columns(values.pop("")), factors.pop("")
    if len(response) != 1 or response[0].dtype != float:
        raise ValueError(f"The response {parsed.response.text!r} must be one column of numbers.")

    widths = {k: len(levels[k][1:] if k in levels else split_columns(v)) for k, v in values.items()}
    sizes = (math.prod(widths.get(f.expr, 1) for f in t.factors) for t in parsed.terms.values())
    if (size := sum(sizes)) > MAX_COLUMNS:
        hint = " In fr.fit, pass a factor of many levels as absorb=." if levels else ""
        raise ValueError(
            f"{formula!r} has {size} or more columns; the maximum is {MAX_COLUMNS}.{hint}"
        )
    spec = ModelSpec(list(parsed.terms.values()), output="numpy", na_action="ignore")
    matrix, spec = build_matrix(spec, values, levels, is_missing)
    levels |= {f.expr: tuple(state.levels) for f, state in spec.factor_contrasts.items()}

    terms = {}
    for name, term in parsed.terms.items():
        members = [factors[f.expr] for f in term.factors if f.expr in factors]
        texts = frozenset(member.expression.text for member in members)
        variables = frozenset(column for member in members for column in member.columns)
        if indices := tuple(spec.term_indices[term]):
            terms[name] = Term(indices, texts, variables)
    dtypes = {name: columns[name].dtype for factor in factors.values() for name in factor.columns}
    reusable = {k: f if f.is_row_wise(columns, values[k], n) else None for k, f in factors.items()}
    names = tuple(name.replace(COLUMN_ONE, "1") for name in spec.column_names)
    has_weight = ~is_missing & (options.numbers.get("weights", 1.0) != 0)
    counts = np.where(has_weight, options.numbers.get("freq_weights", 1.0), 0)
    encoding = Encoding(
        formula, parsed.response.text, terms, levels, dtypes, reusable, spec, np.arange(len(names)),
        find_reference_values(columns, factors, values, counts),
    )  # fmt: skip
    has_intercept = any(not term.factors for term in terms.values())
    y = np.where(is_missing, np.nan, response[0])
    return Design(
        matrix, y, names, has_intercept, is_missing, source.has_float32, options, encoding, index
    )
