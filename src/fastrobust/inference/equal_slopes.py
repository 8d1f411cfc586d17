"""The Wald test that quantile regressions at several levels have the same slopes."""

from collections.abc import Mapping

import numpy as np

from fastrobust._utils.tables import format_list
from fastrobust._utils.types import Floats, Indices
from fastrobust.inference.hypothesis import Terms, TestResult, create_f_test, find_coefficients
from fastrobust.inference.wald import compute_wald_statistic
from fastrobust.regression.results.fit import Fit
from fastrobust.regression.variance import UNSCALED, resolve_kind

MAX_JOINT_COEFFICIENTS = 2000


def _compute_joint_factor(fits: list[Fit], taus: Floats, indices: Indices) -> Floats:
    """A factor of the covariance of those coefficients, of shape (levels, indices, columns).

    In coordinates where X'X is the identity, a fit's covariance is tau (1 − tau) inv(H)², so its
    symmetric square root recovers inv(H).
    """
    basis = fits[0]._get_covariance_factor(UNSCALED)
    covariance = np.minimum.outer(taus, taus) - np.outer(taus, taus)
    score_factor = np.linalg.cholesky(covariance) / np.sqrt(taus * (1 - taus))[:, None]
    blocks = []
    for fit, score_row in zip(fits, score_factor, strict=True):
        vectors, singular_values, _ = np.linalg.svd(
            np.linalg.solve(basis, fit._get_covariance_factor())
        )
        blocks.append(np.kron(score_row, basis[indices] @ (vectors * singular_values) @ vectors.T))
    return np.array(blocks)


def run_equal_slopes_test(fits: Mapping[float, Fit], terms: Terms | None) -> TestResult:
    taus = sorted(fits)
    ordered = [fits[tau] for tau in taus]
    if len(taus) < 2:
        raise ValueError(f"A test of equal slopes requires two or more levels; got {len(taus)}.")
    first = ordered[0]
    _ = first._sample.x  # raises for absorbed effects, whose columns inv(H) would lack
    kind, p = resolve_kind(None, first._sample), len(first.names)
    if kind.is_clustered or kind.lags:
        raise ValueError(
            f"A test of equal slopes requires independent rows; got the {kind.description}."
        )
    if len(taus) * p > MAX_JOINT_COEFFICIENTS:
        raise ValueError(
            f"The fits have {len(taus) * p} coefficients; the maximum is {MAX_JOINT_COEFFICIENTS}."
        )
    if exact := [tau for tau in taus if fits[tau].exact_fit]:
        raise ValueError(f"The fit at tau={exact[0]:g} is exact, so it has no standard errors.")
    slopes = np.arange(first._sample.intercept, p)
    indices = slopes if terms is None else find_coefficients(first, terms, "terms")
    if not len(indices):
        raise ValueError("The fits have only an intercept, so there is no slope to test.")
    differences = np.diff([fit.coef[indices] for fit in ordered], axis=0).ravel()
    factor = np.diff(_compute_joint_factor(ordered, np.array(taus), indices), axis=0)
    statistic = compute_wald_statistic(differences, factor.reshape(len(differences), -1))
    names = format_list([first.names[j] for j in indices], 5)
    description = (
        f"Wald test that the coefficients of {names} are "
        f"equal at tau = {format_list([f'{tau:g}' for tau in taus], 10)}."
    )
    return create_f_test(statistic, len(differences), first.df_residual, description)
