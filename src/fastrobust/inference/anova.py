"""Tables of Wald tests: of each term of a fit, and of nested fits."""

import numpy as np
lazy from scipy.linalg import null_space

from fastrobust._utils.tables import Table, format_list
from fastrobust._utils.types import Floats
from fastrobust.inference.hypothesis import check_single_fit
from fastrobust.inference.wald import UntestableError, run_wald_test
from fastrobust.regression.data import with_intercept
from fastrobust.regression.nonlinear.fitting import NonlinearFit
from fastrobust.regression.quantiles import QuantileFits
from fastrobust.regression.results.estimates import Estimates
from fastrobust.regression.variance import (
    UNSCALED,
    CovarianceOption,
    compute_row_norms,
    resolve_kind,
)

_ROW_FIELDS = {"y": "y", "weights": "weights", "counts": "freq_weights", "link_offset": "offset"}


def _build_type2_hypothesis(fit: Estimates, name: str) -> Floats:
    """The term's coefficients, less their regression on those of the terms that contain it.

    The regression is under inv(X'WX), so the result is what the term's coefficients would estimate
    in a fit without those terms. A sandwich would make the hypothesis depend on the variances.
    """
    identity, encoding = np.eye(len(fit.names)), fit._sample.encoding
    matrix = identity[fit._terms[name]]
    if encoding is None:
        return matrix
    factors, terms = encoding.terms[name].factors, encoding.terms.values()
    main_effects = [
        t.factors for t in terms if len(t.factors) == 1 and t.factors <= {*encoding.levels}
    ]
    is_shared = factors in main_effects and len(main_effects) > 1
    if is_shared and len(matrix) == len(encoding.levels[min(factors)]):
        # It holds the intercept, which another factor would take over.
        matrix = np.diff(matrix, axis=0)
    containing = [index for term in terms if factors < term.factors for index in term.indices]
    if containing:
        factor = fit._get_covariance_factor(UNSCALED)
        norms = compute_row_norms(factor[containing])
        slopes = np.linalg.lstsq(factor[containing].T / norms, (matrix @ factor).T)[0]
        matrix[:, containing] = -slopes.T / norms
    return matrix


def _check_same_rows(reduced: Estimates, full: Estimates) -> None:
    if isinstance(reduced, NonlinearFit) or isinstance(full, NonlinearFit):
        raise ValueError("Nested fits must be linear. Use fr.wald_test with constraints=.")
    if reduced.method != full.method:
        raise ValueError(f"Nested fits need one method; got {reduced.method} and {full.method}.")
    if reduced.n != full.n:
        raise ValueError(
            f"Nested fits must use the same rows; got {reduced.n} and {full.n}. Drop incomplete "
            "rows before fitting."
        )
    for field, option in _ROW_FIELDS.items():
        first, second = (
            np.broadcast_to(1 if (v := getattr(sample, field)) is None else v, len(sample.y))[
                sample.active
            ]
            for sample in (reduced._sample, full._sample)
        )
        if not np.array_equal(first, second):
            raise ValueError(f"Nested fits must have the same {option}, but these differ.")


def _find_nesting_constraints(reduced: Estimates, full: Estimates) -> Floats:
    """L such that L @ coef = 0 confines the full fit to the column space of the reduced one."""
    designs, transform = [], np.eye(len(full.names))
    for sample in reduced._sample, full._sample:
        x = sample.x[sample.active]
        centres = np.median(x, axis=0) * sample.intercept
        design = with_intercept(x - centres, sample.intercept)
        scales = np.array([np.median(np.abs(column[column != 0])) for column in design.T])
        designs.append(design / scales)
    transform *= scales  # from `coef` to the coefficients of the standardised design
    transform[0, full._sample.intercept :] += centres
    # Rows of equal norm keep one huge predictor from hiding a mismatch in the others.
    row_norms = compute_row_norms(np.hstack(designs))[:, None] + 1e-300
    small, large = (design / row_norms for design in designs)
    embedding = np.linalg.lstsq(large, small)[0]
    errors = np.abs(large @ embedding - small).max(axis=0) / np.abs(small).max(axis=0)
    if errors.max() > 1e-6:
        raise ValueError(
            f"The fits are not nested: {reduced.names[errors.argmax()]!r} is not a linear "
            "combination of the larger fit's columns."
        )
    return null_space(embedding.T / compute_row_norms(embedding.T)[:, None]).T @ transform


def _build_nested_hypothesis(reduced: Estimates, full: Estimates) -> tuple[str, Floats]:
    _check_same_rows(reduced, full)
    q = len(full.names) - len(reduced.names)
    if q == 0 or q != reduced.df_residual - full.df_residual:
        raise ValueError(
            f"The fits are not nested: they have {len(reduced.names)} and {len(full.names)} "
            f"coefficients, and {reduced.df_residual} and {full.df_residual} residual df."
        )
    has_formulas = reduced._sample.encoding and full._sample.encoding
    if has_formulas and set(reduced.names) < set(full.names):
        matrix = np.eye(len(full.names))[[name not in reduced.names for name in full.names]]
    else:
        matrix = _find_nesting_constraints(reduced, full)
    added = [name for name in full._terms if name not in reduced._terms]
    return format_list(added, 5) if has_formulas and added else "full - reduced", matrix


def anova(
    fit: Estimates, full: Estimates | None = None, /, *, cov: CovarianceOption | None = None
) -> Table:
    """Test each term of a fit, or test a reduced fit against a full one.

    For one fit these are Type II Wald tests: each term is adjusted for all the terms that do not
    contain it. They depend neither on the order of the terms nor on the contrasts that code the
    factors. For least squares with `cov="model"` they are the classical F tests.

    For two fits it is the Wald test, in the full fit, of the constraints that reduce it to the
    other. The fits need not share columns: a line is nested in a spline or in a factor.

    Parameters
    ----------
    fit : Fit
        The fit whose terms are tested, or the reduced fit.
    full : Fit, optional
        A fit by the same method to the same rows, whose columns span those of `fit`.
    cov : str or HAC, optional
        The kind of covariance, as for `Fit.cov`. The default is that of the tested fit.

    Returns
    -------
    Table
        With the columns `term`, `df`, `df_denominator`, `statistic` (F) and `pvalue`. The last
        three are NaN for a term whose variance the clusters cannot estimate.

    References
    ----------
    Langsrud, Ø. (2003). ANOVA for unbalanced data: use Type II instead of Type III sums of
    squares. Statistics and Computing 13, 163-167.

    Examples
    --------
    >>> plant = fr.datasets.load("stackloss")
    >>> full = fr.fit("loss ~ air + temp + acid", plant, method="ls", cov="model")
    >>> fr.anova(full)["statistic"].round(2)
    array([28.16, 12.39,  0.95])
    >>> fr.anova(fr.fit("loss ~ air", plant, method="ls"), full)["statistic"].round(2)
    array([6.67])
    """
    if isinstance(fit, QuantileFits):
        raise TypeError(
            "anova takes one quantile fit, such as fits[0.5]. To compare the levels, use "
            "fits.test_equal_slopes()."
        )
    fits = [fit] if full is None else [fit, full]
    for each in fits:
        check_single_fit(each)
    fits.sort(key=lambda each: len(each.names))
    fit = fits[-1]
    if fit.scale == 0:
        raise ValueError("The fit is exact, so there is no error to test against.")
    if full is None:
        title, names = "Type II Wald tests", list(fit._terms)[fit._sample.intercept :]
        if not names:
            raise ValueError("The fit has only an intercept, so there is no term to test.")
        hypotheses = ((name, _build_type2_hypothesis(fit, name)) for name in names)
    else:
        title = "Wald test of the reduced fit within the full one"
        hypotheses = (_build_nested_hypothesis(reduced, fit) for reduced in fits[:1])
    rows, notes = [], []
    for name, matrix in hypotheses:
        try:
            test = run_wald_test(fit, matrix, np.zeros(1), f"of {name}", cov)
            df, statistic, pvalue = float(test.df[1]), test.statistic, test.pvalue
        except UntestableError as error:
            df = statistic = pvalue = np.nan
            notes.append(str(error))
        rows.append(
            dict(term=name, df=len(matrix), df_denominator=df, statistic=statistic, pvalue=pvalue)
        )
    table = Table.from_rows(rows)
    table.title = "\n".join([f"{title}; {resolve_kind(cov, fit._sample).description}.", *notes])
    return table
