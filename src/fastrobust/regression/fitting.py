"""One fit of a linear model."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from fastrobust._utils.arrays import as_vector, check_finite
from fastrobust._utils.options import check_workers, draw_seed
from fastrobust._utils.types import Floats, Indices, Seed
from fastrobust.regression.absorbed.data import AbsorbedData, name_factors
from fastrobust.regression.collinearity import CollinearityError, check_float32_rank
from fastrobust.regression.data import RegressionData, read_inputs
from fastrobust.regression.methods.base import Capability, Method
from fastrobust.regression.methods.quantile import Quantile
from fastrobust.regression.methods.registry import MethodName, as_method
from fastrobust.regression.offset import attach_offset
from fastrobust.regression.quantiles import QuantileFits
from fastrobust.regression.results.fit import Fit
from fastrobust.regression.single import fit_plain_arrays, fit_sample
from fastrobust.regression.variance import CovarianceOption, set_default_kind
lazy from fastrobust.regression.absorbed.fitting import fit_absorbed
lazy from fastrobust.regression.absorbed.indicators import fit_large_factors

# A formula's factor is absorbed from this many columns on, if n·p² is at least the second value.
MIN_ABSORBED_COLUMNS, MIN_ABSORBED_COST = 50, 5e7


def fit(
    X: Any,
    y: Any,
    *,
    method: MethodName | Method = "mm",
    intercept: bool = True,
    weights: Any = None,
    freq_weights: Any = None,
    clusters: Any = None,
    cov: CovarianceOption | None = None,
    offset: Any = None,
    absorb: Any = None,
    missing: Literal["raise", "drop"] | None = None,
    start: Any = None,
    rng: Seed = None,
    workers: int | None = None,
) -> Fit:
    """Fit a linear model.

    The model is y = X @ coef + error, and the method's class defines the objective. The default,
    `MM`, minimises Σ ρ(r / s) over the residuals r, where ρ is the bisquare loss and s is an
    S-estimate of scale. It has a 50% breakdown point, and 95% efficiency under normal errors.

    Parameters
    ----------
    X, y
        The predictors, of shape (n, k) or (n,), and the response. Or a formula, and a data frame
        or a mapping of columns. A formula is code: do not take one from an untrusted source.
    method
        A name such as "mm", "huber" or "lts", or a value such as `fr.M(loss=fr.Huber(1.5))`.
    intercept
        Whether to fit an intercept, which then comes first in `coef`.
    weights
        Precisions (1 / variance). The method is applied to √w·y and √w·X.
    freq_weights
        Non-negative integers, which act as repeated rows.
    clusters
        A label for each row, or two columns of labels. Standard errors are then clustered. With a
        formula, this and both kinds of weights may be column names.
    cov
        The fit's default kind of covariance; see `Fit.cov`. None gives "hc2", which is valid under
        unequal variances, or with clusters "cr2".
    offset
        A known term for each row, so that the model is y = offset + X @ coef + error. The fitted
        values and predictions include it. With a formula, it may be a column name.
    absorb
        One or more columns of labels, or with a formula their names. Each level gets an effect,
        with no indicator columns. The result is an `AbsorbedFit`: `effects` has the effects, and
        `coef` has no intercept. For LS, M, S, MM, GM and quantile fits.
    missing
        "raise" or "drop". Arrays raise by default, and formulas drop. Infinity always raises.
    start
        Coefficients near the answer, to speed up a quantile fit.
    rng
        What `numpy.random.default_rng` takes. With None, a search uses a fixed seed.
    workers
        Threads for a long search; by default, the cores available. The result is the same.

    Returns
    -------
    Fit
        The coefficients, the scale and per-row results. Inference is computed on request.

    References
    ----------
    Yohai, V. J. (1987). High breakdown-point and high efficiency robust estimates for regression.
    Annals of Statistics 15, 642-656.

    Maronna, R. A., Martin, R. D., Yohai, V. J. and Salibián-Barrera, M. (2019). Robust Statistics:
    Theory and Methods (with R), 2nd edition. Wiley.

    Examples
    --------
    >>> x = np.arange(20.0)
    >>> y = 1 + 2 * x + np.sin(7 * x) / 10
    >>> y[3] = 100
    >>> fit = fr.fit(x, y)
    >>> fit.coef.round(1), fit.outliers
    (array([1., 2.]), array([3]))

    With a formula, text becomes a factor:

    >>> fr.fit("y ~ x + site", {"x": x, "y": y, "site": ["a", "b"] * 10}).names
    ('Intercept', 'x', 'site[T.b]')
    """
    if weights is freq_weights is clusters is start is offset is absorb is None:
        result = fit_plain_arrays(X, y, method, intercept, missing, cov, rng, workers)
        if result is not None:
            return result
    method = as_method(method, allow_link=True)
    check_workers(workers)
    sample, numbers, labels = read_inputs(
        X, y, intercept=intercept, missing=missing, weights=weights, freq_weights=freq_weights,
        clusters=clusters, numbers={"offset": offset}, labels={"absorb": absorb},
        keep_float32=absorb is None,
    )  # fmt: skip
    if offset is not None:
        sample = attach_offset(sample, method, offset, numbers["offset"])
    check_float32_rank(sample)
    sample = set_default_kind(sample, cov)
    seed = 0 if rng is None else draw_seed(rng)
    if absorb is not None:
        if start is not None:
            raise ValueError("start does not apply to a fit with absorb=.")
        return fit_absorbed(sample, name_factors(absorb, labels["absorb"]), method, seed, workers)
    if start is not None:
        start = _read_start(start, method, sample.p)
    return _try_absorbing(sample, method, seed, workers) or fit_sample(
        sample, method, seed, workers, start=start, copy=True, warn=True
    )


def _try_absorbing(
    sample: RegressionData, method: Method, seed: int, workers: int | None
) -> Fit | None:
    """The fit, if the formula has factors that are faster to absorb; else None."""
    encoding = sample.encoding
    if encoding is None or len(sample.y) * sample.p**2 < MIN_ABSORBED_COST:
        return None
    terms = [
        np.array(term.indices)
        for term in encoding.terms.values()
        if term.factors and term.factors <= encoding.levels.keys()
    ]
    if max(map(len, terms), default=0) < MIN_ABSORBED_COLUMNS:
        return None
    return fit_large_factors(sample, terms, method, seed, workers)


def _read_start(start: Any, method: Method, p: int) -> Floats:
    if Capability.START not in method._capabilities:
        raise ValueError(f"start applies only to quantile fits, not to {method!r}.")
    coef = as_vector(start, "start", p)
    check_finite(coef, "start")
    return coef


def fit_quantiles(X: Any, y: Any, taus: Iterable[float], **options: Any) -> QuantileFits:
    """Fit a linear quantile regression at each of several levels.

    Each fit minimises the sum of r·(tau − [r < 0]) over the residuals r. The fits share one copy of
    the data, and each starts from the fit at the next lower level.

    Parameters
    ----------
    X, y
        As in `fit`: arrays, or a formula and its data.
    taus
        The quantile levels, each strictly between 0 and 1.
    **options
        Those of `fit`, except `method`.

    Returns
    -------
    QuantileFits
        A dict with a `Fit` for each level, in the order of `taus`.

    References
    ----------
    Koenker, R. and Bassett, G. (1978). Regression quantiles. Econometrica 46, 33-50.

    Examples
    --------
    >>> x = np.repeat([1.0, 2.0, 3.0], 5)
    >>> y = x * np.tile([1, 2, 3, 4, 5], 3)
    >>> fits = fr.fit_quantiles(x, y, [0.1, 0.5, 0.9])
    >>> [round(float(fit.coef[1]), 6) for fit in fits.values()]
    [1.0, 3.0, 5.0]
    """
    methods = {tau: Quantile(tau) for tau in taus}
    if not methods:
        raise ValueError("taus is empty.")
    lowest, *others = sorted(methods)
    last = fit(X, y, method=methods[lowest], **options)
    fits, sample = {lowest: last}, last._sample
    for tau in others:
        if isinstance(sample, AbsorbedData):
            last = fit_absorbed(sample.data, sample.factors, methods[tau], 0, 1)
        else:
            last = _try_absorbing(sample, methods[tau], 0, 1) or fit_sample(
                sample, methods[tau], 0, 1, start=last.coef, warn=True
            )
        fits[tau] = last
    return QuantileFits({tau: fits[tau] for tau in methods})


def fit_without_aliases(
    sample: RegressionData, method: Method, seed: int, workers: int | None, **options: Any
) -> tuple[Fit, Indices]:
    """Leave out each column that depends on earlier ones. Returns the indices that were kept."""
    kept = np.arange(sample.p)
    while True:
        try:
            return fit_sample(sample, method, seed, workers, **options), kept
        except CollinearityError as error:
            if len(error.involved) == 0 or sample.p == 1:
                raise
            sample, kept = sample.without(error.involved[-1:]), np.delete(kept, error.involved[-1])
