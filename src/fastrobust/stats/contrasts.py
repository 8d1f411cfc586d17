"""Post-hoc linear contrasts of trimmed means."""

import itertools
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import stdtr, stdtrit

from fastrobust._utils.arrays import as_vector, check_finite
from fastrobust._utils.options import check_choice, check_number
from fastrobust._utils.tables import Table, format_list
from fastrobust._utils.types import Floats
from fastrobust.stats.cells import Cells, get_variance_floor, read_cells
from fastrobust.stats.estimators import Missing
from fastrobust.stats.multiplicity import adjust_hochberg, solve_maximum_modulus
from fastrobust.stats.results import create_table
from fastrobust.stats.samples import create_tie_error

MAX_PAIRWISE_LEVELS = 100


def _build_margins(cells: Cells, term: str | None) -> tuple[list[Any], Floats]:
    """The levels of a term, and for each the weights that average its cells."""
    names = list(cells.levels)
    parts = [term] if term in names else [part.strip() for part in (term or "").split(":")]
    parts = names if term is None else parts
    if not set(parts) <= set(names) or len(set(parts)) < len(parts):
        raise ValueError(f"term must name factors among {names}, joined by ':'; got {term!r}.")
    factors, n_cells = [names.index(part) for part in parts], len(cells.means)
    levels = list(itertools.product(*(cells.levels[part] for part in parts)))
    indicators = np.eye(n_cells).reshape(*cells.shape, n_cells)
    indicators = np.moveaxis(indicators, factors, range(len(factors)))
    weights = indicators.reshape(len(levels), -1, n_cells).mean(axis=1)
    return [level if len(parts) > 1 else level[0] for level in levels], weights


def _read_contrast(name: str, contrast: Any, levels: list[Any]) -> Floats:
    name = f"contrasts[{name!r}]"
    if hasattr(contrast, "items"):  # a mapping, or a Series
        contrast = dict(contrast.items())
        if unknown := [level for level in contrast if level not in levels]:
            known = format_list(list(map(repr, levels)))
            raise ValueError(f"{name} has the level {unknown[0]!r}; the levels are {known}.")
        contrast = [contrast.get(level, 0) for level in levels]
    weights = as_vector(contrast, name, len(levels))
    check_finite(weights, name)
    if not weights.any():
        raise ValueError(f"{name} must have a weight that is not zero.")
    return weights


def _build_contrasts(contrasts: Any, levels: list[Any]) -> tuple[list[str], Floats]:
    if contrasts is not None:
        if not isinstance(contrasts, Mapping) or not contrasts:
            raise TypeError(f"contrasts must map one or more names to weights; got {contrasts!r}.")
        weights = [_read_contrast(name, contrast, levels) for name, contrast in contrasts.items()]
        return list(map(str, contrasts)), np.array(weights)
    if len(levels) > MAX_PAIRWISE_LEVELS:
        raise ValueError(
            f"Pairwise contrasts take at most {MAX_PAIRWISE_LEVELS} levels; got {len(levels)}. "
            "Pass term or contrasts."
        )
    labels = [":".join(map(str, v)) if isinstance(v, tuple) else str(v) for v in levels]
    first, second = np.triu_indices(len(levels), 1)
    names = [f"{labels[i]} - {labels[j]}" for i, j in zip(first, second, strict=True)]
    return names, np.eye(len(levels))[first] - np.eye(len(levels))[second]


def trimmed_contrasts(
    formula: str,
    data: Any,
    *,
    term: str | None = None,
    contrasts: Mapping[str, Mapping[Any, float] | ArrayLike] | None = None,
    subject: Any = None,
    trim: float = 0.2,
    level: float = 0.95,
    adjust: Literal["hochberg", "none"] = "hochberg",
    missing: Missing = "drop",
) -> Table:
    """Estimate and test linear contrasts of trimmed means, by default all pairwise differences.

    Each contrast has its own standard error and Welch-Satterthwaite degrees of freedom, so a
    difference of two cells is Yuen's test, paired if they share their subjects.

    Parameters
    ----------
    formula, data, subject, trim, missing
        As for `trimmed_anova`.
    term : str, optional
        The factors whose levels are compared, such as "dose" or "dose:sex". Cells are averaged,
        with equal weights, over the other factors. The default compares all cells.
    contrasts : mapping, optional
        From a name to weights: a mapping from levels to numbers, or a number for each level in
        order. A level of several factors is a tuple.
    level : float
        The confidence level.
    adjust : {"hochberg", "none"}
        "hochberg" controls the familywise error rate as WRS2's `lincon` does: p-values by
        Hochberg's rule, and simultaneous intervals from the Studentized maximum modulus. The rule
        is the more powerful, so it may reject a contrast whose interval holds zero.

    Returns
    -------
    Table
        With the columns `contrast`, `estimate`, `stderr`, `df`, `statistic`, `lower`, `upper` and
        `pvalue`.

    References
    ----------
    Hochberg, Y. (1988). A sharper Bonferroni procedure for multiple tests of significance.
    Biometrika, 75, 800–802.

    Examples
    --------
    >>> y = [3, 2, 1, 1, 4, 5, 2, 4, 2, 3, 7, 4, 5, 3, 6]
    >>> data = {"y": y, "dose": np.repeat([0, 1, 2], 5)}
    >>> fr.stats.trimmed_contrasts("y ~ dose", data)["pvalue"].round(4)
    array([0.4353, 0.1805, 0.3166])
    >>> treated = {"treated": {0: -1, 1: 0.5, 2: 0.5}}
    >>> fr.stats.trimmed_contrasts("y ~ dose", data, contrasts=treated)["estimate"]
    array([2.])
    """
    check_number("level", level, 0, 1)
    check_choice("adjust", adjust, ("hochberg", "none"))
    cells = read_cells(formula, data, subject, trim, missing)
    return contrast_cells(cells, term, contrasts, trim, level, adjust)


def contrast_cells(
    cells: Cells, term: str | None, contrasts: Any, trim: float, level: float, adjust: str
) -> Table:
    levels, margins = _build_margins(cells, term)
    names, weights = _build_contrasts(contrasts, levels)
    weights = weights @ margins
    group_variances = (weights @ cells.covariance * weights) @ cells.membership
    variances = group_variances.sum(axis=1)
    is_tied = variances <= get_variance_floor(cells) * np.vecdot(weights, weights)
    if is_tied.any():
        raise create_tie_error(f"the contrast {names[is_tied.argmax()]!r}")
    estimates, stderr = weights @ cells.means, np.sqrt(variances)
    df = 1 / ((group_variances / variances[:, None]) ** 2 @ (1 / cells.df))
    pvalues = 2 * stdtr(df, -np.abs(estimates / stderr))
    if adjust == "none":
        critical, adjustment = stdtrit(df, (1 + level) / 2), "pointwise; p-values are not adjusted"
    else:
        critical, pvalues = solve_maximum_modulus(level, len(names), df), adjust_hochberg(pvalues)
        adjustment = "simultaneous; p-values are adjusted by Hochberg's rule"
    title = (
        f"Contrasts of {100 * trim:g}% trimmed means\n{cells.description}\n"
        f"Null hypothesis: the contrast is zero\n{100 * level:g}% intervals are {adjustment}"
    )
    columns = {
        "contrast": names,
        "estimate": estimates,
        "stderr": stderr,
        "df": df,
        "statistic": estimates / stderr,
        "lower": estimates - critical * stderr,
        "upper": estimates + critical * stderr,
        "pvalue": pvalues,
    }
    return create_table(Table, title, columns)
