"""Tests by the rise in the objective when terms are dropped."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fastrobust._utils.types import Floats, Indices
from fastrobust.inference.hypothesis import (
    Terms,
    TestResult,
    check_fit,
    create_f_test,
    describe_hypothesis,
    find_tested_coefficients,
)
from fastrobust.regression.batch import Batch, fit_many
from fastrobust.regression.data import RegressionData
from fastrobust.regression.methods.base import Capability
from fastrobust.regression.methods.m import M
from fastrobust.regression.nonlinear.fitting import NonlinearFit
from fastrobust.regression.results.estimates import Estimates
from fastrobust.regression.variance import estimate_covariance, resolve_kind

if TYPE_CHECKING:
    from fastrobust._kernels.bindings.inference import Covariance


def _reduced_fits(
    fit: Estimates, reduced: RegressionData, dropped: Indices, model: Covariance
) -> list[Floats]:
    """Fitted values of the reduced model, from each start that a redescending loss deserves."""
    method, seed = fit.method, fit._seed
    if reduced.p == 0:
        return [np.zeros_like(reduced.y)]
    if method._loss is None:
        return [fit_many(reduced, method, seed, with_rows=True).fitted]
    starts: list[Floats | None] = [None]
    if Capability.HIGH_BREAKDOWN in method._capabilities:
        starts = [fit_many(reduced, method, seed).coef]
    if method._loss.redescending:  # where the Wald test would put the reduced fit
        root = np.nan_to_num(model.factor)
        shift = root @ np.linalg.pinv(root[..., dropped, :]) @ fit.coef[..., dropped, None]
        starts.append(np.atleast_2d(np.delete(fit.coef - shift[..., 0], dropped, axis=-1)))
    frozen, scales = M(loss=method._loss), np.atleast_1d(fit.scale)
    return [
        fit_many(reduced, frozen, seed, with_rows=True, scales=scales, starts=start).fitted
        for start in (None if s is None else np.ascontiguousarray(np.nan_to_num(s)) for s in starts)
    ]


def _statistic(fit: Estimates, dropped: Indices) -> Floats:
    method, sample = fit.method, fit._sample
    reduced = replace(sample, y=np.atleast_2d(sample.y)).without(dropped)
    model = estimate_covariance(fit, method, resolve_kind("model", sample))
    scale = np.where(fit.scale > 0, fit.scale, 1.0)[..., None]
    residuals = (fit.residuals * sample.sqrt_weights)[..., sample.active]

    rises, counts = [], sample.active_counts
    with np.errstate(all="ignore"):
        for fitted in _reduced_fits(fit, reduced, dropped, model):
            shift = ((sample.subtract_offset(fit.fitted) - fitted) * sample.sqrt_weights)[
                ..., sample.active
            ] / scale
            # Row by row, and with huge residuals clipped, so that the difference does not cancel.
            bound = np.abs(shift) + 1e6
            u = np.clip(residuals / scale, -bound, bound)
            rises.append(
                np.vecdot(
                    method._compute_rho(u + shift, counts) - method._compute_rho(u, counts), counts
                )
            )
        rise, slope = np.maximum(np.fmin.reduce(rises), 0), model.mean_slope
        statistic = 2 * rise * slope / (len(dropped) * model.psi_variance)
    is_valid = (slope > 0) & (fit.scale > 0)
    if method._tau is not None:
        # The test needs a density. Ties matter once they span a standard error of the quantile.
        tie_count = np.vecdot(np.abs(residuals) <= 1e-9 * scale, counts) - sample.p
        is_valid &= tie_count <= np.maximum(np.sqrt(fit.n * method._tau * (1 - method._tau)), 3)
    return np.where(is_valid, statistic, np.nan)


def drop_test(fit: Estimates, *, drop: Terms) -> TestResult:
    """Test terms by refitting without them, and comparing the objectives.

    For M and MM fits this is the F_M test of Schrader and Hettmansperger, with the reduced model
    fitted at the full model's scale. For least squares it is the classical F test, and for
    quantiles and ranks the drop-in-dispersion test. The test assumes that the errors have equal
    variances.

    Parameters
    ----------
    fit : Fit or Batch
        The fit of the full model.
    drop : str, int or list
        Term names, or indices in `coef`.

    Returns
    -------
    TestResult
        For a batch, with an entry for each fit.

    References
    ----------
    Schrader, R. M. and Hettmansperger, T. P. (1980). Robust analysis of variance based upon a
    likelihood ratio criterion. Biometrika 67, 93-101.

    Examples
    --------
    >>> fit = fr.fit("loss ~ air + temp + acid", fr.datasets.load("stackloss"), method="bisquare")
    >>> round(fr.drop_test(fit, drop="acid").statistic, 3)
    1.132
    """
    check_fit(fit)
    if Capability.DROP_TEST not in fit.method._capabilities or isinstance(fit, NonlinearFit):
        raise ValueError(
            "drop_test is for linear LS, M, MM, quantile and rank fits. For others, use "
            "fr.wald_test or fr.resampling_test."
        )
    if fit._sample.clusters is not None:
        raise ValueError("drop_test assumes independent rows. With clusters, use fr.wald_test.")
    dropped = find_tested_coefficients(fit, drop)
    if isinstance(fit, Batch):
        statistic = np.concatenate([_statistic(part, dropped) for part in fit._split()])
    else:
        statistic = _statistic(fit, dropped)[0]
        if np.isnan(statistic):
            raise ValueError(
                "The test does not exist: the fit is exact, too few residuals are small, or "
                "many rows are tied at the fitted quantile. Use fr.wald_test."
            )
    description = (
        f"Drop test {describe_hypothesis(fit, dropped)}. It assumes equal variances; "
        "fr.wald_test does not."
    )
    return create_f_test(statistic, len(dropped), fit.df_residual, description)
