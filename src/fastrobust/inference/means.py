"""Marginal means, and their pairwise differences."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastrobust._utils.options import check_flag
from fastrobust._utils.tables import Table
from fastrobust.formula.encoding import Encoding
from fastrobust.inference.contrasts import check_contrast_count, tabulate_contrasts
from fastrobust.inference.grid import build_mean_rows, get_encoding, resolve_factor
from fastrobust.inference.hypothesis import check_single_fit
from fastrobust.inference.multiplicity import Adjustment
from fastrobust.regression.results.estimates import Estimates
from fastrobust.regression.variance import CovarianceOption


def _read_factors(encoding: Encoding, term: str | Sequence[str], parameter: str) -> list[str]:
    if isinstance(term, str):
        is_one_name = term in encoding.dtypes or term in encoding.levels
        term = [term] if is_one_name else [part.strip() for part in term.split(":")]
    if not isinstance(term, Sequence) or not all(isinstance(name, str) for name in term):
        raise TypeError(f"{parameter} must be a name or a list of names; got {term!r}.")
    return [resolve_factor(encoding, name, parameter) for name in term]


def _expand_levels(names: list[str], levels: list[Sequence[Any]], repeats: int) -> dict[str, Any]:
    columns = zip(*itertools.product(*levels), strict=True)
    return {name: np.repeat(column, repeats) for name, column in zip(names, columns, strict=True)}


def estimate_means(
    fit: Estimates,
    term: str | Sequence[str],
    *,
    pairwise: bool = False,
    by: str | Sequence[str] = (),
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    adjust: Adjustment | None = None,
    cov: CovarianceOption | None = None,
) -> Table:
    """Estimate the marginal mean of each level of a term, or all differences between them.

    A marginal mean is the linear predictor, averaged with equal weights over the levels of the
    other factors, with each numeric variable at its mean. That mean leaves out gross outliers:
    values more than 20 times the 10%-90% range from the median. The results do not depend on the
    contrasts that code the factors, and leave out any offset.

    Parameters
    ----------
    fit : Fit
        A fit of a formula.
    term : str or list of str
        A factor such as "dose", or several, as in "dose:sex". A numeric variable needs `at`.
    pairwise : bool
        Whether to estimate the differences, each as the earlier level minus the later one.
    by : str or list of str
        Factors within whose levels the means are compared.
    at : mapping, optional
        From a variable to the value or values that it takes, such as `{"age": [30, 60]}`.
    level : float
        The confidence level.
    adjust : {"max-t", "holm", "bonferroni", "none"}, optional
        As for `estimate_contrasts`, over all the rows of the table. The default is "max-t" for
        differences, and "none" for means.
    cov : str or HAC, optional
        The kind of covariance, as for `Fit.cov`.

    Returns
    -------
    Table
        With a column for each factor, or `contrast` for differences; then `estimate`, `stderr`,
        `df`, `statistic`, `lower`, `upper` and `pvalue`.

    References
    ----------
    Searle, S. R., Speed, F. M. and Milliken, G. A. (1980). Population marginal means in the linear
    model: an alternative to least squares means. The American Statistician 34, 216-221.

    Examples
    --------
    >>> data = {"y": [1, 2, 3, 4, 5, 6, 9, 10, 11], "dose": np.repeat(["a", "b", "c"], 3)}
    >>> fit = fr.fit("y ~ dose", data, method="ls")
    >>> fr.estimate_means(fit, "dose")["estimate"].round(1)
    array([ 2.,  5., 10.])
    >>> fr.estimate_means(fit, "dose", pairwise=True)["contrast"].tolist()
    ['a - b', 'a - c', 'b - c']
    """
    check_single_fit(fit)
    check_flag("pairwise", pairwise)
    if not isinstance(at, Mapping | None):
        raise TypeError(f"at must map variables to values; got {at!r}.")
    encoding, at = get_encoding(fit), at or {}
    compared, groups = _read_factors(encoding, term, "term"), _read_factors(encoding, by, "by")
    factors = groups + compared
    if not compared or len(set(factors)) < len(factors):
        raise ValueError(f"term and by must name distinct variables; got {term!r} and {by!r}.")
    for name in factors:
        if name not in encoding.levels and name not in at and encoding.dtypes[name].kind != "b":
            raise ValueError(
                f"{name!r} is numeric. Give its values, as in at={{{name!r}: [0, 1]}}, or make it "
                f"a factor with C({name})."
            )
    matrix, levels, description = build_mean_rows(fit, factors, at)
    subject = f"of {encoding.response} by {':'.join(compared)}{description}"
    if not pairwise:
        _ = fit._sample.x  # raises for absorbed effects, which cancel only in differences
        labels, subject = _expand_levels(factors, levels, 1), f"Marginal means {subject}"
        return tabulate_contrasts(fit, matrix, 0.0, labels, subject, level, adjust or "none", cov)

    names = [":".join(map(str, cell)) for cell in itertools.product(*levels[len(groups) :])]
    if len(names) < 2:
        raise ValueError(f"pairwise=True requires two or more levels; {term!r} has {len(names)}.")
    cells = matrix.reshape(-1, len(names), len(fit.names))
    check_contrast_count(len(cells) * math.comb(len(names), 2))
    first, second = np.triu_indices(len(names), 1)
    labels = _expand_levels(groups, levels[: len(groups)], len(first))
    pairs = [f"{names[i]} - {names[j]}" for i, j in zip(first, second, strict=True)]
    labels = {f"{k}_level" if k == "contrast" else k: v for k, v in labels.items()}
    labels["contrast"] = np.tile(pairs, len(cells))
    matrix = (cells[:, first] - cells[:, second]).reshape(-1, len(fit.names))
    subject = f"Differences of marginal means {subject}"
    return tabulate_contrasts(fit, matrix, 0.0, labels, subject, level, adjust or "max-t", cov)
