"""The errors and warnings for the status of a fit."""

from typing import NoReturn

import numpy as np

from fastrobust._kernels.bindings.levels import find_weak_levels
from fastrobust._kernels.design.model import Status
from fastrobust._utils.tables import format_list
from fastrobust._utils.types import Floats
from fastrobust._utils.warnings import ConvergenceWarning, RobustWarning, WeakSupportWarning, warn
from fastrobust.regression.collinearity import create_collinearity_error
from fastrobust.regression.data import RegressionData, read_weights
from fastrobust.regression.methods.base import Method
from fastrobust.regression.results.fit import Fit
from fastrobust.regression.results.summary import OUTLIER_CUTOFF


class SeparationError(ValueError):
    """A coefficient of a GLM is infinite."""


def check_enough_rows(sample: RegressionData) -> None:
    if sample.n <= sample.p:
        note = "" if sample.n == sample.y.shape[-1] else " with weight and no missing value"
        raise ValueError(
            f"A fit needs more rows than coefficients, but there are {sample.n} rows{note} for "
            f"{sample.p} coefficients."
        )


def raise_for_status(
    status: int, method: Method, sample: RegressionData, dependence: Floats
) -> NoReturn:
    """Raise the error for a kernel's `status`. `dependence` marks the collinear columns."""
    if status == Status.BAD_WEIGHTS:
        for name, weights in ("weights", sample.weights), ("freq_weights", sample.counts):
            read_weights(weights, name, len(sample.y), False)
    if status == Status.NOT_FINITE:
        if sample.dropped is None:
            sample.check_values()
        raise ValueError(f"The range of {_describe_widest(sample)} overflows float64. Rescale it.")
    check_enough_rows(sample)
    if status == Status.COLLINEAR:
        raise create_collinearity_error(sample, np.flatnonzero(dependence))
    if status == Status.TOO_EXTREME:
        raise ValueError(
            f"A value in {_describe_widest(sample)} is over 1e100 times the typical spread, and "
            f"{method!r} cannot ignore it. It may be a code for a missing value. Drop that row, or "
            'use method="mm".'
        )
    if status in (Status.BAD_RESPONSE, Status.SEPARATED):
        error_type = SeparationError if status == Status.SEPARATED else ValueError
        raise error_type(method._describe_failure(status, sample))
    if status == Status.BAD_COVERAGE:
        minimum = max(sample.p + 1, (sample.n + 1) // 2)
        raise ValueError(f"h must be from {minimum} to {sample.n} for these data, in {method!r}.")
    if status == Status.WRONG_MODEL:
        raise ValueError(f"Theil-Sen {_describe_theil_sen_limit(sample)}.")
    raise ValueError(f"{method!r} could not be fitted: {Status(status).name}.")


def _describe_widest(sample: RegressionData) -> str:
    """The column of X or y whose largest magnitude is furthest above its median magnitude."""
    names = [*(f"column {name!r}" for name in sample.names[sample.intercept :]), "y"]
    values = np.column_stack([sample.x, sample.y])[sample.active]
    with np.errstate(all="ignore"):
        logs = np.log(np.abs(values), where=values != 0, out=np.full(values.shape, np.nan))
        ratios = np.fmax.reduce(logs) - np.ma.median(np.ma.masked_invalid(logs), axis=0).filled(0)
        index = np.argmax(np.where(np.isinf(np.ptp(values, axis=0)), np.inf, np.fmax(ratios, 0)))
    return f"{names[index]} (min={values[:, index].min():g}, max={values[:, index].max():g})"


def _describe_theil_sen_limit(sample: RegressionData) -> str:
    if sample.weights is not None:
        return "does not take weights; for repeated rows, use freq_weights"
    if sample.intercept and sample.p != 2:
        return f"requires X with 1 column; got {sample.p - 1}"
    if not sample.intercept and (sample.p != 2 or np.ptp(sample.x[sample.active], axis=0).all()):
        return "requires an intercept and 1 predictor; got intercept=False"
    limit = max(10**7, 8 * len(sample.active_counts))
    return f"expands freq_weights into rows; sum(freq_weights)={sample.n} exceeds {limit}"


def emit_fit_warnings(fit: Fit, has_ties: bool) -> None:
    if not fit.converged:
        warn(f"{fit.method!r} did not converge in {fit.n_iter} iterations.", ConvergenceWarning)
    if fit._off_plane_fraction:
        warn(
            f"The fit is exact: {1 - fit._off_plane_fraction:.0%} of the rows are tied on one "
            "plane, and the others count as outliers. It has no standard errors, p-values or R². "
            "For counts or a binary response, use fr.fit_glm.",
            RobustWarning,
        )
    if has_ties:
        _emit_weak_level_warning(fit)


def _emit_weak_level_warning(fit: Fit) -> None:
    """Warn of each factor level whose coefficient rests on one row, or on outliers alone."""
    sample, cutoff = fit._sample, OUTLIER_CUTOFF * fit.scale
    residuals = fit.residuals
    if fit._error_centre:
        residuals = residuals - fit._error_centre / np.maximum(sample.sqrt_weights, 1e-150)
    levels = find_weak_levels(
        sample.x, residuals, fit.robust_weights, sample.weights, sample.counts, cutoff
    )
    weak = [
        f"{repr(fit.names[j + sample.intercept]) if j >= 0 else 'the reference level'} "
        f"({outliers:.0f} of {rows:.0f} rows)"
        for j, outliers, rows in levels
        if j >= 0 or sample.intercept
    ]
    if weak:
        warn(
            f"Outliers make up too much of a factor level for its coefficient to be trusted: "
            f"{format_list(weak)}.",
            WeakSupportWarning,
        )
