"""The trimmed means of the cells of a factorial design, with their covariance."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from fastrobust._utils.options import check_choice
from fastrobust._utils.types import Floats, Indices
from fastrobust.stats.estimators import check_trim
from fastrobust.stats.samples import TrimmedSample, check_sample_size, summarize_trimmed
lazy from fastrobust._utils.frames import ColumnSource
lazy from fastrobust._utils.row_options import Labels, list_column_names
lazy from fastrobust.formula.design import build_design
lazy from fastrobust.formula.parsing import Expression, parse_formula

MAX_CELLS = 1000


class Observations(NamedTuple):
    """The complete rows. Factors are numbered in the order of `levels`."""

    response: Floats
    codes: list[Indices]  # for each factor, each row's index in its levels
    subjects: Indices | None
    levels: dict[str, list[Any]]
    terms: dict[str, list[int]]  # the factors of each term


class Cells(NamedTuple):
    """Cells are in row-major order of the factors' levels.

    A group is a set of subjects: one combination of the between-subject factors.
    """

    levels: dict[str, list[Any]]
    terms: dict[str, list[int]]
    within: list[int]  # the factors that vary within subjects
    means: Floats
    covariance: Floats  # of the means; zero between groups
    membership: Floats  # of shape (n_cells, n_groups), 0 or 1
    df: Floats  # for each group
    rounding_error: float  # a smaller standard error is zero
    n_units: int  # the subjects or, without them, the rows
    description: str

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.levels.values()))


def _evaluate_labels(response: str, factor: Expression, data: Any, drop_missing: bool) -> Labels:
    """The labels of a factor that is an expression, or a variable outside the data."""
    # Coded alone and without an intercept, a factor has one indicator for each level.
    term = factor.text if factor.text.startswith(("C(", "factor(")) else f"C({factor.text})"
    design = build_design(f"{response} ~ 0 + {term}", data, drop_missing=drop_missing)
    (levels,) = design.encoding.levels.values()
    return Labels(np.where(design.is_missing, -1, design.matrix.argmax(axis=1)), list(levels))


def read_observations(formula: str, data: Any, subject: Any, drop_missing: bool) -> Observations:
    names, options = ColumnSource(data).names, {"subject": subject}
    parsed = parse_formula(formula, names, list_column_names(options))
    if not parsed.factors:
        raise ValueError(f"formula must have at least one factor; got {formula!r}.")
    # Columns are read as labels, so that memory does not grow with the number of levels.
    factors = {f"Factor {factor.text!r}": factor for factor in parsed.factors.values()}
    options |= {key: f.text for key, f in factors.items() if f.is_column and f.text in names}
    response = formula.partition("~")[0]
    design = build_design(f"{response} ~ 1", data, labels=options, drop_missing=drop_missing)
    labels = design.options.labels
    for key in factors.keys() - labels.keys():
        labels[key] = [_evaluate_labels(response, factors[key], data, drop_missing)]
    is_complete = ~design.is_missing & np.all([labels[key][0].codes >= 0 for key in factors], 0)
    codes, levels = [], {}
    for key, factor in factors.items():
        used, indices = np.unique(labels[key][0].codes[is_complete], return_inverse=True)
        if len(used) < 2:
            raise ValueError(f"{key} must have at least 2 levels; got {len(used)}.")
        codes.append(indices)
        levels[factor.text] = pd.Index(labels[key][0].levels)[used].tolist()
    subjects = None
    if subject is not None:
        columns = [column.codes[is_complete] for column in labels["subject"]]
        combined = np.ravel_multi_index(columns, np.max(columns, axis=1) + 1)
        subjects = np.unique(combined, return_inverse=True)[1]
    keys = list(parsed.factors)
    terms = {
        name: [keys.index(factor.expr) for factor in term.factors if factor.expr in keys]
        for name, term in parsed.terms.items()
    }
    terms = {name: factors for name, factors in terms.items() if factors}
    return Observations(design.response[is_complete], codes, subjects, levels, terms)


def _name_group(levels: dict[str, list[Any]], factors: list[int], group: int) -> str:
    items = [list(levels.items())[j] for j in factors]
    choices = ([f"{name}={level!r}" for level in values] for name, values in items)
    return ", ".join(list(itertools.product(*choices))[group]) or "all subjects"


def _combine_codes(rows: Observations, factors: list[int]) -> tuple[Indices, int]:
    """Each row's combination of those factors, and the number of combinations."""
    combined, count = np.zeros(len(rows.response), np.intp), 1
    for j in factors:
        size = len(list(rows.levels.values())[j])
        combined, count = combined * size + rows.codes[j], count * size
    return combined, count


def _tabulate_subjects(rows: Observations, subjects: Indices, within: list[int]) -> Floats:
    """A row for each subject and a column for each condition, with NaN where there is no value."""
    conditions, n_conditions = _combine_codes(rows, within)
    table = np.full((subjects.max() + 1, n_conditions), np.nan)
    table[subjects, conditions] = rows.response
    if n_repeated := len(subjects) - np.count_nonzero(~np.isnan(table)):
        raise ValueError(
            f"Each subject must have one row for each condition; {n_repeated} rows repeat one. "
            "Aggregate the repeated rows, or add the factor that distinguishes them to the formula."
        )
    return table


def read_cells(formula: str, data: Any, subject: Any, trim: float, missing: str) -> Cells:
    check_trim(trim)
    check_choice("missing", missing, ("raise", "drop"))
    rows = read_observations(formula, data, subject, missing == "drop")
    return summarize_cells(rows, formula, trim, missing)


def summarize_cells(rows: Observations, formula: str, trim: float, missing: str) -> Cells:
    shape = tuple(map(len, rows.levels.values()))
    if (n_cells := math.prod(shape)) > MAX_CELLS:
        raise ValueError(f"{formula!r} has {n_cells} cells; the maximum is {MAX_CELLS}.")
    subjects = np.arange(len(rows.response)) if rows.subjects is None else rows.subjects
    first_rows = np.unique(subjects, return_index=True)[1]
    within = [
        j for j, codes in enumerate(rows.codes) if (codes != codes[first_rows][subjects]).any()
    ]
    between = [j for j in range(len(shape)) if j not in within]
    table = _tabulate_subjects(rows, subjects, within)
    is_complete = ~np.isnan(table).any(axis=1)
    n_incomplete = len(table) - int(is_complete.sum())
    if n_incomplete and (missing == "raise" or not is_complete.any()):
        raise ValueError(
            f"Each subject must have a value in all {table.shape[1]} conditions; {n_incomplete} of "
            f"{len(table)} do not."
        )

    row_groups, n_groups = _combine_codes(rows, between)
    groups = np.where(is_complete, row_groups[first_rows], -1)
    indices = np.arange(n_cells).reshape(shape).transpose(between + within).reshape(n_groups, -1)
    means, covariance = np.empty(n_cells), np.zeros((n_cells, n_cells))
    membership, df, rounding_error = np.zeros((n_cells, n_groups)), np.empty(n_groups), 0.0
    for group, cells in enumerate(indices):
        values = table[groups == group]
        if len(values) < 2 + 2 * int(trim * len(values)):
            name = f"The group with {_name_group(rows.levels, between, group)}"
            check_sample_size(name, len(values), trim)
        summaries = [summarize_trimmed(column, trim) for column in values.T]
        influence = np.array(
            list(map(TrimmedSample.compute_influence, summaries, values.T, strict=True))
        )
        means[cells] = [summary.mean for summary in summaries]
        covariance[np.ix_(cells, cells)] = influence @ influence.T
        membership[cells, group], df[group] = 1, summaries[0].df
        rounding_error = max(rounding_error, *(summary.rounding_error for summary in summaries))
    n_units = len(table) - n_incomplete
    description = f"{formula.strip()}; {n_units} {'rows' if rows.subjects is None else 'subjects'}"
    if n_incomplete:
        description += f", after dropping {n_incomplete} with incomplete measurements"
    return Cells(
        rows.levels, rows.terms, within, means, covariance, membership, df, rounding_error, n_units,
        description,
    )  # fmt: skip


def get_variance_floor(cells: Cells) -> float:
    """The variance of a contrast of unit length below which it is rounding error."""
    cancellation = 1e-14 * float(cells.covariance.max()) if cells.within else 0
    return max(cells.rounding_error**2, cancellation)
