"""P-values from data drawn under the null hypothesis, for any method."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal
lazy from concurrent.futures import Executor

import numpy as np

from fastrobust._utils.distributions import Errors, as_errors
from fastrobust._utils.options import check_choice, check_count, draw_seed
from fastrobust._utils.parallel import Schedule
from fastrobust._utils.types import Floats, Indices, Seed
from fastrobust.inference.hypothesis import (
    Terms,
    TestResult,
    check_fit,
    describe_hypothesis,
    find_tested_coefficients,
)
from fastrobust.inference.wald import compute_wald_statistic
from fastrobust.regression import variance
from fastrobust.regression.batch import Batch, fit_many, seconds_per_fit
from fastrobust.regression.data import RegressionData
from fastrobust.regression.methods.base import Method, NoFormulaError, check_linear
from fastrobust.regression.methods.ls import LS
from fastrobust.regression.nonlinear.fitting import NonlinearFit
from fastrobust.regression.results.estimates import Estimates
from fastrobust.regression.results.fit import Fit


def _compute_statistics(
    sample: RegressionData, method: Method, seed: int, dropped: Indices
) -> Floats:
    """Wald statistics. For a method with no covariance, that of least squares is used."""
    batch = fit_many(sample, method, seed, with_rows=True)
    try:
        factor = batch._get_covariance_factor()
    except NoFormulaError:
        factor = variance.estimate_covariance(batch, LS(), variance.UNSCALED).factor
    statistics = compute_wald_statistic(batch.coef[:, dropped], factor[:, dropped])
    return np.where(batch.exact_fit, np.inf, statistics)


def _draw_null_statistics(
    sample: RegressionData,
    method: Method,
    search_seed: int,
    dropped: Indices,
    null_fitted: Floats,
    kind: str | Errors,
    scale: float,
    seed: list[int],
    count: int,
) -> Floats:
    rng, n = np.random.default_rng(seed), len(sample.y)
    residuals = (sample.y - null_fitted) * sample.sqrt_weights
    if not isinstance(kind, str):
        errors = scale * kind(rng, (count, n))
    elif sample.clusters is not None:
        codes = variance.cluster_codes(sample)
        errors = residuals * rng.choice([-1.0, 1.0], (count, codes.max() + 1))[:, codes]
    elif kind == "bootstrap":
        errors = rng.choice(residuals, (count, n))
    else:
        errors = rng.permuted(np.tile(residuals, (count, 1)), axis=1)
    responses = np.ascontiguousarray(null_fitted + errors / sample.sqrt_weights)
    return _compute_statistics(replace(sample, y=responses), method, search_seed, dropped)


def _test_single_fit(
    fit: Fit, dropped: Indices, kind: str | Errors, count: int, seed: list[int], schedule: Schedule
) -> tuple[float, float]:
    sample, method = fit._sample.expand_frequency_weights(), fit.method
    as_batch = replace(sample, y=sample.y[None])
    observed = _compute_statistics(as_batch, method, fit._seed, dropped)[0]
    reduced, fitted = as_batch.without(dropped), np.zeros(len(sample.y))
    if reduced.p:
        fitted = fit_many(reduced, method._reduced, fit._seed, with_rows=True).fitted[0]
    # Blocks have their own streams, and a size that does not depend on the schedule.
    size = int(np.clip(2**17 // sample.x.size if sample.x.size else 256, 1, 256))
    draw = partial(
        _draw_null_statistics, sample, method, fit._seed, dropped, fitted, kind, fit.scale
    )
    offsets = range(0, count, size)
    tasks = (partial(draw, [*seed, offset], min(size, count - offset)) for offset in offsets)
    seconds = 3 * count * seconds_per_fit(sample, method)
    null = np.concatenate(list(schedule.run(tasks, len(offsets), seconds)))
    null = null[~np.isnan(null)]
    if np.isnan(observed) or len(null) == 0:
        return np.nan, np.nan
    return observed, (1 + np.count_nonzero(null >= observed * (1 - 1e-9))) / (1 + len(null))


def resampling_test(
    fit: Estimates,
    *,
    drop: Terms,
    kind: Literal["bootstrap", "permutation", "monte-carlo"] = "bootstrap",
    errors: Any = None,
    n_resamples: int = 1999,
    rng: Seed = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> TestResult:
    """Test terms against the Wald statistics of data drawn from the model without them.

    The p-value is (1 + k) / (1 + n_resamples), where k of those statistics are as large.

    Parameters
    ----------
    fit : Fit or Batch
        A linear fit by any method.
    drop : str, int or list
        Term names, or indices in `coef`.
    kind : {"bootstrap", "permutation", "monte-carlo"}
        "bootstrap" resamples the reduced model's residuals, or with clusters flips their signs by
        cluster. "permutation" shuffles them. "monte-carlo" draws new `errors`.
    errors : str or callable, optional
        A name as for `LinearWorld` (by default "normal"), or a function of a generator and a shape.
    n_resamples : int
        The number of data sets to draw.
    rng : int or Generator, optional
        The source of randomness. None gives fresh entropy.
    workers, executor, progress
        As for `fr.bootstrap`. The result does not depend on them.

    Returns
    -------
    TestResult

    References
    ----------
    Freedman, D. and Lane, D. (1983). A nonstochastic interpretation of reported significance
    levels. Journal of Business and Economic Statistics 1, 292-298.

    Examples
    --------
    >>> fit = fr.fit("food ~ income", fr.datasets.load("engel"), method="huber")
    >>> fr.resampling_test(fit, drop="income", n_resamples=99, rng=0).pvalue
    0.01
    """
    check_fit(fit)
    check_linear(fit.method, "resampling_test")
    check_choice("kind", kind, ("bootstrap", "permutation", "monte-carlo"))
    check_count("n_resamples", n_resamples)
    schedule = Schedule(workers, executor, progress).checked()
    if isinstance(fit, NonlinearFit):
        raise ValueError("resampling_test is for linear fits. Use fr.wald_test or fr.bootstrap.")
    if errors is not None and kind != "monte-carlo":
        raise ValueError('errors applies only to kind="monte-carlo".')
    if fit._sample.clusters is not None and kind != "bootstrap":
        raise ValueError('A fit with clusters takes only kind="bootstrap".')
    source = as_errors(errors or "normal") if kind == "monte-carlo" else kind
    dropped, seed = find_tested_coefficients(fit, drop), draw_seed(rng)
    df = len(dropped), fit.df_residual
    description = (
        f"Resampling test {describe_hypothesis(fit, dropped)} ({kind}, {n_resamples} resamples)."
    )

    def test_replicate(replicate: Fit, index: int) -> tuple[float, float]:
        return _test_single_fit(replicate, dropped, source, n_resamples, [seed, index], schedule)

    if isinstance(fit, Batch):
        results = np.full((len(fit), 2), np.nan)
        for b in np.flatnonzero(fit.scale > 0).tolist():
            results[b] = test_replicate(fit[b], b)
        return TestResult(results[:, 0], df, results[:, 1], description)
    assert isinstance(fit, Fit)
    if fit.exact_fit:
        raise ValueError("The fit is exact, so there is no error to test against.")
    statistic, pvalue = test_replicate(fit, 0)
    return TestResult(float(statistic), df, float(pvalue), description)
