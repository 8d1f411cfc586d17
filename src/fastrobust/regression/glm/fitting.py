"""One fit of a generalised linear model."""

from dataclasses import replace
from typing import Any, Literal, cast

import numpy as np

from fastrobust._utils.options import check_workers, draw_seed
from fastrobust._utils.types import Floats, Seed
from fastrobust.regression.collinearity import check_float32_rank
from fastrobust.regression.data import RegressionData, read_inputs
from fastrobust.regression.glm.result import GLMFit
from fastrobust.regression.methods.glm import GLM, FamilyName, GLMMethodName, LinkName
from fastrobust.regression.offset import attach_offset
from fastrobust.regression.single import fit_sample
from fastrobust.regression.variance import CovarianceOption, set_default_kind


def _divide_by_trials(sample: RegressionData, trials: Floats) -> RegressionData:
    """The kernel takes proportions, with the trials as their precisions."""
    is_used = np.ones(len(trials), bool) if sample.dropped is None else ~sample.dropped
    trials = np.where(is_used, trials, 1)
    is_invalid = is_used & ~((trials == np.floor(trials)) & (sample.y >= 0) & (sample.y <= trials))
    if is_invalid.any():
        row = np.argmax(is_invalid)
        raise ValueError(
            f"trials must be whole numbers, with 0 <= y <= trials; got y={sample.y[row]:g} and "
            f"trials={trials[row]:g} at row {row}."
        )
    if (trials > 1).any() and np.any(sample.y[is_used] % 1) and np.all(sample.y[is_used] <= 1):
        raise ValueError("With trials=, y must count successes; got proportions. Pass y * trials.")
    weights = trials if sample.weights is None else trials * sample.weights
    return replace(sample, y=sample.y / np.maximum(trials, 1), weights=weights)


def fit_glm(
    X: Any,
    y: Any,
    *,
    family: FamilyName,
    method: GLMMethodName = "robust",
    link: LinkName | None = None,
    offset: Any = None,
    trials: Any = None,
    tuning: float = 1.345,
    intercept: bool = True,
    weights: Any = None,
    freq_weights: Any = None,
    clusters: Any = None,
    cov: CovarianceOption | None = None,
    missing: Literal["raise", "drop"] | None = None,
    rng: Seed = None,
    workers: int | None = None,
) -> GLMFit:
    """Fit a generalised linear model: link(E y) = offset + X @ coef.

    With r the Pearson residual, μ the mean, η its link and σ the standard deviation of a row, each
    method solves Σ w (ψ(r) − E ψ(r)) (dμ/dη) / σ · x = 0.

    Parameters
    ----------
    X, y
        As for `fit`. A binomial y is 0 or 1, or with `trials` the number of successes.
    family : {"binomial", "poisson", "gamma"}
        The distribution of y.
    method : {"robust", "quasi-likelihood", "mle"}
        "mle" has ψ(r) = r and w = 1. "quasi-likelihood" is Cantoni and Ronchetti's estimator, with
        Huber's ψ, which resists outliers in y. "robust" adds weights w that reject bad leverage
        points and extreme responses, and estimates the overdispersion of counts.
    link : str, optional
        For the binomial "logit", "probit" or "cloglog"; for the Poisson "log", "identity" or
        "sqrt"; for the gamma "log", "inverse" or "identity". The first is the default.
    offset, trials : array_like or str, optional
        One value for each row. With a formula, a column name.
    tuning : float
        Huber's constant.
    weights : array_like or str, optional
        Precisions: a row's variance is that of its family over its weight.
    intercept, freq_weights, clusters, cov, missing, rng, workers
        As for `fit`. The default covariance is valid under overdispersion; "model" trusts the
        family's variance. No method is random.

    Returns
    -------
    GLMFit

    Raises
    ------
    ValueError
        If y is outside the family's range, or separation makes a coefficient infinite.

    References
    ----------
    Cantoni, E. and Ronchetti, E. (2001). Robust inference for generalized linear models. Journal
    of the American Statistical Association 96, 1022-1030.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=2000)
    >>> y = rng.poisson(np.exp(1 + 0.5 * x))
    >>> x[:100] += 10
    >>> fr.fit_glm(x, y, family="poisson").coef.round(1).tolist()
    [1.0, 0.5]
    """
    model = GLM(family, link=link, method=method, tuning=tuning)
    check_workers(workers)
    if trials is not None and family != "binomial":
        raise ValueError(f'trials applies only to family="binomial"; got {family!r}.')
    if isinstance(trials, int | np.integer) and not isinstance(X, str):
        trials = np.full(len(y), trials)
    sample, numbers, _ = read_inputs(
        X, y, intercept=intercept, missing=missing, weights=weights, freq_weights=freq_weights,
        clusters=clusters, numbers={"offset": offset, "trials": trials},
    )  # fmt: skip
    check_float32_rank(sample)
    if trials is not None:
        sample = _divide_by_trials(sample, numbers["trials"])
    if offset is not None:
        sample = attach_offset(sample, model, offset, numbers["offset"])
    seed = 0 if rng is None else draw_seed(rng)
    sample = set_default_kind(sample, cov)
    return cast(GLMFit, fit_sample(sample, model, seed, workers, copy=True, warn=True))
