"""Analysis of variance on trimmed means, with no assumption of equal variances."""

import math
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import chdtrc, fdtrc

from fastrobust._utils.tables import Table
from fastrobust._utils.types import Floats
from fastrobust.stats.cells import Cells, get_variance_floor, read_cells
from fastrobust.stats.estimators import Missing
from fastrobust.stats.results import create_table
from fastrobust.stats.samples import create_tie_error


class TermTest(NamedTuple):
    df: float
    df_denominator: float
    statistic: float
    pvalue: float


def _build_constraints(shape: tuple[int, ...], factors: list[int]) -> Floats:
    """Differences across the term's factors, of sums across the others."""
    blocks = (
        np.diff(np.eye(size), axis=0) if j in factors else np.ones((1, size))
        for j, size in enumerate(shape)
    )
    return reduce(lambda left, right: np.asarray(np.kron(left, right), float), blocks)


def _compute_johansen(cells: Cells, term: str) -> tuple[int, float, float]:
    """The rank k of a term, its Wald statistic Q, and Johansen's correction A."""
    constraints = _build_constraints(cells.shape, cells.terms[term])
    covariances = cells.covariance @ constraints.T
    variances, axes = np.linalg.eigh(constraints @ covariances)
    if variances[0] <= max(get_variance_floor(cells), 1e-15 * variances[-1]):
        raise create_tie_error(f"a contrast of {term!r}")
    whitened = (axes / np.sqrt(variances)).T @ constraints
    wald = float(np.sum((whitened @ (cells.means - cells.means[0])) ** 2))
    projection = cells.covariance @ whitened.T @ whitened
    squared_traces = (projection.diagonal() @ cells.membership) ** 2
    traces_of_squares = np.sum((projection * projection.T) @ cells.membership * cells.membership, 0)
    return (
        len(constraints),
        wald,
        float(np.sum((squared_traces + traces_of_squares) / cells.df)) / 2,
    )


def _test_welch_james(cells: Cells, term: str) -> TermTest:
    """Johansen's F approximation. For one factor between subjects it is Welch's test."""
    k, wald, correction = _compute_johansen(cells, term)
    statistic, df = wald / (k + 2 * correction * (k - 1) / (k + 2)), k * (k + 2) / (3 * correction)
    return TermTest(k, df, statistic, float(fdtrc(k, df, statistic)))


def _test_adjusted_chi_square(cells: Cells, term: str) -> TermTest:
    """The p-value is that of the χ² quantile c with Q = c + (cA/2k)(1 + 3c/(k + 2))."""
    k, wald, correction = _compute_johansen(cells, term)
    linear, quadratic = 1 + correction / (2 * k), 3 * correction / (2 * k * (k + 2))
    quantile = 2 * wald / (linear + math.sqrt(linear**2 + 4 * quadratic * wald))
    return TermTest(k, np.nan, wald, float(chdtrc(k, quantile)))


def _test_huynh_feldt(cells: Cells, term: str) -> TermTest:
    """The F test of one factor within subjects, with Huynh and Feldt's degrees of freedom."""
    k, n = len(cells.means) - 1, cells.n_units
    centred = cells.covariance - cells.covariance.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    trace = float(np.trace(centred))
    if trace <= k * get_variance_floor(cells):
        raise create_tie_error(f"each contrast of {term!r}")
    statistic = float(np.var(cells.means)) * (k + 1) / trace
    box_df = 1 / float(np.sum((centred / trace) ** 2))
    df = min((n * box_df - 2) / (n - 1 - box_df), k) if n - 1 - box_df > 1e-9 else k
    df_denominator = df * float(cells.df[0])
    return TermTest(df, df_denominator, statistic, float(fdtrc(df, df_denominator, statistic)))


def trimmed_anova(
    formula: str, data: Any, *, subject: Any = None, trim: float = 0.2, missing: Missing = "drop"
) -> Table:
    """Test the terms of a factorial design on the trimmed means of its cells.

    Each cell has its own variance, as in Yuen's test. A term's null hypothesis is that its
    contrasts of the cells' trimmed means are zero, with equal weight on the levels of other
    factors. The reference distribution depends on the design:

    - One factor, between subjects: Welch's F (WRS2's `t1way`).
    - Several factors, between subjects: the Wald statistic Q, with Johansen's adjusted χ² critical
      value (`t2way`, `t3way`), which is inverted exactly. `df_denominator` is NaN.
    - One factor, within subjects: F with Huynh and Feldt's degrees of freedom (`rmanova`).
    - Any other design with repeated measures: Johansen's F (`bwtrim`).

    Parameters
    ----------
    formula : str
        Such as "score ~ dose * sex". Every variable on the right is a factor, even if numeric.
        Every combination of levels must keep at least two values after trimming.
    data : data frame or mapping of columns
        In long form, with one row for each measurement.
    subject : str or array_like, optional
        The column that identifies subjects, for repeated measures. A factor is within subjects if
        it varies within any of them, so labels must be unique across groups; or give a list of
        columns that are unique together.
    trim : float
        The fraction trimmed from each end of each cell.
    missing : {"drop", "raise"}
        "drop" leaves out incomplete rows, and subjects who lack a condition.

    Returns
    -------
    Table
        With the columns `term`, `df`, `df_denominator`, `statistic` and `pvalue`.

    References
    ----------
    Johansen, S. (1980). The Welch-James approximation to the distribution of the residual sum of
    squares in a weighted linear regression. Biometrika, 67, 85–92.

    Mair, P. and Wilcox, R. (2020). Robust statistical methods in R using the WRS2 package. Behavior
    Research Methods, 52, 464–488.

    Examples
    --------
    >>> y = [3, 2, 1, 1, 4, 5, 2, 4, 2, 3, 7, 4, 5, 3, 6]
    >>> table = fr.stats.trimmed_anova("y ~ dose", {"y": y, "dose": np.repeat([0, 1, 2], 5)})
    >>> table["statistic"].round(4), table["pvalue"].round(4)
    (array([3.]), array([0.16]))
    """
    return analyse_cells(read_cells(formula, data, subject, trim, missing), trim)


def analyse_cells(cells: Cells, trim: float) -> Table:
    is_one_way = len(cells.shape) == 1
    if is_one_way and cells.within:
        test_term, method = _test_huynh_feldt, "Repeated-measures F test (Huynh-Feldt)"
    elif is_one_way or cells.within:
        test_term, method = _test_welch_james, "Welch-James F tests"
    else:
        test_term, method = _test_adjusted_chi_square, "Wald tests (Johansen's adjusted chi-square)"
    title = (
        f"{method} on {100 * trim:g}% trimmed means\n{cells.description}\n"
        "Null hypothesis: the term's contrasts of the trimmed means are zero"
    )
    values = np.array([test_term(cells, term) for term in cells.terms]).T
    columns = dict(zip(TermTest._fields, values, strict=True))
    return create_table(Table, title, {"term": list(cells.terms), **columns})
