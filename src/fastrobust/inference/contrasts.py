"""Estimates of linear combinations of the coefficients, with simultaneous inference."""

from typing import Any

import numpy as np

from fastrobust._utils.options import check_choice, check_number
from fastrobust._utils.tables import Table
from fastrobust._utils.types import Floats
from fastrobust.inference.constraints import read_constraints
from fastrobust.inference.hypothesis import check_single_fit
from fastrobust.inference.multiplicity import ADJUSTMENTS, Adjustment, adjust_family
from fastrobust.regression.results.estimates import Estimates
from fastrobust.regression.variance import CovarianceOption, compute_row_norms, resolve_kind

MAX_CONTRASTS = 5000


def check_contrast_count(count: int) -> None:
    if count > MAX_CONTRASTS:
        raise ValueError(f"There are {count} contrasts; the maximum is {MAX_CONTRASTS}.")


def tabulate_contrasts(
    fit: Estimates,
    matrix: Floats,
    values: Floats | float,
    labels: dict[str, Any],
    subject: str,
    level: float,
    adjust: Adjustment,
    cov: CovarianceOption | None,
) -> Table:
    """Estimate matrix @ coef, and test that it equals `values`. `labels` are the first columns."""
    check_number("level", level, 0, 1)
    check_choice("adjust", adjust, ADJUSTMENTS)
    check_contrast_count(len(matrix))
    factor, estimate = matrix @ fit._get_covariance_factor(cov), matrix @ fit.coef
    df, is_estimable = np.full(len(matrix), np.nan), matrix.any(axis=1)
    if is_estimable.any():
        df[is_estimable] = fit._compute_contrast_df(matrix[is_estimable], cov)
    stderr = np.where(np.isnan(df), np.nan, compute_row_norms(factor))
    t = (estimate - values) / np.where(stderr > 0, stderr, np.nan)
    pvalue, multiples = adjust_family(t, df, factor, level, adjust)
    columns = {
        "estimate": estimate, "stderr": stderr, "df": df, "statistic": t,
        "lower": estimate - multiples * stderr, "upper": estimate + multiples * stderr,
        "pvalue": pvalue,
    }  # fmt: skip
    table = Table({f"{k}_level" if k in columns else k: v for k, v in labels.items()} | columns)
    is_adjusted = adjust != "none" and len(matrix) > 1
    table.title = (
        f"{subject}.\n{100 * level:g}% intervals and p-values, "
        f"{f'adjusted by {adjust} for {len(matrix)} estimates' if is_adjusted else 'unadjusted'}; "
        f"{resolve_kind(cov, fit._sample).description}."
    )
    return table


def estimate_contrasts(
    fit: Estimates,
    constraints: Any,
    *,
    level: float = 0.95,
    adjust: Adjustment = "max-t",
    cov: CovarianceOption | None = None,
) -> Table:
    """Estimate and test linear combinations L @ coef, with intervals that hold simultaneously.

    Each has a t statistic on its own Satterthwaite degrees of freedom.

    Parameters
    ----------
    fit : Fit
        One fit.
    constraints : str, mapping, list or array_like
        A linear expression such as "air - 2 * temp", or an equation such as "air = 1". Its names
        are those in `fit.names`, in backticks if they read as numbers; `factor[level]` is the
        marginal mean of a level, as in `estimate_means`. Or a mapping from such names to weights.
        Or several of these, in a list or in a mapping from labels. Or a matrix L, or a pair
        (L, values).
    level : float
        The confidence level.
    adjust : {"max-t", "holm", "bonferroni", "none"}
        How the familywise error rate is controlled. "max-t" uses the joint distribution of the
        statistics, which gives Tukey's method for all pairs and Dunnett's against a control. Its
        p-values have a relative error of about 1%. "holm" has Bonferroni's intervals.
    cov : str or HAC, optional
        The kind of covariance, as for `Fit.cov`.

    Returns
    -------
    Table
        With the columns `contrast`, `estimate`, `stderr`, `df`, `statistic`, `lower`, `upper` and
        `pvalue`. The estimate leaves out an equation's constant, against which it is tested.

    References
    ----------
    Hothorn, T., Bretz, F. and Westfall, P. (2008). Simultaneous inference in general parametric
    models. Biometrical Journal 50, 346-363.

    Examples
    --------
    >>> fit = fr.fit("loss ~ air + temp", fr.datasets.load("stackloss"), method="ls")
    >>> fr.estimate_contrasts(fit, ["temp - air", "air = 1"])["estimate"].round(3)
    array([0.624, 0.671])
    """
    check_single_fit(fit)
    matrix, values, labels = read_constraints(constraints, fit)
    columns = {"contrast": np.array(labels)}
    return tabulate_contrasts(fit, matrix, values, columns, "Linear contrasts", level, adjust, cov)
