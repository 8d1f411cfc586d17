"""How a method responds to outliers, asymptotically and on given data."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from fastrobust._utils.arrays import as_vector, check_finite
from fastrobust._utils.options import check_choice, check_count
from fastrobust._utils.parallel import Schedule
from fastrobust._utils.types import Floats
from fastrobust.regression.batch import fit_many
from fastrobust.regression.methods.base import Method, Properties, check_linear
from fastrobust.regression.methods.registry import MethodName, as_method
from fastrobust.regression.results.fit import Fit
from fastrobust.regression.single import fit_sample


def properties(method: MethodName | Method, *, n: int | None = None) -> Properties:
    """Compute a method's efficiency under normal errors, and its breakdown point.

    The efficiency is the asymptotic variance of least squares over that of the method. The
    breakdown point is the smallest fraction of arbitrary rows that can make the estimate unbounded.

    Parameters
    ----------
    method : str or Method
        As for `fr.fit`.
    n : int, optional
        The number of rows. Required only for a method that sets `h`.

    Returns
    -------
    Properties
        With the asymptotic `efficiency` and `breakdown`.

    References
    ----------
    Hampel, F. R., Ronchetti, E. M., Rousseeuw, P. J. and Stahel, W. A. (1986). Robust Statistics:
    The Approach Based on Influence Functions. Wiley.

    Examples
    --------
    >>> result = fr.diagnostics.properties("mm")
    >>> round(result.efficiency, 2), round(result.breakdown, 2)
    (0.95, 0.5)
    """
    return as_method(method, allow_link=True)._compute_properties(n)


def sensitivity_curve(fit: Fit, x: Any, y: Any) -> Floats:
    """(n + 1) times the change in the coefficients when a row (x, y) is added, for each y given.

    Parameters
    ----------
    fit : Fit
        It is refitted once for each y.
    x : array_like or mapping
        The predictors of one row, as for `Fit.predict`.
    y : array_like
        The responses to try.

    Returns
    -------
    ndarray of shape (len(y), p)

    References
    ----------
    Hampel, F. R., Ronchetti, E. M., Rousseeuw, P. J. and Stahel, W. A. (1986). Robust Statistics:
    The Approach Based on Influence Functions. Wiley.

    Examples
    --------
    >>> fit = fr.fit("food ~ income", fr.datasets.load("engel"))
    >>> curve = fr.diagnostics.sensitivity_curve(fit, {"income": [1000]}, [1e4, 1e9])
    >>> np.allclose(*curve, rtol=1e-3)
    True
    """
    check_linear(fit.method, "sensitivity_curve")
    fit._sample.check_no_offset("sensitivity_curve")
    sample, values = fit._sample.compact(), as_vector(np.atleast_1d(y), "y")
    row = fit._read_new_rows(x if np.ndim(x) or hasattr(x, "keys") else [x])
    check_finite(np.append(row, values), "The new row")
    if len(row) != 1:
        raise ValueError(f"x must be one row, not {len(row)}.")
    extended = replace(
        sample,
        x=np.vstack([sample.x, row]),
        y=np.column_stack([np.tile(sample.y, (len(values), 1)), values]),
        weights=None
        if sample.weights is None
        else np.append(sample.weights, np.median(sample.weights)),
        counts=None if sample.counts is None else np.append(sample.counts, 1),
    )
    return (fit.n + 1) * (fit_many(extended, fit.method, fit._seed, Schedule()).coef - fit.coef)


def empirical_breakdown(
    fit: Fit, *, kind: Literal["leverage", "vertical"] = "leverage", n_trials: int = 5
) -> float:
    """Find the smallest fraction of replaced rows that moves the fit arbitrarily far.

    It bisects on the number of rows, which are chosen at random with a fixed seed.

    Parameters
    ----------
    fit : Fit
        It gives the method and the data.
    kind : {"leverage", "vertical"}
        "vertical" shifts y alone. "leverage" also shifts the first column of X.
    n_trials : int
        The number of random choices of rows.

    Returns
    -------
    float
        An upper bound on the finite-sample breakdown point.

    References
    ----------
    Donoho, D. L. and Huber, P. J. (1983). The notion of breakdown point. In A Festschrift for Erich
    L. Lehmann, 157-184. Wadsworth.

    Examples
    --------
    >>> fit = fr.fit("loss ~ air", fr.datasets.load("stackloss"), method="ls")
    >>> fr.diagnostics.empirical_breakdown(fit) * fit.n
    1.0
    """
    check_linear(fit.method, "empirical_breakdown")
    check_choice("kind", kind, ("leverage", "vertical"))
    check_count("n_trials", n_trials)
    sample, rng = fit._sample.expand_frequency_weights(), np.random.default_rng(0)
    n, unit = len(sample.y), float(np.subtract(*np.quantile(sample.y, [0.9, 0.1]))) or 1.0
    orders = [rng.permutation(n) for _ in range(n_trials)]

    def breaks_down(count: int, order: Any) -> bool:
        x, y, replaced = sample.x.copy(), sample.y.copy(), order[:count]
        y[replaced] += 1e12 * unit
        if kind == "leverage" and x.shape[1]:
            x[replaced, 0] += 1e4 * (np.ptp(x[:, 0]) or 1)
        fitted = fit_sample(replace(sample, x=x, y=y), fit.method, fit._seed, None).fitted
        return bool(np.abs(fitted - sample.y)[order[count:]].max(initial=0) > 1e5 * unit)

    stable_count, broken_count = 0, n
    while broken_count - stable_count > 1:
        count = min((stable_count + broken_count) // 2, 2 * stable_count + 1)
        stable_count, broken_count = (
            (stable_count, count)
            if any(breaks_down(count, order) for order in orders)
            else (count, broken_count)
        )
    return broken_count / n
