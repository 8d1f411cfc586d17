"""The report of a fit: its model, its table of coefficients and its outliers."""

import math

import numpy as np

from fastrobust._utils.options import check_number
from fastrobust._utils.tables import (
    CellGrid,
    Report,
    escape_controls,
    format_list,
    format_number,
    format_pvalue,
)
from fastrobust._utils.types import Floats
from fastrobust.regression.methods.base import NoFormulaError
from fastrobust.regression.variance import CovarianceOption, resolve_kind
lazy from fastrobust.regression.results.fit import Fit

OUTLIER_CUTOFF = 2.5
MAX_FACTOR_ROWS, FOLDED_FACTOR_ROWS = 12, 5


def compute_coefficient_columns(
    fit: Fit, level: float, cov: CovarianceOption | None
) -> dict[str, Floats]:
    lower, upper = fit.conf_int(level, cov=cov).T
    try:
        stderr = fit._get_covariance(cov).stderr
    except NoFormulaError:
        return dict(coef=fit.coef, lower=lower, upper=upper)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = fit.coef / stderr
    pvalue = fit._compute_pvalues(cov)
    return dict(coef=fit.coef, stderr=stderr, t=t, pvalue=pvalue, lower=lower, upper=upper)


def _describe_covariance(fit: Fit, cov: CovarianceOption | None) -> str:
    df = fit._get_covariance(cov).df.tolist()
    known = [value for value in df if not math.isnan(value)]
    text = f"Standard errors: {resolve_kind(cov, fit._sample).description}"
    if known:
        limits = dict.fromkeys(f"{round(value, 1):.10g}" for value in (min(known), max(known)))
        text += f"; {' to '.join(limits)} degrees of freedom"
    if len(known) < len(df):
        text += ".\nA coefficient that is nested in the clusters has no test"
    return text + "."


def _format_coefficients(
    fit: Fit, level: float, cov: CovarianceOption | None
) -> tuple[dict[str, list[str]], str]:
    """The columns of the table, and a line that states the source of its standard errors."""
    cells = {"coef": [format_number(b) for b in fit.coef]}
    if fit.exact_fit:
        tied = f"{1 - fit._off_plane_fraction:.0%}"
        return cells, f"Exact fit: {tied} of the rows lie on this plane, so there is no inference."
    try:
        columns = compute_coefficient_columns(fit, level, cov)
    except ValueError as reason:
        return cells, str(reason)
    columns = {name: values.tolist() for name, values in columns.items()}
    limits = {
        f"{end} {100 * level:g}%": list(map(format_number, columns[end]))
        for end in ("lower", "upper")
    }
    if "stderr" not in columns:
        return cells | limits, "The intervals invert a rank test; there are no standard errors."
    cells |= {
        "std. error": [format_number(v) for v in columns["stderr"]],
        "t": [f"{v:.2f}" for v in columns["t"]],
        "p-value": [format_pvalue(v, 2) for v in columns["pvalue"]],
    }
    return cells | limits, _describe_covariance(fit, cov)


def _fold_long_factors(fit: Fit, rows: CellGrid) -> tuple[CellGrid, str]:
    """The rows with each long factor cut short, and a note if any was."""
    encoding, shown, note = fit._sample.encoding, list(rows), ""
    for name, term in reversed(encoding.terms.items()) if encoding else ():
        assert encoding is not None
        if len(term.indices) > MAX_FACTOR_ROWS and term.factors & encoding.levels.keys():
            hidden = term.indices[FOLDED_FACTOR_ROWS:]
            label = f"... {len(hidden)} more of {name}"
            shown[hidden[0] : hidden[-1] + 1] = [[label, *[""] * (len(rows[0]) - 1)]]
            note = "to_frame() has every coefficient, and fr.anova tests each term.\n"
    return shown, note


def _describe_model(fit: Fit) -> str:
    sample, lines = fit._sample, [fit.method._describe(fit.n, len(fit.coef))]
    if sample.encoding is not None:
        lines.append(f"Formula: {' '.join(sample.encoding.formula.split())}")
    rows = f"{fit.n} rows"
    if sample.response is not None:
        rows = f"Response: {escape_controls(sample.response)}. {rows}"
    if fit.n_dropped:
        rows += f" ({fit.n_dropped} more dropped for missing values)"
    status = "Converged" if fit.converged else "Did NOT converge"
    if fit.n_iter:
        status += f" in {fit.n_iter} iteration{'s' * (fit.n_iter > 1)}"
    if fit.non_unique:
        status += ", at one of several optima"
    return "\n".join([*lines, f"{rows}. {status}."])


def _describe_outliers(fit: Fit) -> str:
    rule = "off the plane" if fit.exact_fit else f"beyond {OUTLIER_CUTOFF} scales"
    index, labels, key = fit._sample.row_labels, fit.outliers.tolist(), "counted from 0"
    if index is not None and not np.array_equal(index, np.arange(len(index))):
        labels, key = index[fit.outliers].to_flat_index().astype(str), "by index label"
    return f"Outliers (rows {rule}, {key}): {escape_controls(format_list(labels)) or 'none'}"


def summarise_fit(fit: Fit, level: float, cov: CovarianceOption | None) -> Report:
    check_number("level", level, 0, 1)
    resolve_kind(cov, fit._sample)
    cells, source = _format_coefficients(fit, level, cov)
    rows, note = _fold_long_factors(fit, list(zip(fit.names, *cells.values(), strict=True)))
    bandwidth = "" if math.isnan(fit.bandwidth) else f" Bandwidth {format_number(fit.bandwidth)}."
    r_squared = "" if math.isnan(fit.r_squared) else f" Robust R-squared {fit.r_squared:.4f}."
    return Report(
        _describe_model(fit),
        [["", *cells], *rows],
        f"{note}Scale {format_number(fit.scale)}.{bandwidth}{r_squared}\n{source}\n"
        + _describe_outliers(fit),
    )
